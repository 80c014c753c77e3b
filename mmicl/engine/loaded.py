"""A model from its file, ready for images."""

from pathlib import Path

from mmdet.structures import DetDataSample
from mmengine.dataset import Compose
from torch import Tensor

from mmicl.compute import select_device
from mmicl.datasets import ResizeView
from mmicl.errors import UserError
from mmicl.features import PackTaggedInputs
from mmicl.io.images import Photo, read_photo
from mmicl.process import building_models
from mmicl.registry import MODELS
from mmicl.zoo import find_model

from .checkpoint import check_fit
from .model_file import KINDS, load_model


class LoadedModel:
    """``model`` is a checkpoint's path or a name in the model zoo, and must be of this ``kind``, a key of ``KINDS``."""

    def __init__(self, model: str | Path, kind: str, device: str | None) -> None:
        self.path = find_model(model)
        checkpoint, model_cfg, pipeline = load_model(self.path)
        if not model_cfg.type.endswith(kind):
            raise UserError(f"{model} is not {KINDS[kind]}.")
        self.meta = checkpoint["meta"]
        with building_models():
            self.model = MODELS.build(model_cfg)
            skipped = ("LoadImageFromFile", "LoadAnnotations", "GroupProposals", "LoadCaptionFeatures")
            self._pipeline = Compose([step for step in pipeline if not step["type"].endswith(skipped)])
        check_fit(checkpoint, self.model)
        self.model.load_state_dict(checkpoint["state_dict"])
        self.model.to(device or select_device()).eval()

    @property
    def resize(self) -> ResizeView | None:
        """The resizing, if the pipeline does nothing else to an image."""
        match self._pipeline.transforms:
            case [ResizeView() as resize, PackTaggedInputs()]:
                return resize
        return None

    def _read(self, path: str | Path) -> Photo:
        """A file's photo, in no more detail than the model will see."""
        return read_photo(path, self.resize and self.resize.min_side)

    def _prepare(self, photo: Photo, path: str | Path | None) -> tuple[Tensor, DetDataSample]:
        """The model's input."""
        results = dict(img=photo.pixels, img_path=path and str(path), img_shape=photo.shape, ori_shape=photo.shape)
        if photo.shape != photo.pixels.shape[:2]:
            results["full_shape"] = photo.shape
        packed = self._pipeline(results)
        return self.model.data_preprocessor.normalise(packed["inputs"]), packed["data_samples"]
