import io

from postrender.config.merge import Overrides, merge
from postrender.deploy.rolling_back import Move
from postrender.engine.run import release_of
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream
from tests.support.manifests import sample


def test_a_job_does_not_replace_the_certificate_of_another_service():
    def release(text):
        settings = merge(Overrides("spark-operator", "helm"), None)
        return release_of(resources_of(Stream(io.BytesIO(text.encode()), "")), settings)

    target = release(sample("cert-jobs"))
    moved = release(sample("cert-jobs").replace("svc-name=spark-webhook", "svc-name=other"))
    assert Move(moved, target, moved, adopts=True).misnamed() == ["spark-webhook-certs"]
    assert Move(target, target, target, adopts=True).misnamed() == []
