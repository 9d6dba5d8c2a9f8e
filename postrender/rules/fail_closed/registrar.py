"""The part of fail-on-error that selects by the pods' labels, which the flags alone cannot do.

The operator registers a draft that matches nothing. A readiness probe moves the draft to the real
name, with other selectors. So only one configuration ever matches a pod, and an operator that is
back on the chart's flags overwrites it, whether or not anything is pruned.
"""

import json

from postrender.analysis.operators import REGISTRAR, Operator, Registrar
from postrender.analysis.rbac import Access
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import Edit
from postrender.kube.selectors import Selector
from postrender.kube.webhooks import Coverage

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_NO_NAMESPACE = "postrender/matches=nothing"
_VERBS = ("get", "create", "update", "delete")
# The kubelet expands $(NAME) in a probe, so commands are substituted with backquotes. The images
# have no JSON tool, but the API server writes fields in a fixed order. Nothing is written without
# a draft, so a pod that is being uninstalled cannot bring the configuration back.
_SCRIPT = r"""account=$1 draft=$2 name=$3 selectors='"namespaceSelector":'$4',"objectSelector":'$5
host=$KUBERNETES_SERVICE_HOST
case $host in *:*) host="[$host]" ;; esac
url=https://$host:$KUBERNETES_SERVICE_PORT/apis/admissionregistration.k8s.io/v1
token=`cat "$account/token"` || exit
api() {
  path=mutatingwebhookconfigurations$1; shift
  printf 'header = "Authorization: Bearer %s"' "$token" | curl -fsSg --noproxy '*' -m 3 -K - \
    --cacert "$account/ca.crt" -H 'Content-Type: application/json' "$@" "$url/$path?pretty=false"
}
if ! drafted=`api "/$draft" 2>/dev/null`; then
  case `api "/$name"` in *'"caBundle":'*) exit 0 ;; esac
  echo "$name is not registered"; exit 1
fi
hooks=${drafted#*,\"webhooks\":}
hooks=${hooks%%\"namespaceSelector\":*}$selectors,\"sideEffects\":${hooks#*\"sideEffects\":}
if current=`api "/$name" 2>/dev/null`; then
  current=${current%\}*}
  api "/$name" -X PUT -d "${current%%,\"webhooks\":*},\"webhooks\":$hooks"
else
  api "" -d '{"metadata":{"name":"'"$name"'"},"webhooks":'"$hooks"
fi >/dev/null || exit
version=${drafted#*\"resourceVersion\":}
api "/$draft" -X DELETE -d '{"preconditions":{"resourceVersion":'"${version%%,*}}}" >/dev/null
"""


def obstacle(release: Release, operator: Operator) -> str:
    if not operator.facts.object_selector:
        return "its profile does not tell the label of its pods"
    if operator.validating_flag.is_on:
        return f"selecting pods would turn off what -{operator.validating_flag.name} asks for"
    if operator.probe:
        return "selecting pods takes the readiness probe, and it has one of its own"
    if (operator.workload.pod / "automountServiceAccountToken").value is False:
        return "its pod has no token for the API server"
    if not naming.is_object_name(operator.name):
        return "the render does not show its configuration's name"
    access, draft = release.analysis(Access), _draft(operator)
    grants = access.grants_of(access.account_of(operator.workload))
    subject = kinds.ADMISSION_GROUP, kinds.plural(kinds.MUTATING)
    lacking = [v for v in _VERBS if not any(g.allows(*subject, [v], draft) for g in grants)]
    # Where the render shows none of these rights, they are given elsewhere.
    if lacking and any(grant.allows(*subject, _VERBS) for grant in grants):
        return f"selecting pods needs the right to {lacking[0]} the configuration {draft}"
    return ""


def edits(operator: Operator, coverage: Coverage) -> list[Edit]:
    draft = _draft(operator)
    arguments = Registrar(draft, operator.name, _json(coverage.namespaces), _json(coverage.objects))
    probe = {
        "exec": {"command": ["sh", "-c", _SCRIPT, REGISTRAR, ACCOUNT, *arguments]},
        "periodSeconds": 2,
        "timeoutSeconds": 15,
        # A moment without the API server should not take a working webhook out of its Service.
        "failureThreshold": 60,
    }
    flags = operator.name_flag.set(draft) + operator.namespace_selector_flag.set(_NO_NAMESPACE)
    # What a patch or a rename has set there is not overruled: it moves into the probe.
    moved = [edit._replace(action="update") if edit.action == "set" else edit for edit in flags]
    return moved + operator.probe.set(probe)


def _draft(operator: Operator) -> str:
    return naming.with_digest(f"{operator.name}-draft", operator.name, 253)


def _json(selector: Selector) -> str:
    return json.dumps({"matchExpressions": [term._asdict() for term in dict.fromkeys(selector)]})
