import pytest
import torch
from helpers import random_boxes
from mmcv.ops import batched_nms

from mmicl.ops.soft_nms import soft_nms


@pytest.mark.parametrize("method", ["gaussian", "linear"])
@pytest.mark.parametrize("limit", [7, 200])
def test_it_gives_the_best_of_what_mmcv_gives(method, limit):
    boxes, scores, labels = random_boxes(90), torch.rand(90), torch.randint(3, (90,))
    settings = dict(method=method, sigma=0.4, iou_threshold=0.3)
    theirs, kept = batched_nms(boxes, scores, labels, dict(settings, type="soft_nms", min_score=0))
    expected = torch.zeros(90).index_copy(0, kept[:limit], theirs[:limit, 4])
    torch.testing.assert_close(soft_nms(boxes, scores, labels, limit, **settings), expected)
