import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from shapely import box, union_all

from mmicl.report.drawing import MAX_HIDDEN, place_captions

CAPTION, CANVAS = (60, 15), (300, 200)


def placed(boxes):
    return place_captions(np.array(boxes, float), np.tile(CAPTION, (len(boxes), 1)), CANVAS)


def test_a_caption_stands_on_its_box_or_under_it_if_that_would_hide_a_small_object():
    assert placed([[100, 100, 110, 110]])[0].tolist() == [100, 85, 160, 100]
    assert placed([[100, 100, 110, 110], [102, 88, 108, 96]])[0].tolist() == [100, 110, 160, 125]
    assert placed([[0, 0, *CANVAS]])[0].tolist() == [0, 0, *CAPTION]


@given(st.lists(st.tuples(*[st.integers(0, 140)] * 2, *[st.integers(1, 60)] * 2), min_size=1, max_size=20))
def test_captions_hide_neither_each_other_nor_objects(rows):
    boxes = [(x, y, x + width, y + height) for x, y, width, height in rows]
    captions = [box(*each) for each in placed(boxes).values()]
    covered = union_all(captions)
    assert covered.area == len(captions) * np.prod(CAPTION) and all(map(box(0, 0, *CANVAS).covers, captions))
    assert all(covered.intersection(box(*each)).area <= MAX_HIDDEN * box(*each).area + 1e-3 for each in boxes)
