import pytest
import safetensors.torch
import timm
import torch
import torch.nn.functional as F
from helpers import DEFAULT, small_config

from mmicl.errors import UserError
from mmicl.features import ViT
from mmicl.ops.reduce import principal_directions
from mmicl.registry import MODELS


def test_dinov2_equals_timm():
    backbone, image = MODELS.build(small_config(DEFAULT, "", "").model.backbone), torch.randn(1, 3, 70, 98)
    seen = []
    backbone.vit.blocks[8].attn.qkv.register_forward_hook(lambda _, __, qkv: seen.append(qkv))
    expected = backbone.vit.forward_intermediates(image, 1, norm=True, intermediates_only=True)[0]
    tokens, keys, colours = backbone.named_maps(image, aids=True).values()
    torch.testing.assert_close(colours[0, 1], F.adaptive_avg_pool2d(image[:, 0] - image[:, 1], (20, 28))[0] / 4)
    torch.testing.assert_close(tokens, expected, atol=1e-3, rtol=1e-3)
    ours, theirs = keys[0].flatten(1).T, seen[0][0, 5:, 384:768]
    theirs = F.normalize(theirs - theirs.mean(0))
    torch.testing.assert_close(ours @ ours.T, theirs @ theirs.T, atol=1e-2, rtol=0)
    assert torch.cosine_similarity(backbone.to("cpu")(image)[0].float(), expected).min() > 0.98  # bf16, if native
    assert list(backbone.state_dict()) == ["fingerprint.digest"]


@pytest.mark.parametrize(
    "arch", ["vit_tiny_patch16_224", "vit_xsmall_patch16_clip_224", "vit_wee_patch16_reg1_gap_256"]
)
def test_another_plain_vit_equals_timm_and_sets_the_widths_and_strides(arch, tmp_path):
    vit, image, file = (
        timm.create_model(arch, dynamic_img_size=True).eval(),
        torch.randn(1, 3, 48, 80),
        tmp_path / "a.safetensors",
    )
    safetensors.torch.save_file(vit.state_dict(), file)
    cfg = small_config(DEFAULT, "", "", {"model.backbone.arch": arch, "model.backbone.weights": str(file)})
    model = MODELS.build(cfg.model)
    expected = vit.forward_features(image)[:, vit.num_prefix_tokens :]
    torch.testing.assert_close(model.backbone(image)[0].flatten(2).mT, expected, atol=1e-3, rtol=1e-3)
    assert (model.neck.in_features, model.roi_head.extractor.featmap_strides) == (vit.embed_dim, [16])
    with pytest.raises(UserError, match="patches are 16 pixels wide"):
        model.backbone(torch.zeros(1, 3, 42, 42))


@pytest.mark.parametrize(
    "arch", ["resnet18", "swin_tiny_patch4_window7_224", "eva02_tiny_patch14_224", "no_such_model"]
)
def test_any_other_model_is_refused_before_its_weights_are_fetched(arch):
    with pytest.raises(UserError, match=r"not a plain ViT|has no model"):
        ViT(arch=arch, weights="none.safetensors", key_channels=64)


def test_reduced_keys_are_finite_for_a_blank_or_tiny_image():
    assert not principal_directions(torch.ones(1, 384), 64).any()
    assert principal_directions(torch.randn(3, 384), 64).norm(dim=1).tolist() == pytest.approx([1, 1, 1])
