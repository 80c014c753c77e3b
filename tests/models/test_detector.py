import pytest
import safetensors.torch
import timm
import torch
from helpers import random_boxes, small_config
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.structures import InstanceData
from torchvision.ops import nms

from mmicl.errors import UserError
from mmicl.features import DilatedVGG16
from mmicl.models import RoIEmbedding, RoIExtractor
from mmicl.models.postprocess import Postprocessor
from mmicl.models.structures import Predictions
from mmicl.registry import MODELS


def build(name, **changes):
    model = MODELS.build(small_config(name, "", "").model | changes)
    for module in model.modules():
        if hasattr(module, "staged"):
            module.staged = []
    return model


def sample(tags, proposals, **meta):
    result = DetDataSample(metainfo=dict(img_shape=(112, 112), ori_shape=(112, 112)) | meta)
    result.tags = torch.tensor(tags, dtype=torch.long)
    result.proposals = InstanceData(bboxes=random_boxes(proposals))
    return result


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("name", ["wsddn_vgg16_voc07", "oicr_vgg16_voc07", "icl_vgg16_voc07"])
def test_empty_cases_give_finite_losses_and_reach_every_parameter(name, classes):
    model, image = build(name, num_classes=classes), torch.randn(1, 3, 56, 56)
    for tags, proposals in [([], 5), ([0], 0), ([], 0), ([0], 1), ([0], 5)]:
        model.zero_grad()
        loss = sum(model.train().loss([image], [sample(tags, proposals)]).values())
        loss.backward()
        assert loss.isfinite()
        # Distributed training hangs on a parameter that gets no gradient.
        assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)
        with torch.no_grad():
            found = model.eval().predict([image], [sample(tags, proposals)])[0].pred_instances
        assert len(found) <= proposals * classes


def test_eq5_has_a_term_for_each_head_and_testing_averages_the_heads():
    model, image, data = build("icl_vgg16_voc07", num_classes=2), torch.randn(1, 3, 56, 56), sample([1], 3)
    model.half_precision = False
    terms = ["image", "contrastive", *(f"{kind}{k}" for kind in ("cls", "reg") for k in (1, 2, 3))]
    assert set(model.loss([image], [data])) == {f"loss_{term}" for term in terms}

    data.proposals = InstanceData(bboxes=torch.tensor([[10.0, 10, 30, 50]]))
    for head, shares, shift in zip(model.roi_head.refinement.heads, ([6, 2, 2], [3, 3, 4], [3, 1, 6]), (1, 2, 6)):
        torch.nn.init.zeros_(head.classify.weight), torch.nn.init.zeros_(head.regress.weight)
        head.classify.bias.data = torch.tensor(shares).log()
        head.regress.bias.data = torch.tensor([shift, 0.0, 0, 0, 0, -shift / 3, 0, 0])
    boxes, scores = model.eval().predict_proposals(image, data)
    torch.testing.assert_close(scores, torch.tensor([[0.4, 0.2]]))
    torch.testing.assert_close(boxes, torch.tensor([[[16.0, 10, 36, 50], [10, 6, 30, 46]]]))


def test_the_second_look_pools_the_best_boxes_where_they_were_moved_to():
    head = build("icl_dinov2-s_voc07", num_classes=2, half_precision=False).roi_head
    maps, proposals = [torch.randn(1, 128, 9, 9)], random_boxes(5) + 5
    size = torch.tensor([126.0, 126])
    head.refinement.heads[0].regress.bias.data[0] = 1
    head.second_look = 0
    first = head.predict(maps, size, proposals)
    second = head.predict(maps, size, first.boxes[:, 0])
    head.second_look = 1
    both, best = head.predict(maps, size, proposals), (torch.arange(5) == first.scores.amax(1).argmax())[:, None]
    torch.testing.assert_close(both.boxes[:, 0], second.boxes[:, 0].where(best, first.boxes[:, 0]))
    torch.testing.assert_close(both.scores, (first.scores * second.scores).sqrt().where(best, first.scores))


def test_a_loss_that_is_not_finite_names_the_image():
    with pytest.raises(UserError, match=r"not finite on a\.jpg"):
        build("wsddn_vgg16_voc07").loss([torch.ones(1, 3, 56, 56) * torch.nan], [sample([0], 3, img_path="a.jpg")])


def test_tta_averages_each_proposal_over_the_views_and_undoes_them():
    tta = MODELS.build(dict(type="mmicl.ProposalAveragingTTA", module=build("wsddn_vgg16_voc07", num_classes=1)))
    plain = sample([], 0, img_shape=(56, 56), scale_factor=(0.5, 0.5))
    plain.proposals = InstanceData(bboxes=torch.tensor([[5.0, 5, 15, 25], [30, 30, 50, 50]]))
    mirrored = sample([], 0, flip=True, flip_direction="horizontal")
    del mirrored.proposals  # takes the first view's
    scores = iter([torch.tensor([[0.9], [0.2]]), torch.tensor([[0.5], [0.4]])])
    tta.module.roi_head.base_head.forward = lambda features: next(scores)
    images = [[torch.zeros(3, side, side, dtype=torch.uint8)] for side in (56, 112)]
    found = tta.eval().test_step(dict(inputs=images, data_samples=[[plain], [mirrored]]))[0].pred_instances
    assert mirrored.proposals.bboxes[0].tolist() == [82, 10, 102, 50]
    assert found.bboxes.tolist() == [[10, 10, 30, 50], [60, 60, 100, 100]]
    assert found.scores.tolist() == pytest.approx([0.7, 0.3])


@pytest.mark.parametrize(
    ("kind", "second"),
    [
        (dict(type="mmicl.GreedyNMS", iou_threshold=0.3), []),
        (dict(type="mmicl.SoftNMS", sigma=0.5), [0.8 * 0.60653]),
        (dict(type="mmicl.MatrixNMS", kernel="linear"), [0.8 * 0.5]),
    ],
)
def test_the_three_kinds_of_nms_are_interchangeable(kind, second):
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5]])[:, None].expand(-1, 2, -1)
    predictions = Predictions(boxes, torch.tensor([[0.9, 0], [0.8, 0.7]]))
    found = Postprocessor(nms=kind)(predictions)
    assert found.scores.tolist() == pytest.approx([0.9, 0.7, *second], abs=1e-5)
    assert found.labels.tolist()[:2] == [0, 1]
    assert Postprocessor(nms=kind)(predictions, [1]).labels.tolist() == [1]
    assert len(Postprocessor(nms=kind)(predictions, [])) == 0


def test_in_a_crowd_each_tag_keeps_its_best_box_however_weak():
    boxes, scores = random_boxes(50)[:, None].expand(-1, 3, -1), torch.rand(50, 3) * torch.tensor([1, 1e-9, 1])
    postprocess = Postprocessor(nms=dict(type="mmicl.SoftNMS"), nms_pre=20, max_per_img=5)
    found = postprocess(Predictions(boxes, scores), [0, 1])
    assert found.labels.tolist() == [0] * 5 + [1] and found.scores[[0, 5]].tolist() == scores.amax(0)[:2].tolist()
    assert torch.equal(found.bboxes[5], boxes[scores[:, 1].argmax(), 1])


def test_greedy_postprocessing_equals_torchvision():
    boxes, scores = random_boxes(60), torch.rand(60)
    postprocess = Postprocessor(nms=dict(type="mmicl.GreedyNMS", iou_threshold=0.3), max_per_img=7)
    assert torch.equal(
        postprocess(Predictions(boxes[:, None], scores[:, None])).bboxes, boxes[nms(boxes, scores, 0.3)[:7]]
    )


def test_weights_that_cannot_be_had_are_an_error(tmp_path):
    with pytest.raises(UserError, match="Cannot get the pretrained weights"):
        DilatedVGG16(weights=str(tmp_path / "none.safetensors")).init_weights()


def test_vgg_takes_timms_convolutions_fc6_and_fc7(tmp_path):
    vgg, file = timm.create_model("vgg16").eval(), str(tmp_path / "vgg.safetensors")
    vgg.pre_logits = type(vgg.pre_logits)(512, 8, 7).eval()
    safetensors.torch.save_file(vgg.state_dict(), file)
    backbone, embedding = DilatedVGG16(weights=file), RoIEmbedding(in_features=512 * 49, width=8, vgg_weights=file)
    backbone.init_weights(), embedding.init_weights()
    pooled, image = torch.randn(2, 512, 7, 7), torch.randn(1, 3, 32, 48)
    torch.testing.assert_close(embedding(pooled), vgg.pre_logits(pooled).flatten(1))
    # Dilation computes at every cell what the original computes on every second one.
    expected = vgg.features[24:30](vgg.features[:23](image)[:, :, ::2, ::2])
    torch.testing.assert_close(backbone(image)[0][:, :, ::2, ::2], expected)
    assert [name for name, each in backbone.named_parameters() if each.requires_grad][0] == "features.10.weight"  # noqa: RUF015


def test_the_deformable_extractor_starts_as_roi_align_and_learns_offsets():
    shared = dict(out_channels=4, featmap_strides=[4, 8], finest_scale=16)
    layer = dict(output_size=3, sampling_ratio=2)
    ours = RoIExtractor(roi_layer=dict(layer, type="DeformRoIPool"), **shared)
    stock = MODELS.build(dict(shared, type="mmdet.SingleRoIExtractor", roi_layer=dict(layer, type="RoIAlign")))
    maps, rois = (
        [torch.randn(1, 4, 26, 26), torch.randn(1, 4, 13, 13)],
        torch.nn.functional.pad(random_boxes(20), (1, 0)),
    )
    pooled = ours(maps, rois)
    torch.testing.assert_close(pooled, stock(maps, rois), atol=1e-4, rtol=0)
    pooled.square().sum().backward()
    assert all(each.offset_net[-1].weight.grad.any() for each in ours.roi_layers)


def test_the_deformable_extractor_trains_in_a_stock_faster_rcnn(tmp_path):
    from mmdet.registry import MODELS as STOCK
    from mmdet.testing import demo_mm_inputs
    from mmengine.registry import init_default_scope

    (tmp_path / "stock.py").write_text(
        "_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'\n"
        "model = dict(roi_head=dict(bbox_roi_extractor=dict("
        "type='mmicl.RoIExtractor', roi_layer=dict(type='DeformRoIPool', sampling_ratio=2))))\n"
    )
    init_default_scope("mmdet")
    cfg = Config.fromfile(tmp_path / "stock.py").model
    cfg.train_cfg.rcnn.sampler.num = 16
    model = STOCK.build(cfg)
    batch = model.data_preprocessor(demo_mm_inputs(1, [[3, 96, 96]], num_items=[3]), training=True)
    model.parse_losses(model(**batch, mode="loss"))[0].backward()
    assert model.roi_head.bbox_roi_extractor.roi_layers[0].offset_net[-1].weight.grad.any()
