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
_CONCURRENT_REQUESTS = 8


class ProbeResult(NamedTuple):
    """Whether the API server could call one webhook. `detail` says how that is known.

    For a conversion webhook or an APIService, `configuration` is the object's name and `webhook` is
    empty.
    """

    configuration: str
    webhook: str
    state: State
    detail: str
    lacks_permission: bool = False


def probe(
    connection: Connection,
    webhooks: Sequence[Webhook],
    all_webhooks: Sequence[Webhook],
    *,
    reads_counters: bool = True,
) -> dict[Webhook, ProbeResult]:
    """Has the API server call each of the webhooks, and returns whether each call worked.

    `all_webhooks` holds every webhook of the cluster, since others may have the same name. The
    counters are megabytes of text. Without `reads_counters`, a webhook that fails open stays
    "unchecked", unless it denies the request or the request times out.
    """
    samples = Samples(connection)
    results: dict[Webhook, ProbeResult] = {}
    untried = {webhook: islice(samples.of(webhook), _SAMPLES_TRIED) for webhook in webhooks}
    waiting: dict[Webhook, Sample] = {}

    def queue_next_sample(webhook: Webhook) -> None:
        """Queues the webhook's next sample, or settles its result if none is left."""
        if _allows_dry_runs(webhook) and (sample := next(untried[webhook], None)):
            waiting[webhook] = sample
        else:
            results.setdefault(webhook, _not_probed(webhook, samples.errors.get(webhook)))

    for webhook in webhooks:
        queue_next_sample(webhook)
    after: Counters | ApiError | None = None if reads_counters else ApiError("not asked for")
    # Webhooks of one name share their counters. They are probed together, and if the counters
    # cannot tell which of them failed, the next batch holds half as many.
    limits: dict[CounterKey, int] = {}
    while waiting:
        batch = _next_batch(waiting, limits)
        sent = Counter(map(key_of, batch))
        before = after or _read_counters(connection)
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
            responses = list(pool.map(lambda sample: _send(connection, sample), batch.values()))
        after = before if isinstance(before, ApiError) else _read_counters(connection)
        increase, limits = _increase(before, after), {}
        for (webhook, sample), response in zip(batch.items(), responses, strict=True):
            key = key_of(webhook)
            same_name = [
                other
                for other in all_webhooks
                if other.name == webhook.name and other is not webhook
            ]
            also_called = [other for other in same_name if samples.reaches(other, sample)]
            attempt = _Attempt(webhook, sample, response, same_name, also_called, sent[key])
            result = attempt.judge(increase)
            if result.state != "unchecked":
                results[webhook] = result
                del waiting[webhook]
            elif sent[key] > 1 and isinstance(increase, Counters) and increase.calls[key]:
                limits[key] = sent[key] // 2
            else:
                results.setdefault(webhook, result)
                del waiting[webhook]
                queue_next_sample(webhook)
    return {webhook: results[webhook] for webhook in webhooks}


def _next_batch(
    waiting: dict[Webhook, Sample], limits: dict[CounterKey, int]
) -> dict[Webhook, Sample]:
    """The waiting samples to send together, with at most `limits` for the webhooks of one name."""
    batch, taken = {}, Counter[CounterKey]()
    for webhook, sample in waiting.items():
        key = key_of(webhook)
        if key not in limits or taken[key] < limits[key]:
            batch[webhook] = sample
            taken[key] += 1
    return batch


def _allows_dry_runs(webhook: Webhook) -> bool:
    return (webhook.field / "sideEffects").text() in ("None", "NoneOnDryRun")


def _not_probed(webhook: Webhook, sample_error: ApiError | None) -> ProbeResult:
    """The "unchecked" result for a webhook to which no sample could be sent."""
    if not _allows_dry_runs(webhook):
        detail = "it has side effects, so it takes no dry runs"
    else:
        detail = str(sample_error or "no object can be made that its rules and selectors match")
    forbidden = isinstance(sample_error, Forbidden)
    return ProbeResult(webhook.resource.name, webhook.name, "unchecked", detail, forbidden)


def _read_counters(connection: Connection) -> Counters | ApiError:
    try:
        return counters.read(connection)
    except ApiError as error:
        return error


def _increase(before: Counters | ApiError, after: Counters | ApiError) -> Counters | ApiError:
    """The increase between two readings of the counters, or the reason why it is not known."""
    if isinstance(before, Counters) and isinstance(after, Counters):
        return after.since(before) or ApiError("they came from two API servers")
    return after


def _send(connection: Connection, sample: Sample) -> Response:
    """Sends a sample as a dry run. A connection error is returned as a 502 response."""
    method, name = ("PATCH", sample.name) if sample.content is None else ("POST", "")
    path = sample.collection.path(sample.namespace, name)
    try:
        return connection.dry_run(method, path, sample.content or {})
    except ApiError as error:
        return Response(HTTPStatus.BAD_GATEWAY, str(error).encode())


def _address(webhook: Webhook) -> str:
    """The webhook's URL, as the API server's errors spell it."""
    if service := webhook.service:
        return f"https://{service.host}:{service.port}"
    return (webhook.client / "url").text().rstrip("/")


class _Attempt(NamedTuple):
    """One dry run that was meant for a webhook, and what its response shows.

    `same_name` are the cluster's other webhooks of that name, and `also_called` those among them
    that match the sample too. `sent` is how many samples went to webhooks of that name at once.
    """

    webhook: Webhook
    sample: Sample
    response: Response
    same_name: list[Webhook]
    also_called: list[Webhook]
    sent: int

    def judge(self, increase: Counters | ApiError) -> ProbeResult:
        """The result, from the response if that names the webhook, or else from the counters."""
        message, name = "" if self.response.succeeded else self.response.message, self.webhook.name
        _, failed, cause = message.partition(f'failed calling webhook "{name}": ')
        if failed and self._is_subject_of(cause):
            return self._result("failed", cause.removeprefix("failed to call webhook: "))
        if f'admission webhook "{name}" denied the request' in message and not self.also_called:
            return self._result("passed", f"it answered {self.sample.title}, with a denial")
        if isinstance(increase, ApiError):
            return self._by_response(str(increase), isinstance(increase, Forbidden))
        key = key_of(self.webhook)
        return self._by_counters(increase.calls[key], increase.failures[key])

    def _is_subject_of(self, cause: str) -> bool:
        """Whether a "failed calling webhook" error is about this webhook and no other.

        The error gives only the name and the address, and another webhook may differ only in its
        CA.
        """
        address = _address(self.webhook)
        suspects = [other for other in self.also_called if other.fails_closed]
        if suspects and address not in cause:
            return False
        bundles = {
            (other.client / "caBundle").text() for other in suspects if _address(other) == address
        }
        return self.webhook.fails_closed and bundles <= {(self.webhook.client / "caBundle").text()}

    @property
    def _must_have_answered(self) -> bool:
        """Whether the dry run succeeded, and could not have without this webhook's answer."""
        is_conditional = (self.webhook.field / "matchConditions").items()
        return self.response.succeeded and self.webhook.fails_closed and not is_conditional

    def _by_response(self, why_no_counters: str, forbidden: bool) -> ProbeResult:
        """The result from the response alone, for when the counters cannot be read."""
        if self._must_have_answered:
            return self._passed()
        if not self.response.succeeded:
            return self._stopped()
        detail = (
            f"only the API server's counters can tell, and they cannot be read: {why_no_counters}"
        )
        return self._result("unchecked", detail, forbidden)

    def _by_counters(self, calls: int, failures: int) -> ProbeResult:
        """The result from the calls and failures that were counted during the batch."""
        key = key_of(self.webhook)
        if not self.response.succeeded and (
            calls < self.sent or key in map(key_of, self.also_called)
        ):
            return self._stopped()
        if calls < self.sent:
            return self._result("unchecked", f"no call was counted for {self.sample.title}")
        is_shared = key in map(key_of, self.same_name)
        if failures and self.response.status == HTTPStatus.GATEWAY_TIMEOUT:
            return self._stopped()
        if not failures or (is_shared and self._must_have_answered):
            return self._passed()
        if is_shared and failures < calls:
            detail = "some calls failed, but webhooks of this name are counted together"
            return self._result("unchecked", detail)
        outcome = "" if self.webhook.fails_closed else ", and the API server went on without it"
        return self._result("failed", f"the call for {self.sample.title} failed{outcome}")

    def _passed(self) -> ProbeResult:
        return self._result("passed", f"it answered {self.sample.title}")

    def _stopped(self) -> ProbeResult:
        """The result for a dry run that did not succeed.

        It is "failed" after a timeout, and "unchecked" if something else rejected the request.
        """
        if self.response.status == HTTPStatus.GATEWAY_TIMEOUT:
            return self._result("failed", f"{self.sample.title} {TIMED_OUT}")
        error = self.response.error
        detail = f"{self.sample.title} was stopped: {error}"
        return self._result("unchecked", detail, isinstance(error, Forbidden))

    def _result(self, state: State, detail: str, forbidden: bool = False) -> ProbeResult:
        return ProbeResult(self.webhook.resource.name, self.webhook.name, state, detail, forbidden)
