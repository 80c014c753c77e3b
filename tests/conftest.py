import os

import numpy as np
import pytest
import torch
from helpers import write_flickr, write_voc
from hypothesis import HealthCheck, settings
from mmengine.registry import init_default_scope

from mmicl.compute import fast_dtype
from mmicl.datasets.synthetic import write_scenes
from mmicl.engine import recipe

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    os.environ["MMICL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def fresh_state():
    init_default_scope("mmicl")
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMICL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A folder of five synthetic pictures."""
    return write_scenes(tmp_path_factory.mktemp("scenes"), count=5, seed=0)[0].parent


@pytest.fixture(scope="session")
def voc(scenes, tmp_path_factory):
    """The same pictures laid out as VOCdevkit, and as Flickr8k."""
    return write_flickr(write_voc(tmp_path_factory.mktemp("voc"), scenes), scenes)


@pytest.fixture
def float32(monkeypatch):
    """As on a CPU without bfloat16."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    fast_dtype.cache_clear()
    yield
    fast_dtype.cache_clear()


@pytest.fixture
def quick_fit(monkeypatch):
    """``fit`` with a few steps."""
    monkeypatch.setattr(recipe, "MIN_SEEN", 1)
