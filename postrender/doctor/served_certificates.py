"""Fetches the certificates that a webhook's servers present, by port-forward or directly."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from cryptography.x509 import Certificate

from postrender.analysis import routing
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.cluster.kubectl import ApiError
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import handshake
from postrender.hazards import doctor as hazards
from postrender.kube.resource import Field, Resource
from postrender.kube.workloads import Workload


class Served(NamedTuple):
    """The chain that a server presented, and the pod or address to report its faults at."""

    chain: list[Certificate]
    place: Field
    is_publicly_trusted: bool = False


class Unanswered(NamedTuple):
    """A handshake that could not be made.

    `is_refused` says that a port-forward reached the pod, and found no TLS server on the port.
    """

    problem: Problem
    is_refused: bool = False


Handshake = Served | Unanswered


class Handshakes:
    """Fetches served certificates. Each server is contacted once, for all of its webhooks."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._results: dict[Hashable, Handshake] = {}

    def of(self, endpoint: WebhookEndpoint) -> Iterator[Handshake]:
        """What each of the endpoint's servers presents, or the problem in reaching it.

        A URL or an ExternalName Service is dialled from this machine. Behind any other Service,
        only the pods that are running are tried, each by port-forward.
        """
        service = endpoint.service
        key = endpoint.resource, endpoint.host, endpoint.port, endpoint.bundle.value
        if service is None:
            yield self._once(key, _dial, endpoint, endpoint.host)
            return
        for found in self._snapshot.release.find("Service", service.name, service.namespace):
            if external := (found / "spec" / "externalName").text():
                yield self._once(key, _dial, endpoint, external)
                continue
            for pod in filter(_is_running, self._snapshot.servers(endpoint)):
                if port := routing.pod_port(found, service.port, pod):
                    target = pod.resource, port, endpoint.host
                    yield self._once(target, self._dial_pod, *target)

    def _once(self, key: Hashable, dial: Callable[..., Handshake], *arguments: object) -> Handshake:
        """Calls `dial` the first time for a key, and returns the same result after that."""
        if key not in self._results:
            self._results[key] = dial(*arguments)
        return self._results[key]

    def _dial_pod(self, pod: Resource, port: int, name: str) -> Handshake:
        """Fetches a pod's certificates through `kubectl port-forward`."""
        kubectl = self._snapshot.connection.kubectl
        try:
            with kubectl.forwarded(pod.namespace, pod.name, port) as local:
                return Served(handshake.served_chain("127.0.0.1", local, name), pod.root)
        except (ApiError, OSError, ValueError) as error:
            message = f"Could not check the certificate that this pod serves: {_brief(error)}."
            if "forbidden" in message:
                remedy = "Get the right to create pods/portforward, or pass --no-probe."
                return Unanswered(hazards.UNCHECKED.at(pod.root, message, remedy))
            remedy = (
                f"Make sure that the pod serves TLS on port {port}. If no port-forward can reach "
                "it, pass --no-probe."
            )
            problem = hazards.UNREACHABLE.at(pod.root, message, remedy)
            return Unanswered(problem, handshake.shows_no_tls_server(error))


def _dial(endpoint: WebhookEndpoint, host: str) -> Handshake:
    """Fetches a host's certificates from this machine, for a URL or an ExternalName Service."""
    target = host, endpoint.port, endpoint.host
    try:
        chain = handshake.served_chain(*target)
        is_public = not endpoint.bundle.text() and handshake.is_publicly_trusted(*target)
    except (OSError, ValueError) as error:
        problem = hazards.UNREACHABLE.at(
            endpoint.address,
            f"Could not check the served certificate: {host}:{endpoint.port} does not answer from "
            f"here ({_brief(error)}).",
            "Start the server. If only the cluster can reach it, pass --no-probe.",
        )
        return Unanswered(problem)
    return Served(chain, endpoint.address, is_public)


def _brief(error: Exception) -> str:
    """An error's text, without its errno."""
    return str(getattr(error, "strerror", None) or error)


def _is_running(server: Workload) -> bool:
    return (
        bool(server.pod / "nodeName") and (server.resource / "status" / "phase").text() == "Running"
    )
