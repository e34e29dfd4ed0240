import pytest

from a3c.compute.machine import target_cpu


@pytest.fixture(params=["this CPU", "AVX2"])
def cpu(request, monkeypatch):
    if request.param == "AVX2":
        if "+avx2" not in target_cpu().features:
            pytest.skip("this CPU cannot run AVX2")
        monkeypatch.setenv("A3C_CPU", "haswell")
