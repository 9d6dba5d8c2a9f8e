"""Adds a liveness probe that restarts an operator whose registered CA is stale or gone.

Some operators reload their certificate from a mounted Secret, but write the CA into their webhook
configuration only at start. Spark's operator does so up to v1beta2-1.5. Once the Secret is
replaced, every call to such a webhook fails until the pod restarts.

The probe compares the mounted CA with the registered one, and fails if they differ or the webhook
configuration is missing. It passes while the webhook's port is not yet listening, and whenever the
API server gives no clear answer. The image needs `sh`, `curl`, `base64` and `tr`. An existing
liveness probe is never replaced.

```diff
 apiVersion: apps/v1
 kind: Deployment
 metadata: {name: spark}
 spec:
   template:
     spec:
       volumes: [{name: certs, secret: {secretName: spark-certs}}]
       containers:
         - args: [-enable-webhook=true, -webhook-config-name=spark, -webhook-svc-name=spark]
           volumeMounts: [{name: certs, mountPath: /etc/webhook-certs}]
+          livenessProbe:
+            exec:
+              ...
+            failureThreshold: 3
```
"""

from collections.abc import Iterator

from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.workloads import Container
from postrender.rules.base import NoOptions, rule

STALE = Hazard(
    "stale-ca-unnoticed",
    "warning",
    "Nothing restarts the operator when its registered CA goes stale.",
    cause="The operator reloads its certificate, but registers its CA only at start.",
    repair="Set self-heal.enabled=true.",
)
REFUSED = Hazard(
    "self-heal-refused",
    "warning",
    "The probe that self-heal adds cannot be used here.",
    cause="The container already has a liveness probe, or does not read its CA from a mounted "
    "Secret.",
    repair="Remove that probe in the chart, or turn self-heal off.",
)
HAZARDS = (STALE, REFUSED)

# Where a pod has its ServiceAccount's token and the API server's CA.
SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"
_SCRIPT_NAME = "postrender-self-heal"
# The kubelet expands $(NAME) in a probe, so commands are substituted with backquotes.
_SCRIPT = """\
ca=$1 port=$2 account=$3 object=$4
[ -s "$ca" ] || exit 0
curl -sk --noproxy '*' -m 3 -o /dev/null "https://127.0.0.1:$port/" || exit 0
host=$KUBERNETES_SERVICE_HOST
case $host in *:*) host="[$host]" ;; esac
token=`cat "$account/token"` || exit 0
reply=`printf 'header = "Authorization: Bearer %s"' "$token" | curl -sg --noproxy '*' -m 5 -K - \\
  --cacert "$account/ca.crt" -w ' %{http_code}' \\
  "https://$host:$KUBERNETES_SERVICE_PORT/apis/admissionregistration.k8s.io/v1/$object"` || exit 0
mounted=`base64 <"$ca" | tr -d '\\n'`
[ -n "$mounted" ] || exit 0
case $reply in
  *'"NotFound"'*' 404') echo "the webhook is not registered"; exit 1 ;;
  *"\\"$mounted\\""*' 200') exit 0 ;;
  *' 200') echo "the registered CA is not the mounted one"; exit 1 ;;
esac
"""


def plan(release: Release, options: NoOptions) -> Iterator[Outcome]:
    """Adds the probe to each operator that registers its webhook itself, or says why not."""
    for operator in release.operators:
        field = operator.container.field / "livenessProbe"
        if objection := _objection(operator):
            yield REFUSED.at(field, f"No probe was added: {objection.reason}.", objection.remedy)
        else:
            reason = (
                "a replaced certificate or a lost registration would go unnoticed until a restart"
            )
            yield Fix(STALE, field, reason, field.update(_probe(operator)))


def has_probe(container: Container) -> bool:
    """Whether the container's liveness probe is the one that this rule adds."""
    return _SCRIPT_NAME in str((container.field / "livenessProbe").value)


def _objection(operator: Operator) -> Objection | None:
    """Why the probe cannot be added to this operator, or None if it can."""
    turn_off = "Turn self-heal off for this release."
    ca_file = operator.ca_file_flag.value
    folders = [path for mount in operator.workload.mounts for path in mount.paths]
    if not any(ca_file.startswith(folder.rstrip("/") + "/") for folder in folders):
        return Objection("the operator does not read its CA from a mounted Secret", turn_off)
    if not operator.port_flag.value.isdigit() or "$(" in operator.configuration_name:
        return Objection("the render does not show the webhook's port and name", turn_off)
    if (operator.workload.pod / "automountServiceAccountToken").value is False:
        return Objection("the pod has no token for the API server", turn_off)
    if (operator.container.field / "livenessProbe").mapping() and not has_probe(operator.container):
        return Objection("the container has a liveness probe of its own", REFUSED.repair)
    return None


def _probe(operator: Operator) -> dict[str, object]:
    """The `livenessProbe` that runs the script with this operator's CA file, port and name."""
    api_path = f"{kinds.plural(kinds.MUTATING)}/{operator.configuration_name}"
    arguments = [
        operator.ca_file_flag.value,
        operator.port_flag.value,
        SERVICE_ACCOUNT_DIR,
        api_path,
    ]
    return {
        "exec": {"command": ["sh", "-c", _SCRIPT, _SCRIPT_NAME, *arguments]},
        "initialDelaySeconds": 60,
        "periodSeconds": 30,
        "timeoutSeconds": 15,
        "failureThreshold": 3,
    }


RULE = rule("self-heal", __doc__, plan, HAZARDS, NoOptions, on_by_default=False)
