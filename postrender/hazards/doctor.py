"""The findings that only a live cluster can show."""

from postrender.analysis.outcomes import Hazard

_CHECK_DATES = (
    "`postrender doctor --format prometheus` gives each certificate's end. For one in a file: "
    "`openssl x509 -noout -dates -in FILE`."
)
_RENEW = (
    "Follow doctor's remedy, which depends on what made the certificate: delete its Secret, have "
    "it made again, and restart the server. A Job that runs only once must be deleted too, or the "
    "Secret never returns. Have cert-manager renew its certificate in place."
)
_RESTART = "`kubectl -n NAMESPACE rollout restart deployment/NAME`"
_GET_CONFIGURATION = (
    "`kubectl get mutatingwebhookconfiguration NAME -o yaml` (or validatingwebhookconfiguration)"
)

EMPTY_BUNDLE = Hazard(
    "ca-bundle-empty",
    "error",
    "The caBundle holds no certificate.",
    cause="A deploy wrote the chart's empty placeholder over it, or whatever fills it has not run.",
    check=f"{_GET_CONFIGURATION} shows no clientConfig.caBundle.",
    repair=f"If the server registers its own CA, restart it: {_RESTART}. If a hook does, deploy "
    "again, after repairing its Job if that has failed. If cert-manager does, start its "
    "cainjector. The rule ignore-differences keeps a deploy from emptying it.",
)
EXPIRED = Hazard(
    "certificate-expired",
    "error",
    "The CA or the serving certificate is expired, or not valid yet.",
    cause="Nothing renews a certificate that a render or a Job made, or the renewal has failed.",
    check=_CHECK_DATES,
    repair=_RENEW,
)
EXPIRING = Hazard(
    "certificate-expiring",
    "warning",
    "The CA or the serving certificate is near the end of its lifetime.",
    cause="Less of its lifetime is left than --expiry-threshold, so nothing seems to renew it.",
    check=_CHECK_DATES,
    repair=_RENEW,
)
UNTRUSTED = Hazard(
    "ca-mismatch",
    "error",
    "The caBundle did not sign the serving certificate.",
    cause="The certificate was replaced and the caBundle was not, or each replica has its own CA.",
    check="The API server logs `x509: certificate signed by unknown authority`.",
    repair=f"If the server registers its own CA, restart it: {_RESTART}. Otherwise deploy again "
    "first. The rules cert-hooks and single-replica remove the usual causes.",
)
REFUSED = Hazard(
    "certificate-refused",
    "error",
    "The certificate's chain breaks a rule that the API server enforces.",
    cause="It is only for clients, its CA is not marked as a CA or may not sign it, or it is "
    "signed with SHA-1.",
    check="`openssl verify -purpose sslserver -CAfile CA CERTIFICATE`",
    repair="Give the certificate the extended key usage serverAuth, and its CA basicConstraints "
    "with CA:TRUE, in whatever makes them. Then have them made again, and restart the server.",
)
WRONG_NAME = Hazard(
    "certificate-name-mismatch",
    "error",
    "The serving certificate is for another name.",
    cause="The Service leads to another server, or the certificate lacks SERVICE.NAMESPACE.svc "
    "among its subject alternative names. The common name does not count.",
    check="`openssl x509 -noout -ext subjectAltName -in FILE`",
    repair="Correct the Service's selector and port, or have the certificate made for that name.",
)
EMPTY_SECRET = Hazard(
    "secret-empty",
    "error",
    "The server's certificate Secret is empty or gone.",
    cause="A hook or a person deleted it, or a deploy wrote the chart's empty values over it.",
    check="`kubectl -n NAMESPACE describe secret NAME` finds nothing, or keys of 0 bytes.",
    repair="If the server fills it, restart the server. If a Job makes it, delete the Job, deploy "
    "again and then restart. The rules cert-hooks and ignore-differences stop both causes.",
)
STALE_POD = Hazard(
    "pod-older-than-certificate",
    "warning",
    "A pod started before its certificate was made.",
    cause="The Secret was replaced under a running pod, which may not read it again.",
    check="Run doctor without --no-probe, so that it looks at what the pod serves.",
    repair=f"Restart the server: {_RESTART}. The rule cert-hooks stops hooks from replacing it.",
)
NOT_RELOADED = Hazard(
    "certificate-not-reloaded",
    "warning",
    "The server still shows the certificate from before a renewal.",
    cause="The server reads its certificate only at start, or the new file has not reached it yet.",
    check="`postrender doctor --wait 5m` shows whether the server picks it up by itself.",
    repair=f"Restart the server: {_RESTART}.",
)
NOT_READY = Hazard(
    "certificate-not-ready",
    "warning",
    "cert-manager has not issued the server's Certificate, or is late to renew it.",
    cause="Its issuer is missing or failing, or cert-manager is not running.",
    check="`kubectl -n NAMESPACE get certificaterequests.cert-manager.io -o wide`",
    repair="Start cert-manager, or repair the issuer of the request that is not ready. Keep the "
    "Secret, which new pods need.",
)
NO_SERVICE = Hazard(
    "service-missing",
    "error",
    "The webhook's Service does not exist.",
    cause="The release was removed or is half installed, or the webhook names the wrong Service.",
    check="`kubectl -n NAMESPACE get service NAME`",
    repair="Install or upgrade the release that provides it. If it is gone, see orphaned-webhook.",
)
NO_ENDPOINTS = Hazard(
    "no-ready-endpoints",
    "error",
    "No ready pod is behind the webhook's Service.",
    cause="The server is scaled to zero, cannot start, or is not selected by the Service.",
    check="`kubectl -n NAMESPACE describe pods`",
    repair="Scale the server up, or repair what its events show.",
)
POD_NOT_READY = Hazard(
    "pod-not-ready",
    "warning",
    "One of the server's pods cannot start, though another still answers.",
    cause="Its image, a Secret, a node or room in a quota is missing, or it keeps crashing. A "
    "rollout stalls until that is repaired.",
    check="`kubectl -n NAMESPACE describe pods`",
    repair="Repair the cause that the finding names. A restart makes another pod like it.",
)
NO_ACCOUNT = Hazard(
    "service-account-missing",
    "error",
    "The server's ServiceAccount does not exist.",
    cause="A rollback or a failed hook deleted it. Running pods lose their token, and no new one "
    "is admitted.",
    check="`kubectl -n NAMESPACE get serviceaccount NAME`",
    repair="Deploy again, or create the ServiceAccount if it was a hook. Then restart the server.",
)
NO_BINDING = Hazard(
    "binding-missing",
    "error",
    "A role or binding that the release gives the server is gone, or is another install's.",
    cause="A rollback or a failed hook deleted it, or a second install has the same release name.",
    check="Compare `kubectl get clusterrolebinding NAME -o yaml` with `helm get all RELEASE`.",
    repair="Deploy again through postrender, and restart the server. Where two installs share the "
    "name, set unique-names.scope=cluster.",
)
CALL_FAILED = Hazard(
    "call-failed",
    "error",
    "The API server's own call to the webhook fails.",
    cause="Most often the API server has no route to the pod, though a port-forward has one.",
    check="Create an object that the webhook matches with `kubectl create --dry-run=server`. If it "
    "fails open, watch apiserver_admission_webhook_fail_open_count in the API server's /metrics.",
    repair="If the server is running, let the API server reach the pod's port: open it in the "
    "firewall between the control plane and the nodes (private GKE), set hostNetwork on the pod "
    "(EKS with another CNI), or allow it in the namespace's NetworkPolicy.",
)
UNREACHABLE = Hazard(
    "server-unreachable",
    "warning",
    "A webhook's server does not answer from this machine.",
    cause="The server is down, or only the cluster can reach it.",
    check="`openssl s_client -connect HOST:PORT`",
    repair="Start the server. If only the cluster can reach it, pass --no-probe.",
)
UNREGISTERED = Hazard(
    "configuration-missing",
    "error",
    "The webhook configuration that an operator's flags name is missing.",
    cause="An old pod removed it after the new one had registered, or a deploy emptied it.",
    check=f"{_GET_CONFIGURATION} finds nothing, or no webhooks.",
    repair=f"Restart the operator, which registers it again: {_RESTART}. The rule fail-on-error "
    "stops an old pod from removing it.",
)
TAKEN = Hazard(
    "configuration-taken",
    "error",
    "An operator's webhook configuration points at another install.",
    cause="Two installs register the same cluster-wide name, and the last to start wins.",
    check=f"{_GET_CONFIGURATION} shows a Service in another namespace.",
    repair="Deploy both installs through postrender, whose rule unique-names gives each its own.",
)
ORPHAN = Hazard(
    "orphaned-webhook",
    "error",
    "A fail-closed webhook, a conversion webhook or an APIService has outlived its server.",
    cause="An uninstall or a change of name left it behind.",
    check="Its Service is gone or has no pods, or the server's flags name another configuration.",
    repair="Delete the webhook configuration or the APIService. Never delete a CRD for this, "
    "since its objects go with it: set its spec.conversion.strategy to None.",
)
STALE = Hazard(
    "stale-configuration",
    "warning",
    "A webhook configuration is left under a name that its release gave up.",
    cause="The name changed when postrender was adopted, bypassed or rolled back.",
    check="Two configurations point at one Service, and the render has only one of them.",
    repair="Delete the other: `kubectl delete mutatingwebhookconfiguration/NAME`.",
)
BYPASSED = Hazard(
    "postrender-bypassed",
    "warning",
    "A release's last upgrade did not go through postrender.",
    cause="Someone ran a plain `helm upgrade`, which restores the chart's own objects and hooks.",
    check="In `kubectl -n NAMESPACE get secrets -l owner=helm -L version,postrender`, the last "
    "revision's version is higher than its postrender label.",
    repair="Run the same upgrade again as `postrender helm upgrade ...`. To leave postrender for "
    "good, pass `--labels postrender=null` to the next `helm upgrade`.",
)
CONFLICT = Hazard(
    "field-conflict",
    "warning",
    "Another field manager changed a field that the chart sets, so Helm 4's next upgrade fails.",
    cause="Server-side apply does not overwrite what another field manager wrote, such as AKS's "
    "terms in a namespaceSelector.",
    check="`kubectl get KIND NAME -o yaml --show-managed-fields` shows who owns the field.",
    repair="`postrender helm upgrade` keeps the live selector, policy, caBundle and certificate. "
    "For another field, give the chart the live value, or pass --force-conflicts.",
)
LEFT_OPEN = Hazard(
    "left-open",
    "info",
    "A webhook fails open, and postrender would not set failurePolicy: Fail unasked.",
    cause="Failing closed could block more than the webhook's own objects, or was turned down.",
    check="`postrender check --info` on the render gives the reason.",
    repair="None is needed. `postrender rules failure-policy` says how to ask for Fail.",
)
_CHECK_BY_DRY_RUN = (
    "Create a pod with the application's labels: `kubectl create --dry-run=server -o yaml`."
)
INCOMPLETE_POD = Hazard(
    "pod-incomplete",
    "error",
    "A running pod lacks what its application asks for.",
    cause="The webhook was off, skipped or unregistered when the pod was created.",
    check="Compare `kubectl get pod NAME -o yaml` with the application's spec.",
    repair="Repair the webhook, then submit the application again.",
)
NOT_MUTATED = Hazard(
    "pod-not-mutated",
    "error",
    "A new pod does not get what its application asks for.",
    cause="The webhook's objectSelector leaves the pod out, or the operator cannot find the "
    "application.",
    check=_CHECK_BY_DRY_RUN,
    repair="Correct the objectSelector if the finding names it. Otherwise read the operator's log, "
    f"and restart it: {_RESTART}.",
)
MUTATED_TWICE = Hazard(
    "pod-mutated-twice",
    "error",
    "A new pod gets what its application asks for twice.",
    cause="Two installs serve its namespace, or an old webhook configuration was left behind.",
    check=_CHECK_BY_DRY_RUN,
    repair="Give each install job namespaces of its own, and delete an unused configuration.",
)
WEBHOOK_OFF = Hazard(
    "webhook-off",
    "warning",
    "Applications ask for what only the webhook adds, and it is switched off.",
    cause="The Spark operator's charts before 2.0 leave the webhook off by default.",
    check="Look for -enable-webhook=true in the operator's arguments.",
    repair="Set the chart's value webhook.enable=true, and deploy again.",
)
UNCHECKED = Hazard(
    "could-not-check",
    "warning",
    "Something could not be read, so it may hide a fault.",
    cause="The user lacks a permission, or the API server did not answer.",
    check="`kubectl auth can-i --list`",
    repair="Bind the ClusterRoles in deploy/doctor. The probe needs more: get that, or pass "
    "--no-probe.",
)
SKIPPED = Hazard(
    "check-skipped",
    "info",
    "One check could not be made, which is no sign of a fault.",
    cause="No object can be made that the webhook matches, or something optional cannot be read.",
    check="`postrender doctor --info` gives the reason.",
    repair="Try the webhook with an object of your own: `kubectl create --dry-run=server -f FILE`.",
)
HAZARDS = (
    EMPTY_BUNDLE,
    EXPIRED,
    EXPIRING,
    UNTRUSTED,
    REFUSED,
    WRONG_NAME,
    EMPTY_SECRET,
    STALE_POD,
    NOT_RELOADED,
    NOT_READY,
    NO_SERVICE,
    NO_ENDPOINTS,
    POD_NOT_READY,
    NO_ACCOUNT,
    NO_BINDING,
    CALL_FAILED,
    UNREACHABLE,
    UNREGISTERED,
    TAKEN,
    ORPHAN,
    STALE,
    BYPASSED,
    CONFLICT,
    LEFT_OPEN,
    INCOMPLETE_POD,
    NOT_MUTATED,
    MUTATED_TWICE,
    WEBHOOK_OFF,
    UNCHECKED,
    SKIPPED,
)
