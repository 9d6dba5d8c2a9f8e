"""The real API server calls a real server while its pods are replaced, and routing lags behind.

No kubelet runs here, so the test plays it and the Service by what the stored Deployment says. Time
goes in steps, each of which stands for a second and holds one request.
"""

import socket
from dataclasses import dataclass

import pytest

from tests.support.live_site import live_site
from tests.support.manifests import Rendered, configuration, container, service, workload

site = pytest.fixture(live_site)

STARTS_IN, ROUTING_LAG, REPLICAS, STEPS = 3, 2, 2, 30
NEVER = float("inf")


@dataclass
class Pod:
    listens: float
    ready: float
    deleted: float = NEVER
    ends: float = NEVER


def rollout(deployment):
    """One pod at a time: a new one starts, and an old one is deleted once that is ready."""
    own, pod = container(deployment), deployment["spec"]["template"]["spec"]
    sleep = own.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
    pods, now = [Pod(-NEVER, -NEVER) for _ in range(REPLICAS)], 0
    for old in pods[:REPLICAS]:
        listens = now + STARTS_IN
        period = own.get("readinessProbe", {}).get("periodSeconds")
        now += -(-STARTS_IN // period) * period if period else 0
        pods.append(Pod(listens, now))
        old.deleted, old.ends = now, now + min(sleep, pod["terminationGracePeriodSeconds"])
    return pods


def failed_calls(site, deployment):
    server, chosen = site.serve(), []
    serve = server.finish_request

    def route(request, address):
        if chosen[-1]:
            serve(request, address)
        else:
            request.shutdown(socket.SHUT_RDWR)

    server.finish_request = route
    name = deployment["metadata"]["name"]
    site.register(site.webhook(name, server), name=name)
    path = f"/apis/apps/v1/namespaces/{site.namespace}/deployments"
    pods, failed = rollout(site.api.must("POST", path, deployment)), 0
    for now in range(STEPS):
        routed = [pod for pod in pods if pod.ready <= now - ROUTING_LAG < pod.deleted]
        target = routed[now % len(routed)]
        chosen.append(target.listens <= now < target.ends)
        status, answer = site.api.try_pod(site.namespace, {"for": name})
        assert status == 201 or "failed calling webhook" in answer["message"]
        failed += status != 201
    return failed


def test_no_call_is_dropped(site):
    def deployment(name):
        made = workload(name=name)
        made["spec"] |= {"replicas": REPLICAS, "selector": {"matchLabels": {"app": "heron"}}}
        return made

    fixed = Rendered(configuration(), service(), deployment("safe"), only=["safe-rollout"])
    assert failed_calls(site, deployment("plain")) == 3
    assert failed_calls(site, fixed.one("Deployment")) == 0
