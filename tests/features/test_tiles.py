import pytest
import torch
from helpers import DEFAULT, small_config
from hypothesis import given
from hypothesis import strategies as st

from mmicl.engine.scale import Trial, best_size, candidate_sizes
from mmicl.features.tiles import OVERLAP, spans
from mmicl.registry import MODELS


@given(st.integers(1, 600), st.integers(8, 48))
def test_each_cell_is_in_one_core_which_lies_well_inside_its_tile(length, side):
    tiles = spans(length, side)
    assert [cell for each in tiles for cell in range(length)[each.core]] == list(range(length))
    for whole, core in tiles:
        assert 0 <= whole.start < whole.stop <= min(length, whole.start + side)
        assert core.start == 0 or core.start - whole.start >= OVERLAP // 2
        assert core.stop == length or whole.stop - core.stop >= OVERLAP // 2


def test_a_tiled_map_holds_what_each_tile_gives_alone():
    vit = MODELS.build(small_config(DEFAULT, "", "").model.backbone | dict(tile=8)).to("cpu")
    image = torch.randn(1, 3, 14 * 5, 14 * 12)
    left, right = vit(image[..., : 14 * 8])[0], vit(image[..., 14 * 4 :])[0]
    torch.testing.assert_close(vit(image)[0], torch.cat([left[..., :6], right[..., 2:]], 3))
    assert vit.attention(image[..., : 14 * 8]).mean() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("shapes", "sizes"),
    [
        ([(375, 500)] * 5000, [504]),
        ([(200, 200)] * 600, [336, 504]),
        ([(4000, 6000)] * 50, [504, 1008, 2016, 6000]),
        ([(4000, 6000)] * 600, [504, 1008, 1979]),  # more would not fit the cache
    ],
)
def test_the_sizes_double_up_to_the_photos_own(shapes, sizes):
    assert candidate_sizes(shapes, 14) == sizes


@pytest.mark.parametrize(
    ("trials", "size"),
    [
        ([(1, 0.99), (2, 0.99), (4, 0.99)], 2016),  # small
        ([(9, 0.55), (3, 0.95), (6, 0.99)], 1008),  # not seen at first
        ([(9, 0.6), (2, 0.7), (2, 0.65)], 504),  # never seen
        ([(9, 0.86), (18, 0.88), (30, 0.85)], 504),  # hard, but not for want of pixels
    ],
)
def test_the_smallest_size_at_which_the_objects_show_is_chosen(trials, size):
    assert best_size({504 * 2**step: Trial(*each) for step, each in enumerate(trials)}) == size
