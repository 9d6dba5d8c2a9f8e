"""Measures what the admission policy adds to the creation of one Spark pod.

The API server evaluates the policy once for each SparkApplication in the pod's namespace. This
dry-runs a complete pod on a local API server, in turns with and without the label that the policy
selects, and prints the medians.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import spark
from tests.support.control_plane import Api, ControlPlane, eventually
from tests.support.custom_kinds import defined, definition
from tests.support.manifests import Rendered, sample

COUNTS = (10, 500, 3000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=31, help="pods for each figure")
    repeat = parser.parse_args().repeat
    kinds = [definition(spark.API_VERSION, "SparkApplication")]
    with TemporaryDirectory() as folder, ControlPlane(Path(folder)) as cluster:
        api = cluster.api
        with defined(api, kinds):
            add_policy(api)
            print("| Applications in the namespace | A Spark pod | Another pod | The policy adds |")
            print("|---|---|---|---|")
            for count in COUNTS:
                covered, other = measure(api, count, repeat)
                print(
                    f"| {count:,} | {covered:.1f} ms | {other:.1f} ms | {covered - other:.1f} ms |"
                )


def add_policy(api: Api) -> None:
    chart = sample("empty-secret").replace("-namespace=spark-jobs", "-namespace=")
    rendered = Rendered(chart, options={"fail-on-error.select": "pods"})
    kinds = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
    for path, kind in zip(spark.POLICIES, kinds, strict=True):
        api.must("POST", path, rendered.one(kind))


def measure(api: Api, count: int, repeat: int) -> tuple[float, float]:
    """The milliseconds for a pod that the policy covers, and for one that it does not."""
    namespace = api.new_namespace("jobs")
    for number in range(count):
        api.must("POST", spark.applications(namespace), spark.application(f"job-{number}"))
    last = f"job-{count - 1}"
    # Once an incomplete pod of the last application is denied, the API server knows them all.
    incomplete = spark.pod("executor", last)
    eventually(lambda: bool(spark.try_pod(api, namespace, incomplete)), True, seconds=90)
    covered = spark.pod("executor", last, {"env": [spark.VARIABLE]})
    other = {**covered, "metadata": {"name": "other"}}

    def milliseconds(pod: dict[str, object]) -> float:
        started = time.perf_counter()
        api.must("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
        return (time.perf_counter() - started) * 1000

    rounds = [(milliseconds(covered), milliseconds(other)) for _ in range(repeat)]
    with_policy, without = zip(*rounds, strict=True)
    return statistics.median(with_policy), statistics.median(without)


if __name__ == "__main__":
    main()
