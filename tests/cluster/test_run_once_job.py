"""The Job that cert-hooks names after its pod template, which the API server holds immutable."""

import pytest

from tests.support.manifests import Rendered, dump, load, sample
from tests.support.programs import helm, run

REPLACE = {3: ["--force"], 4: ["--force-replace", "--server-side=false"]}


def init_job(objects):
    return [each for each in objects if each["kind"] == "Job"][-1]


@pytest.mark.parametrize("major", [3, 4])
def test_it_follows_one_without_a_selector_and_can_be_replaced(major, api, tmp_path):
    namespace = api.new_namespace("job")
    earlier, job = (
        init_job(load(sample("cert-jobs"))),
        init_job(Rendered(sample("cert-jobs")).objects),
    )
    earlier["metadata"] = {"name": "spark-webhook-init-5d5b8eae"}
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: job, version: 1.0.0}")

    def jobs_after(*words):
        run(helm(major), *words, "-n", namespace)
        found = api.items(f"/apis/batch/v1/namespaces/{namespace}/jobs")
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in found}

    def deploy(content, *flags):
        (tmp_path / "templates/job.yaml").write_text(dump(content))
        return jobs_after("upgrade", "--install", "job", tmp_path, *flags)

    deploy(earlier)
    moved = deploy(job)
    assert list(moved) == [job["metadata"]["name"]]
    assert deploy(job, *REPLACE[major]) == moved
    assert list(jobs_after("rollback", "job", "1")) == [earlier["metadata"]["name"]]
    assert list(deploy(job, *REPLACE[major])) == list(moved)
