"""The paper's VGG16 recipe, beside the same layers in plain float32 torchvision."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from mmdet.structures import DetDataSample
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmicl.compute import fast_autocast, fast_dtype, select_device
from mmicl.io.images import read_photo
from mmicl.models import MemoryBank
from mmicl.models.structures import Predictions
from mmicl.process import tune_process
from mmicl.registry import MODELS

from .inputs import Inputs, config, random_boxes
from .measure import Bench

MODEL = "icl_vgg16_voc07"
ROIS = 2000
SIDES = (480, 576, 688, 864, 1200)


class PlainVGG(nn.Module):
    """At stride 8, with conv5 dilated and conv1 and conv2 frozen, as in the recipe."""

    def __init__(self) -> None:
        super().__init__()
        vgg = torchvision.models.vgg16()
        self.convolutions, self.connected = vgg.features[:30], vgg.classifier[:6]
        self.convolutions[:10].requires_grad_(False)
        self.convolutions[23] = nn.Identity()
        for layer in self.convolutions[24::2]:
            layer.dilation = layer.padding = (2, 2)

    def forward(self, image: Tensor, boxes: Tensor) -> Tensor:
        device = next(self.parameters()).device
        features = self.convolutions(image[None].to(device) / 255)
        return self.connected(torchvision.ops.roi_pool(features, [boxes.to(device)], 7, 1 / 8).flatten(1))


def _view(inputs: Inputs, side: int, flip: bool = False) -> tuple[Tensor, DetDataSample]:
    """The first photo, at 4:3, with the same boxes at every scale."""
    shape = side, side * 4 // 3
    photo = read_photo(min(inputs.photos["500 px"].iterdir()))
    image = F.interpolate(torch.from_numpy(photo.pixels).permute(2, 0, 1)[None], shape)[0]
    meta = dict(img_shape=shape, ori_shape=(375, 500), scale_factor=(side / 375,) * 2, flip=flip)
    torch.manual_seed(0)
    proposals = InstanceData(bboxes=random_boxes(ROIS, *shape[::-1]))
    sample = DetDataSample(metainfo=meta | dict(flip_direction="horizontal"), proposals=proposals)
    sample.tags = torch.tensor([11, 14])
    return image, sample


def _ours(cfg: dict) -> Any:
    tune_process()  # as the runner does
    init_default_scope("mmicl")
    model = MODELS.build(cfg)
    model.init_weights()
    return model.to(select_device())


def _filled(memory: MemoryBank) -> Any:
    """As it is after the first few hundred steps."""
    memory.slots.uniform_()
    memory.filled.fill_(memory.slots.shape[1])
    return memory


def _step(inputs: Inputs, side: int) -> Callable:
    """Forward, backward, the optimiser's update and the memory's."""
    cfg = config(MODEL)
    model, (image, sample) = _ours(cfg.model).train(), _view(inputs, side)
    optimiser, memory = build_optim_wrapper(model, cfg.optim_wrapper), _filled(model.roi_head.refinement.memory)

    def work() -> None:
        memory.staged = []
        model.train_step(dict(inputs=[image], data_samples=[sample]), optimiser)
        memory.update(*memory.staged)

    return work


def _plain_step(inputs: Inputs, side: int) -> Callable:
    model, (image, sample) = PlainVGG().to(select_device()), _view(inputs, side)
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, weight_decay=5e-4)

    def work() -> None:
        model(image, sample.proposals.bboxes).mean().backward()
        optimiser.step()
        optimiser.zero_grad()

    return work


def _icl(inputs: Inputs) -> Callable:
    """All that ICL adds above fc7, forward and backward, the refinement heads' own layers included."""
    model, (_, sample) = _ours(config(MODEL).model).train(), _view(inputs, 688)
    device, refinement = model.data_preprocessor.device, model.roi_head.refinement
    memory, boxes, tags = _filled(refinement.memory), sample.proposals.bboxes.to(device), sample.tags.to(device)
    for head in refinement.heads:
        head.classify.bias.data[-1] = 5  # most proposals are confident background, as in a trained model
    features = torch.rand(ROIS, 4096, device=device, dtype=fast_dtype(device.type), requires_grad=True)
    teacher = Predictions(boxes[:, None].expand(-1, len(tags), -1), torch.rand(ROIS, len(tags), device=device))

    def work() -> None:
        memory.staged = []
        with fast_autocast(device):
            losses = refinement.loss(features, boxes, tags, teacher, None)
        model.parse_losses(losses)[0].backward()
        memory.update(*memory.staged)

    return work


def step(bench: Bench, inputs: Inputs) -> None:
    for side in (688, 1200):
        ours, baseline = (bench.time(each, inputs, side) for each in (_step, _plain_step))
        bench.row("A VGG16 step", f"{side:,} px, {ROIS:,} RoIs", ours, baseline)
    icl, whole = bench.time(_icl, inputs), bench.time(_step, inputs, 688)
    rest = whole._replace(seconds=whole.seconds - icl.seconds)
    bench.row("ICL's parts, against the rest of the step", "688 px", icl, rest, memory=False)


def _ten_views(inputs: Inputs, ours: bool) -> Callable:
    cfg, ten = config(MODEL), [_view(inputs, side, flip) for side in SIDES for flip in (False, True)]
    if not ours:
        plain = PlainVGG().to(select_device()).eval()
        return torch.no_grad()(lambda: [plain(image, sample.proposals.bboxes).mean() for image, sample in ten])
    model = _ours(dict(cfg.tta_model, module=cfg.model)).eval()
    data = dict(inputs=[[image] for image, _ in ten], data_samples=[[sample] for _, sample in ten])
    return torch.no_grad()(lambda: model.test_step(data))


def views(bench: Bench, inputs: Inputs) -> None:
    timings = (bench.time(_ten_views, inputs, ours, once=True) for ours in (True, False))
    bench.row("Ten-view testing, a photo", f"480 to 1,200 px, {ROIS:,} RoIs", *timings)
