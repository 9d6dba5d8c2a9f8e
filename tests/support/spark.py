"""SparkApplications and their pods, and what the admission policy says of a pod."""

API_VERSION = "sparkoperator.k8s.io/v1beta2"
APPLICATION_LABEL = "sparkoperator.k8s.io/app-name"
VARIABLE = {"name": "LOG_LEVEL", "value": "a-value-never-shown"}


def applications(namespace):
    """The API path of a namespace's SparkApplications."""
    return f"/apis/{API_VERSION}/namespaces/{namespace}/sparkapplications"


def application(name="pi", spec=None, labels=None):
    """A SparkApplication, which by default asks for the environment variable that is VARIABLE."""
    if spec is None:
        spec = {role: {"env": [VARIABLE]} for role in ("driver", "executor")}
    metadata = {"name": name, "labels": labels or {}}
    return {
        "apiVersion": API_VERSION,
        "kind": "SparkApplication",
        "metadata": metadata,
        "spec": spec,
    }


def owner(name):
    """An ownerReference to the SparkApplication of this name."""
    return {"apiVersion": API_VERSION, "kind": "SparkApplication", "name": name, "uid": "1"}


def pod(role, name="pi", container=None, **spec):
    """A driver or executor pod, as Spark submits it before the webhook mutates it."""
    labels = {
        "sparkoperator.k8s.io/launched-by-spark-operator": "true",
        APPLICATION_LABEL: name,
        "spark-role": role,
    }
    main = {"name": f"spark-kubernetes-{role}", "image": "spark", **(container or {})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"{name}-{role}", "labels": labels},
        "spec": {**spec, "containers": [main, *spec.get("containers", ())]},
    }


def try_pod(api, namespace, content):
    """Creates the pod as a dry run, and returns what the admission policy says it lacks."""
    status, answer = api.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", content)
    if status == 201:
        return []
    assert "which lacks: " in answer["message"], answer["message"]
    return answer["message"].partition("which lacks: ")[2].split(", ")
