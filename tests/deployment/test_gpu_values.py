import pytest

from tests.deployment.chart import render, template

pytestmark = pytest.mark.servers


def test_only_the_service_that_is_given_a_gpu_asks_for_one():
    pods = render({"services": {"segmenter": {"gpu": "nvidia.com/gpu"}}})["Deployment"]
    segmenter, featurizer = (
        pods[name]["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
        for name in ("segmenter", "featurizer")
    )
    assert "nvidia.com/gpu" not in featurizer
    assert segmenter == featurizer | {"nvidia.com/gpu": 1}


def test_a_service_with_no_network_is_refused_a_gpu():
    refused = template({"defaults": {"gpu": "nvidia.com/gpu"}}, check=False)
    assert "Set gpu under services.segmenter" in refused.stderr
