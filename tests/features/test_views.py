import numpy as np
import torch
from helpers import random_boxes
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import Compose

from mmicl.features.views import View


@given(
    shape=st.tuples(st.integers(1, 400), st.integers(1, 400)),
    scale=st.integers(14, 300),
    direction=st.sampled_from([None, "horizontal", "vertical", "diagonal"]),
)
def test_boxes_go_into_a_view_as_mmdets_true_boxes_do_and_come_back(shape, scale, direction):
    boxes = random_boxes(5) / 100 * torch.tensor(shape[::-1] * 2)
    steps = [
        dict(type="mmdet.LoadAnnotations"),
        dict(type="mmicl.ResizeView", scales=[(scale, scale)], divisor=14),
        dict(type="mmdet.RandomFlip", prob=float(bool(direction)), direction=direction or "horizontal"),
        dict(type="mmicl.PackTaggedInputs"),
    ]
    instances = [dict(bbox=box, bbox_label=0, ignore_flag=0) for box in boxes.tolist()]
    sample = Compose(steps)(dict(img=np.zeros((*shape, 3), np.uint8), ori_shape=shape, instances=instances))[
        "data_samples"
    ]
    torch.testing.assert_close(View.of(sample).to_view(boxes), sample.gt_instances.bboxes, atol=1e-3, rtol=0)
    torch.testing.assert_close(View.of(sample).to_photo(sample.gt_instances.bboxes), boxes, atol=1e-3, rtol=0)


def test_a_tiles_boxes_go_back_to_their_place_in_the_photo():
    tile, box = (
        View((900, 900), (100, 200), (2, 0.5), offset=(300, 40), flip="horizontal"),
        torch.tensor([310.0, 60, 330, 100]),
    )
    assert tile.to_view(box).tolist() == [140, 10, 180, 30] and torch.equal(tile.to_photo(tile.to_view(box)), box)
