"""Faults that show only on a GPU, caught without one. Like a GPU, the meta device refuses tensors left on the CPU."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import DEFAULT, small_config

from mmicl import compute
from mmicl.features import Features, View
from mmicl.ops.reduce import principal_directions
from mmicl.ops.replay import Replay
from mmicl.registry import MODELS

PIXELS = torch.zeros(3, 56, 56, dtype=torch.uint8)


def test_the_proposers_parts_all_move_with_it():
    proposer = MODELS.build(small_config(DEFAULT, "", "").proposer).to("meta")
    maps = proposer.backbone.named_maps(proposer.preprocessor.normalise(PIXELS), aids=True)
    assert {values.device.type for values in maps.values()} == {"meta"}


@pytest.mark.parametrize("name", [DEFAULT, "icl_r50-fpn_voc07"])
def test_a_detector_that_a_parent_moves_takes_its_inputs_along(name):
    model = torch.nn.Sequential(MODELS.build(small_config(name, "", "").model)).to("meta")[0].eval()
    assert next(iter(model.encode(model.data_preprocessor.normalise(PIXELS), aids=False).values())).is_meta


def test_the_default_recipe_goes_from_pixels_to_boxes_without_reading_a_value():
    model = MODELS.build(small_config(DEFAULT, "", "").model).to("meta").eval()
    features = Features(model.encode(model.data_preprocessor.normalise(PIXELS), aids=False), View((90, 90), (56, 56)))
    boxes, scores, labels = model.postprocess.ranked(model.predict_features(features)[0])
    assert (boxes.shape, scores.shape, labels.shape) == ((100, 4), (100,), (100,))


def test_threads_never_enter_the_qr_decomposition_together(monkeypatch):
    qr, busy = torch.linalg.qr, threading.Lock()

    def alone(matrix):
        assert busy.acquire(blocking=False)
        time.sleep(0.02)
        busy.release()
        return qr(matrix)

    monkeypatch.setattr(torch.linalg, "qr", alone)
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(lambda x: principal_directions(x, 4), torch.randn(4, 9, 8)))) == 4


def test_worker_threads_use_their_ranks_gpu(monkeypatch):
    chosen = threading.local()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: setattr(chosen, "gpu", gpu))
    assert list(compute.parallel_map(lambda _: chosen.gpu, range(4))) == [3] * 4


def test_without_bfloat16_the_float16_of_amp_stays_on(float32):
    with torch.autocast("cpu", torch.float16), compute.fast_autocast(torch.device("cpu")):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float16


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_replayed_function_gives_each_input_its_own_result():
    replay, inputs = Replay(), [torch.randn(side, device="cuda") for side in (3, 3, 5, 3, 5)]
    results = [replay(torch.cumsum, each, dim=0) for each in inputs]
    torch.testing.assert_close(results, [each.cumsum(0) for each in inputs])
