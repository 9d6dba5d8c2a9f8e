"""Runs a story once, with or without postrender, and checks the release after each step."""

from typing import NamedTuple

from tests.stories.appliers import APPLIERS
from tests.stories.charts import CHARTS, VALUES
from tests.stories.site import Site, supplied_ca
from tests.stories.story import DEPLOYS, EDITS, Step
from tests.support import pki
from tests.support.node import MISSING

# A deploy that says this has left work for the next one, which is then not an unchanged deploy.
_FAILS_CLOSED_LATER = "deploy sets Fail"


class Outcome(NamedTuple):
    """The state of a release after one step.

    `checks` has what could be checked, by name: None where it holds, or else what was seen.
    """

    checks: dict[str, str | None]
    # As the step began, and once it had settled.
    was_down: bool
    is_down: bool
    # Resources whose every webhook is in an object that the applier shows as waiting for a prune.
    unpruned: frozenset[str] = frozenset()
    pod_was_replaced: bool = False
    # The pod from before the cert-manager rule was adopted still serves, and is due to be replaced.
    awaits_new_certificate: bool = False


def _mounts_issued_secret(template):
    """Whether a pod template mounts the Secret of the rule cert-manager, be it on or `auto`."""
    volumes = (template or {}).get("spec", {}).get("volumes", ())
    return any("-issued" in each.get("secret", {}).get("secretName", "") for each in volumes)


class StoryRun:
    """One run of a story.

    `treated` are the outcomes of the run with postrender. A run without it that is given them pays
    what adopting and leaving cost there: the same pod restarts, and a sync of every object. In a
    run that `is_strict`, the user makes no restart after a step that bypasses postrender.
    """

    def __init__(self, stage, story, with_postrender, treated=None, is_strict=False):
        self._is_strict = is_strict
        self._treated, self._has_been_bypassed = treated, False
        self._stage, self._story, self._with_postrender = stage, story, with_postrender
        self._chart, self._wishes = CHARTS[story.chart], story.wishes()
        self.log = []
        self._site = Site(stage.api, self._chart)
        self._applier = APPLIERS[story.applier](stage, self._site, story, self.log)
        # Other installs, which every later step has to leave working.
        self._neighbours = []
        # The wish that a deploy has fulfilled, if nothing has disturbed the release since.
        self._fulfilled = None

    def live(self):
        """Takes every step and returns an Outcome for each. Cleans up the cluster afterwards."""
        try:
            return [self._take_step(number, step) for number, step in enumerate(self._story.steps)]
        finally:
            for site in (self._site, *self._neighbours):
                site.close()
            self._stage.api.remove_webhooks()

    def _take_step(self, number, step):
        """Takes one step, lets the cluster settle, and checks the release and its neighbours."""
        self.log.append(f"--- {step}")
        site, asked = self._site, self._wishes[number]
        node, injector = site.node, site.node.cert_manager
        if node.is_down or not injector.injector_is_up:
            node.is_down, injector.injector_is_up = False, True
            node.settle()
        was_down = site.is_down()
        node.is_down, injector.injector_is_up = step.verb == "outage", step.fault != "injector-down"
        action = "deploy" if step.verb in DEPLOYS else step.verb.replace("-", "_")
        pod, pays_adoption_cost = node.pod, self._treated and step.verb in ("adopt", "leave")
        if pays_adoption_cost:
            self._applier.sync_everything()
        checks = getattr(self, f"_{action}")(step, asked) or {}
        if pays_adoption_cost and self._treated[number].pod_was_replaced and node.pod is pod:
            node.delete_pod()
        node.settle()
        self._has_been_bypassed |= self._with_postrender and self._story.bypasses_postrender(number)
        checks = self._check_requests_after_doctor(step, asked) | checks
        for neighbour in self._neighbours:
            found = self._check_requests(neighbour, Step("deploy"), asked._replace(extra=False))
            checks |= {f"second install: {check}": seen for check, seen in found.items()}
        self.log += [f"! {check}: {seen}" for check, seen in checks.items() if seen]
        rendered = (site.deployment() or {}).get("spec", {}).get("template")
        is_old = node.pod is not None and not _mounts_issued_secret(node.template)
        facts = self._unpruned(), node.pod is not pod, is_old and _mounts_issued_secret(rendered)
        return Outcome(checks, was_down, site.is_down(), *facts)

    def _check_requests_after_doctor(self, step, asked):
        """Checks requests. After a bypass, first makes a restart if doctor names one."""
        checks = self._check_requests(self._site, step, asked)
        may_restart = self._has_been_bypassed and not self._is_strict
        if may_restart and any(checks.values()) and self._applier.doctor_advises_a_restart():
            self._has_been_bypassed = False
            self._site.node.delete_pod()
            self._site.node.settle()
            return self._check_requests(self._site, step, asked)
        return checks

    def _unpruned(self):
        """The resources that only webhook configurations which wait for a prune intercept."""
        if not (waiting := self._applier.to_prune()):
            return frozenset()
        to_prune, current = set(), set()
        for address, configuration in self._site.configurations().items():
            for rule in (rule for each in configuration["webhooks"] for rule in each["rules"]):
                (to_prune if address in waiting else current).update(rule["resources"])
        return frozenset(to_prune - current)

    # One method for each verb. It returns the checks that only it can make.

    def _deploy(self, step, asked):
        site = self._site
        before, key = site.contents(), site.server and site.server.certificate
        if "by-deleting" in step.words:
            site.delete_certificate()
        values, options = self._values(site, asked, step), self._options(asked, step)
        deploy = self._applier.race if step.verb == "race" else self._applier.deploy
        checks = _command_check(deploy(asked.step, step, values, options))
        if "by-deleting" in step.words:
            site.node.delete_pod()
        site.node.settle()
        if not step.fault and step.verb != "turn-off":
            checks |= self._check_values_arrived(asked)
        if step.verb == "rotate" and site.server:
            is_new = site.server.certificate != key
            checks["a new key arrives"] = None if is_new else "the old one is served"
        desired = asked._replace(step=0)
        is_ordinary = not step.fault and step.verb not in ("bypass", "race")
        if is_ordinary and step.verb == "deploy" and desired == self._fulfilled:
            for part, content in site.contents().items():
                checks[f"{part} unchanged"] = None if content == before[part] else "changed"
        succeeded = is_ordinary and not checks["the command succeeds"]
        is_partial = "self-heal" in step.words or _FAILS_CLOSED_LATER in self.log[-1]
        self._fulfilled = desired if succeeded and not is_partial else None
        return checks

    def _rollback(self, step, asked):
        self._fulfilled = None
        values, options = self._values(self._site, asked, step), self._options(asked, step)
        if "wrapped" in step.words and self._with_postrender:
            options = options or ()
        checks = _command_check(self._applier.roll_back(step, asked.step, values, options))
        self._site.node.settle()
        return checks | self._check_values_arrived(asked)

    def _uninstall(self, step, asked):
        return _command_check(self._applier.uninstall(step, self._options(asked, step)))

    def _second_install(self, step, asked):
        name = self._site.release if "namesake" in step.words else None
        site = Site(self._stage.api, self._chart, name)
        self._neighbours.append(site)
        applier = APPLIERS[self._story.applier](self._stage, site, self._story, self.log)
        values = self._values(site, asked._replace(extra=False), step)
        checks = _command_check(applier.deploy(0, step, values, self._options(asked, step)))
        site.node.settle()
        return checks

    def _edit(self, step, asked):
        self._fulfilled = None
        self._site.edit_webhooks(step.one_of(EDITS))

    def _restart(self, step, asked):
        self._site.node.delete_pod()

    _outage = _restart

    def _later(self, step, asked):
        if self._site.node.pod:
            self._site.node.pod.pass_time()

    def _values(self, site, asked, step):
        """The Helm values for a step. For a chart without pods, also starts the user's server."""
        chart = self._chart
        values = {
            "jobNamespace": site.users,
            "webhook.externalName": "localhost",
            "webhook.port": site.port,
            chart.switch: str(asked.extra).lower(),
            **{VALUES[name].key: VALUES[name].nth(chart, number) for name, number in asked.changed},
        }
        if step.fault == "pod-never-starts":
            values["image"] = MISSING + chart.image
        if step.verb == "turn-off":
            values[chart.off_switch] = "false"
        if "by-switch" in step.words:
            values["keepCertificate"] = "false"
        if not chart.has_pods:
            site.serve_outside(supplied_ca(asked.ca))
            values["caBundle"] = "" if asked.ca is None else pki.encoded(supplied_ca(asked.ca).pem)
        return [*(f"{key}={value}" for key, value in values.items()), *chart.fixed_values]

    def _options(self, asked, step):
        """postrender's options for a step, or None if the step goes without postrender."""
        if not (self._with_postrender and asked.through_postrender) or step.verb == "bypass":
            return None
        if "by-option" in step.words and self._story.runs_helm:
            return (*asked.options, "live-release.rotate=true")
        return asked.options

    def _check_values_arrived(self, asked):
        """A check, for each value that the user has changed, that it is in use."""
        checks = {}
        for name, number in asked.changed:
            live, wanted = VALUES[name].live(self._site), VALUES[name].nth(self._chart, number)
            checks[f"{name} arrives"] = None if live == {wanted} else f"{live}, not {wanted}"
        return checks

    def _check_requests(self, site, step, asked):
        """Checks what becomes of requests, and tries once more if any check fails."""
        checks = self._send_all(site, step, asked)
        if any(checks.values()):
            # Only what is stored counts, and the API server's cache of that can be stale.
            site.api.reload_webhooks(site.namespace)
            checks = self._send_all(site, step, asked)
        return checks

    def _send_all(self, site, step, asked):
        """Sends a request for each resource, and checks that it is admitted and reviewed as due."""
        chart, checks = self._chart, {}
        is_gone = step.verb in ("uninstall", "turn-off")
        for resource in (*chart.intercepts, chart.extra):
            if is_gone and resource == "nests":
                continue
            refusal, times = site.send(resource, site.users)
            checks[f"{resource} are admitted"] = refusal
            # After a deploy that stopped half way, the switch may have arrived or not.
            is_settled = resource != chart.extra or not self._story.steps[asked.step].fault
            if is_settled and not is_gone:
                expected = int(resource != chart.extra or asked.extra)
                check = f"{resource} are {'reviewed once' if expected else 'left alone'}"
                checks[check] = None if times == expected else f"reviewed {times} times"
        if (is_trusting := site.client_is_trusting()) is not None:
            checks["the client trusts the server"] = None if is_trusting else "it has another CA"
        checks["kube-system can start pods"] = site.send("pods", "kube-system")[0]
        return checks


def _command_check(succeeded):
    return {"the command succeeds": None if succeeded else "it failed"}
