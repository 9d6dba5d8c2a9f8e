"""The admission policy on the real API server, and doctor's comparison beside it."""

import pytest

from postrender.analysis import added_fields
from postrender.cluster.connection import connect
from postrender.cluster.kubectl import Kubectl
from postrender.deploy import surroundings
from postrender.profiles.matching import Profiles
from tests.support import spark
from tests.support.control_plane import POLICIES, RBAC, eventually
from tests.support.custom_kinds import defined, definition
from tests.support.live import release
from tests.support.manifests import Rendered, sample

CHART = sample("empty-secret")
PODS = Profiles().pods[0]
SIDECARS = [{"name": name, "image": "i"} for name in ("logs", "proxy")]
VARIABLES = [{"name": name, "value": "secret"} for name in ("A", "B")]
SOURCES = [{"configMapRef": {"name": "c"}}, {"secretRef": {"name": "s"}}]
TOLERATIONS = [{"key": "gpu", "value": "a", "effect": "NoSchedule"}, {"key": "spot"}]
AFFINITY = {"nodeAffinity": {}}
STOP = {"preStop": {"exec": {"command": ["true"]}}}
PROMETHEUS = {"exposeExecutorMetrics": True, "prometheus": {"jmxExporterJar": "j"}}


def executor(**fields):
    return {"executor": fields}


def mounted(**paths):
    """The fields of a pod with these volumes, each mounted at its path."""
    paths = {name.replace("_", "-"): path for name, path in paths.items()}
    mounts = [{"name": name, "mountPath": path} for name, path in paths.items()]
    return {"container": {"volumeMounts": mounts}, "volumes": [{"name": name} for name in paths]}


def copied(key, value, *lacking, to=None):
    """A row of the table: a field that the webhook copies from the application to the pod."""
    return executor(**{key: value}), {to or key: value}, list(lacking or [key])


def in_container(key, value, *lacking):
    """A row of the table: a field that the webhook copies into Spark's container."""
    return executor(**{key: value}), {"container": {key: value}}, list(lacking)


# The application's spec, the fields that the webhook gives its executor, and what a bare one lacks.
CASES = [
    ({}, {}, []),
    in_container("env", VARIABLES, "env A", "env B"),
    in_container("envFrom", SOURCES, "envFrom c", "envFrom s"),
    in_container("ports", [{"containerPort": 81}, {"containerPort": 82}], "ports 81", "ports 82"),
    in_container("securityContext", {"privileged": False}, "securityContext privileged"),
    copied("sidecars", SIDECARS, "sidecars logs", "sidecars proxy", to="containers"),
    copied("initContainers", SIDECARS, "initContainers logs", "initContainers proxy"),
    copied("tolerations", TOLERATIONS, "tolerations gpu", "tolerations spot"),
    copied("nodeSelector", {"a/b": "c"}, "nodeSelector a/b"),
    copied("hostAliases", [{"ip": "127.0.0.2", "hostnames": ["a"]}], "hostAliases 127.0.0.2"),
    copied("affinity", AFFINITY),
    copied("dnsConfig", {"searches": ["a"]}),
    copied("hostNetwork", True),
    copied("shareProcessNamespace", True),
    copied("terminationGracePeriodSeconds", 0),
    copied("schedulerName", "other"),
    (
        executor(
            podSecurityContext={"fsGroup": 0, "sysctls": [], "appArmorProfile": {"type": "x"}}
        ),
        {"securityContext": {"fsGroup": 0}},
        ["podSecurityContext fsGroup"],
    ),
    (
        {
            "volumes": [{"name": name} for name in ("data", "unused", "spark-local-dir-1")],
            **executor(**mounted(data="/d", undeclared="/u", spark_local_dir_1="/l")["container"]),
        },
        mounted(data="/d"),
        ["volumeMounts data"],
    ),
    (executor(configMaps=[{"name": "c", "path": "/c"}]), mounted(c_vol="/c"), ["configMaps /c"]),
    ({"sparkConfigMap": "c"}, mounted(spark_configmap_volume="/s"), ["sparkConfigMap"]),
    ({"hadoopConfigMap": "c"}, mounted(hadoop_configmap_volume="/h"), ["hadoopConfigMap"]),
    ({"monitoring": PROMETHEUS}, mounted(p="/etc/metrics/conf"), ["exposeExecutorMetrics"]),
    (
        {"batchScheduler": "volcano", **executor(schedulerName="other")},
        {"schedulerName": "volcano"},
        ["batchScheduler"],
    ),
    (
        {"batchSchedulerOptions": {"priorityClassName": "system-node-critical"}},
        {"priorityClassName": "system-node-critical"},
        ["priorityClassName"],
    ),
    (
        executor(gpu={"name": "a.example/gpu", "quantity": 1}),
        {"container": {"resources": {"limits": {"a.example/gpu": 1}}}},
        ["gpu"],
    ),
    # The webhook adds nothing for any of these.
    (executor(gpu={"name": "a.example/gpu", "quantity": -1}), {}, []),
    (executor(gpu={"name": "", "quantity": 1}, lifecycle=STOP, hostNetwork=False), {}, []),
    (executor(env=[], nodeSelector={}, schedulerName="", terminationGracePeriodSeconds=30), {}, []),
    ({"batchScheduler": "", **executor(schedulerName="other")}, {}, []),
    ({"driver": {"env": VARIABLES, "sidecars": SIDECARS}}, {}, []),
    ({"monitoring": {**PROMETHEUS, "exposeExecutorMetrics": False}}, {}, []),
    ({"monitoring": {"exposeExecutorMetrics": True}}, {}, []),
    (
        {
            "monitoring": {
                **PROMETHEUS,
                "metricsPropertiesFile": "/m",
                "prometheus": {"configFile": "/p"},
            }
        },
        {},
        [],
    ),
]


@pytest.fixture
def policy(api):
    """Applies the policy for a render, and returns once it denies the application `pi`'s pods."""

    def apply(chart, namespace, labels=None):
        api.must("POST", spark.applications(namespace), spark.application(labels=labels))
        result = Rendered(chart, options={"fail-on-error.select": "pods"})
        kinds = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
        for path, kind in zip(POLICIES, kinds, strict=True):
            api.must("POST", path, result.one(kind))
        # The API server looks for new CRDs every 30 seconds.
        lacking = ["env LOG_LEVEL"]
        eventually(lambda: spark.try_pod(api, namespace, spark.pod("executor")), lacking, 90)

    with defined(api, [definition(spark.API_VERSION, "SparkApplication")]):
        yield apply


def test_the_policy_and_doctor_agree_on_what_a_pod_lacks(api, policy):
    jobs = api.new_namespace("jobs")
    driver = {"driver": {"env": VARIABLES, "lifecycle": STOP}}
    specs = {f"case{n}": spec for n, (spec, _, _) in enumerate(CASES)} | {"driver": driver}
    stored = {
        name: api.must("POST", spark.applications(jobs), spark.application(name, spec))
        for name, spec in specs.items()
    }
    policy(CHART.replace("-namespace=spark-jobs", "-namespace="), jobs)

    def lacks(pod):
        application = stored[pod["metadata"]["labels"][spark.APPLICATION_LABEL]]
        denied = spark.try_pod(api, jobs, pod)
        assert added_fields.missing(PODS, pod, application) == denied, application["spec"]
        return denied

    for n, (spec, added, lacking) in enumerate(CASES):
        assert lacks(spark.pod("executor", f"case{n}")) == lacking, spec
        assert lacks(spark.pod("executor", f"case{n}", **added)) == [], spec
    assert lacks(spark.pod("executor", "case1", {"env": VARIABLES[1:]})) == ["env A"]
    assert lacks(spark.pod("executor", "case1", {"name": "executor"})) == ["env A", "env B"]
    assert lacks(spark.pod("executor", "case1", {"name": "renamed"})) == []
    assert lacks(spark.pod("driver", "driver")) == [
        "env A",
        "env B",
        "lifecycle",
        "ownerReferences",
    ]
    complete = spark.pod("driver", "driver", driver["driver"])
    complete["metadata"]["ownerReferences"] = [spark.owner("driver")]
    assert lacks(complete) == []
    assert spark.try_pod(api, jobs, spark.pod("executor", "no-such-application")) == []


def test_only_the_installs_own_namespace_and_applications_are_covered(api, policy):
    jobs, other = api.new_namespace("jobs"), api.new_namespace("other")
    api.must("POST", spark.applications(other), spark.application(labels={"team": "a"}))
    api.must("POST", spark.applications(jobs), spark.application("theirs", labels={"team": "b"}))
    flags = f"-namespace={jobs}\n            - -label-selector-filter=team=a"
    policy(CHART.replace("-namespace=spark-jobs", flags), jobs, {"team": "a"})
    assert spark.try_pod(api, other, spark.pod("executor")) == []
    assert spark.try_pod(api, jobs, spark.pod("executor", "theirs")) == []
    unlabelled = spark.pod("executor")
    del unlabelled["metadata"]["labels"]["sparkoperator.k8s.io/launched-by-spark-operator"]
    assert spark.try_pod(api, jobs, unlabelled) == []


def test_a_deploy_asks_whether_its_user_may_create_the_policy(api):
    user, chart = api.new_namespace("user"), release(CHART)

    def may_create():
        with connect(Kubectl(flags=[f"--as={user}"])) as connection:
            return surroundings.read(connection, chart, release(""), []).may_create_policies

    def grant(group, *verbs):
        named = {"metadata": {"name": f"{user}-{group}"}}
        rule = {"apiGroups": [group], "resources": ["*"], "verbs": verbs}
        role = {"roleRef": {"kind": "ClusterRole", **named["metadata"]}}
        api.must("POST", f"{RBAC}/clusterroles", {**named, "rules": [rule]})
        subjects = {"subjects": [{"kind": "User", "name": user}]}
        api.must("POST", f"{RBAC}/clusterrolebindings", named | role | subjects)
        api.catch_up_on_permissions("default")

    assert may_create() is False
    grant("admissionregistration.k8s.io", "get", "create", "patch", "delete")
    assert may_create() is False
    grant("sparkoperator.k8s.io", "get")
    assert may_create() is True
