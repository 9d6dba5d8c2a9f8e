"""Has the API server call each webhook, by a server-side dry run. Nothing is stored.

A port-forward takes another route than the API server does, so it cannot show a firewall. A failed
call to a webhook that fails open leaves no trace in the answer, only in the API server's counters.
"""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from itertools import islice
from typing import Literal, NamedTuple

from postrender.cluster import counters
from postrender.cluster.connection import Connection, Forbidden, Response
from postrender.cluster.counters import CounterKey, Counters, key_of
from postrender.cluster.kubectl import ApiError
from postrender.cluster.samples import Sample, Samples
from postrender.kube.webhooks import Webhook

State = Literal["passed", "failed", "unchecked"]

TIMED_OUT = "timed out, as a real request would"
_SAMPLES_TRIED = 4
_AT_ONCE = 8


class ProbeResult(NamedTuple):
    """`webhook` is empty where the whole configuration is meant."""

    configuration: str
    webhook: str
    state: State
    detail: str
    lacks_permission: bool = False


def probe(
    connection: Connection,
    webhooks: Sequence[Webhook],
    everyone: Sequence[Webhook],
    *,
    reads_counters: bool = True,
) -> dict[Webhook, ProbeResult]:
    """Has the API server call each of the webhooks, and says whether the call worked.

    `everyone` holds all of the cluster's webhooks, since others may have the same name. The
    counters are megabytes of text. Without them, only a webhook that fails closed can be judged.
    """
    samples = Samples(connection)
    results: dict[Webhook, ProbeResult] = {}
    untried = {webhook: islice(samples.of(webhook), _SAMPLES_TRIED) for webhook in webhooks}
    waiting: dict[Webhook, Sample] = {}

    def advance(webhook: Webhook) -> None:
        if _allows_dry_runs(webhook) and (sample := next(untried[webhook], None)):
            waiting[webhook] = sample
        else:
            results.setdefault(webhook, _unsampled(webhook, samples.obstacles.get(webhook)))

    for webhook in webhooks:
        advance(webhook)
    after: Counters | ApiError | None = None if reads_counters else ApiError("not asked for")
    # Namesakes share their counters. They go together, and by halves where those cannot tell.
    limits: dict[CounterKey, int] = {}
    while waiting:
        batch, sent = {}, Counter[CounterKey]()
        for webhook, sample in waiting.items():
            if sent[key := key_of(webhook)] < limits.get(key, len(waiting)):
                batch[webhook] = sample
                sent[key] += 1
        before = after or _counters(connection)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            answers = list(pool.map(lambda sample: _send(connection, sample), batch.values()))
        after = before if isinstance(before, ApiError) else _counters(connection)
        counted, limits = _counted(before, after), {}
        for (webhook, sample), answer in zip(batch.items(), answers, strict=True):
            key = key_of(webhook)
            namesakes = [w for w in everyone if w.name == webhook.name and w is not webhook]
            rivals = [other for other in namesakes if samples.reaches(other, sample)]
            result = _Attempt(webhook, sample, answer, namesakes, rivals, sent[key]).judge(counted)
            if result.state != "unchecked":
                results[webhook] = result
                del waiting[webhook]
            elif sent[key] > 1 and isinstance(counted, Counters) and counted.calls[key]:
                limits[key] = sent[key] // 2
            else:
                results.setdefault(webhook, result)
                del waiting[webhook]
                advance(webhook)
    return {webhook: results[webhook] for webhook in webhooks}


def _allows_dry_runs(webhook: Webhook) -> bool:
    return (webhook.field / "sideEffects").text() in ("None", "NoneOnDryRun")


def _unsampled(webhook: Webhook, obstacle: ApiError | None) -> ProbeResult:
    if not _allows_dry_runs(webhook):
        detail = "it has side effects, so it takes no dry runs"
    else:
        detail = str(obstacle or "no object can be made that its rules and selectors match")
    forbidden = isinstance(obstacle, Forbidden)
    return ProbeResult(webhook.resource.name, webhook.name, "unchecked", detail, forbidden)


def _counters(connection: Connection) -> Counters | ApiError:
    try:
        return counters.read(connection)
    except ApiError as error:
        return error


def _counted(before: Counters | ApiError, after: Counters | ApiError) -> Counters | ApiError:
    if isinstance(before, Counters) and isinstance(after, Counters):
        return after.since(before) or ApiError("they came from two API servers")
    return after


def _send(connection: Connection, sample: Sample) -> Response:
    method, name = ("PATCH", sample.name) if sample.content is None else ("POST", "")
    path = sample.collection.path(sample.namespace, name)
    try:
        return connection.dry_run(method, path, sample.content or {})
    except ApiError as error:
        return Response(HTTPStatus.BAD_GATEWAY, str(error).encode())


def _address(webhook: Webhook) -> str:
    """As the API server's errors spell it."""
    if service := webhook.service:
        return f"https://{service.host}:{service.port}"
    return (webhook.client / "url").text().rstrip("/")


class _Attempt(NamedTuple):
    """`rivals` are the webhooks of the same name that the sample reaches too.

    `sent` is how many samples went to webhooks of that name at once.
    """

    webhook: Webhook
    sample: Sample
    answer: Response
    namesakes: list[Webhook]
    rivals: list[Webhook]
    sent: int

    def judge(self, counted: Counters | ApiError) -> ProbeResult:
        said, name = "" if self.answer.succeeded else self.answer.message, self.webhook.name
        _, failed, cause = said.partition(f'failed calling webhook "{name}": ')
        if failed and self._is_blamed_by(cause):
            return self._result("failed", cause.removeprefix("failed to call webhook: "))
        if f'admission webhook "{name}" denied the request' in said and not self.rivals:
            return self._result("passed", f"it answered {self.sample.title}, with a denial")
        if isinstance(counted, ApiError):
            return self._by_answer(str(counted), isinstance(counted, Forbidden))
        key = key_of(self.webhook)
        return self._by_counters(counted.calls[key], counted.failures[key])

    def _is_blamed_by(self, cause: str) -> bool:
        """An error gives the name and the address, and a rival may differ only in its CA."""
        own = _address(self.webhook)
        suspects = [rival for rival in self.rivals if rival.fails_closed]
        if suspects and own not in cause:
            return False
        bundles = {(w.client / "caBundle").text() for w in suspects if _address(w) == own}
        return self.webhook.fails_closed and bundles <= {(self.webhook.client / "caBundle").text()}

    @property
    def _was_passed(self) -> bool:
        """Whether the object could not have been admitted without its answer."""
        is_conditional = (self.webhook.field / "matchConditions").items()
        return self.answer.succeeded and self.webhook.fails_closed and not is_conditional

    def _by_answer(self, why_no_counters: str, forbidden: bool) -> ProbeResult:
        if self._was_passed:
            return self._passed()
        if not self.answer.succeeded:
            return self._stopped()
        detail = (
            f"only the API server's counters can tell, and they cannot be read: {why_no_counters}"
        )
        return self._result("unchecked", detail, forbidden)

    def _by_counters(self, calls: int, failures: int) -> ProbeResult:
        key = key_of(self.webhook)
        if not self.answer.succeeded and (calls < self.sent or key in map(key_of, self.rivals)):
            return self._stopped()
        if calls < self.sent:
            return self._result("unchecked", f"no call was counted for {self.sample.title}")
        is_shared = key in map(key_of, self.namesakes)
        if failures and self.answer.status == HTTPStatus.GATEWAY_TIMEOUT:
            return self._stopped()
        if not failures or (is_shared and self._was_passed):
            return self._passed()
        if is_shared and failures < calls:
            detail = "some calls failed, but webhooks of this name are counted together"
            return self._result("unchecked", detail)
        outcome = "" if self.webhook.fails_closed else ", and the API server went on without it"
        return self._result("failed", f"the call for {self.sample.title} failed{outcome}")

    def _passed(self) -> ProbeResult:
        return self._result("passed", f"it answered {self.sample.title}")

    def _stopped(self) -> ProbeResult:
        if self.answer.status == HTTPStatus.GATEWAY_TIMEOUT:
            return self._result("failed", f"{self.sample.title} {TIMED_OUT}")
        error = self.answer.error
        detail = f"{self.sample.title} was stopped: {error}"
        return self._result("unchecked", detail, isinstance(error, Forbidden))

    def _result(self, state: State, detail: str, forbidden: bool = False) -> ProbeResult:
        return ProbeResult(self.webhook.resource.name, self.webhook.name, state, detail, forbidden)
