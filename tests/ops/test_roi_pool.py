import mmcv.ops
import pytest
import torch
import torch.nn.functional as F
import torchvision
from helpers import random_boxes
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import roi_align

from mmicl.ops import average_roi_pool, deform_roi_pool, max_roi_pool


def random_rois(count):
    """Some stick out of the 80x96 image."""
    return torch.cat([torch.randint(2, (count, 1)), random_boxes(count) * 1.4 - 20], 1).double()


@pytest.mark.parametrize("ratio", [0, 1, 2])
def test_zero_offsets_equal_roi_align(ratio):
    features, rois = torch.randn(2, 3, 10, 12).double(), random_rois(30)
    expected = roi_align(features, rois, (2, 3), 1 / 8, ratio, aligned=True)
    for offsets in (None, torch.zeros(30, 2, 2, 3).double()):
        torch.testing.assert_close(deform_roi_pool(features, rois, offsets, (2, 3), 1 / 8, ratio, 0.1), expected)


@pytest.mark.parametrize("ratio", [0, 2])
def test_each_bin_equals_that_bin_of_a_shifted_roi(ratio):
    features, rois, offsets = torch.randn(2, 3, 10, 12).double(), random_rois(9), torch.randn(9, 2, 2, 3).double()
    pooled = deform_roi_pool(features, rois, offsets, (2, 3), 1 / 8, ratio, 0.2)
    for row in range(2):
        for column in range(3):
            shift = 0.2 * (rois[:, 3:] - rois[:, 1:3]) * offsets[:, :, row, column]
            expected = roi_align(features, rois + F.pad(shift.repeat(1, 2), (1, 0)), (2, 3), 1 / 8, ratio, aligned=True)
            torch.testing.assert_close(pooled[:, :, row, column], expected[:, :, row, column])


@pytest.mark.parametrize("ratio", [0, 2])
def test_gradients_of_features_and_offsets(ratio):
    features = torch.randn(2, 2, 5, 6).double().requires_grad_()
    rois, offsets = random_rois(4), torch.randn(4, 2, 2, 2).double().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda f, o: deform_roi_pool(f, rois, o, 2, 1 / 16, ratio, 0.1), (features, offsets)
    )


def test_no_rois_and_an_empty_roi():
    features = torch.randn(1, 3, 4, 4)
    assert deform_roi_pool(features, torch.empty(0, 5), torch.empty(0, 2, 2, 2), 2).shape == (0, 3, 2, 2)
    assert average_roi_pool(features, torch.empty(0, 5), 2, 1).shape == (0, 3, 2, 2)
    point = torch.tensor([[0.0, 1, 1, 1, 1]])
    assert not deform_roi_pool(features, point, None, 2).any()
    assert not average_roi_pool(features, point, 2, 1).any()


def test_average_pooling_is_the_mean_over_the_bins_pixels():
    features = torch.randn(2, 3, 5, 6).double()
    pixels = features.repeat_interleave(4, 2).repeat_interleave(4, 3)
    pooled = average_roi_pool(features, torch.tensor([[1.0, 3, 1, 18, 15], [0, 0, 0, 24, 20]]), (2, 3), 1 / 4)
    torch.testing.assert_close(pooled[0], F.avg_pool2d(pixels[1, :, 1:15, 3:18], (7, 5)))
    torch.testing.assert_close(pooled[1], F.avg_pool2d(pixels[0], (10, 8)))


@given(seed=st.integers(0, 999), channels=st.sampled_from([1, 5, 130]), bins=st.sampled_from([1, (2, 3), 7]))
def test_max_pooling_and_its_gradient_equal_torchvisions(seed, channels, bins):
    torch.manual_seed(seed)
    features = torch.randn(2, channels, 9, 13).round().requires_grad_()  # with ties
    corners = torch.randint(-30, 130, (12, 4)).float()  # some outside the map, some inside out, some on half a cell
    rois = torch.cat([torch.randint(2, (12, 1)), corners], 1)[: seed % 13]
    ours, theirs = (pool(features, rois, bins, 1 / 8) for pool in (max_roi_pool, torchvision.ops.roi_pool))
    assert torch.equal(ours, theirs)
    upstream = torch.randn_like(theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each, features, upstream) for each in (ours, theirs)))
    assert torch.equal(max_roi_pool(features.detach(), rois, bins, 1 / 8), theirs)


def test_max_pooling_stays_inside_the_map_whatever_the_roi():
    rois = torch.tensor([[0, -torch.inf, -torch.inf, torch.inf, torch.inf], [0, *[torch.nan] * 4]])
    assert max_roi_pool(torch.arange(1.0, 7).view(1, 1, 2, 3), rois, 1, 1.0).flatten().tolist() == [6, 1]
    with pytest.raises(ValueError, match="not in the batch"):
        max_roi_pool(torch.ones(1, 1, 2, 3), torch.ones(1, 5), 1, 1.0)


@pytest.mark.skipif(
    not torch.cuda.is_available() or mmcv.ops.get_compiling_cuda_version() == "not available",
    reason="needs a GPU and mmcv's CUDA ops",
)
@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_deformable_pooling_equals_mmcvs_cuda_kernel(sampling_ratio):
    features = torch.randn(1, 8, 25, 25, device="cuda", requires_grad=True)
    rois = torch.nn.functional.pad(random_boxes(20), (1, 0)).cuda()
    offsets = torch.randn(20, 2, 3, 3, device="cuda")
    ours, theirs = (
        pool(features, rois, offsets, (3, 3), 1 / 4, sampling_ratio, 0.1)
        for pool in (deform_roi_pool, mmcv.ops.deform_roi_pool)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(each.square().sum(), features) for each in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
