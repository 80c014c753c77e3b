"""A model from its file, ready for images."""

from pathlib import Path

import numpy as np
from mmdet.structures import DetDataSample
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from torch import Tensor

from mmicl.compute import select_device
from mmicl.engine.checkpoint import check_fit
from mmicl.errors import UserError
from mmicl.registry import MODELS

from .model_file import KINDS, find_model, load_model


class LoadedModel:
    """``model`` is a checkpoint's path or a name in the model zoo, and must be of this ``kind``, a key of ``KINDS``."""

    def __init__(self, model: str | Path, kind: str, device: str | None) -> None:
        self.path = find_model(model)
        checkpoint, model_cfg, pipeline = load_model(self.path)
        if not model_cfg.type.endswith(kind):
            raise UserError(f"{model} is not {KINDS[kind]}.")
        self.meta = checkpoint["meta"]
        with DefaultScope.overwrite_default_scope("mmicl"):
            self.model = MODELS.build(model_cfg)
            skipped = ("LoadImageFromFile", "LoadAnnotations")
            self._pipeline = Compose([step for step in pipeline if not step["type"].endswith(skipped)])
        check_fit(checkpoint, self.model)
        self.model.load_state_dict(checkpoint["state_dict"])
        self.model.to(device or select_device()).eval()

    def _prepare(self, pixels: np.ndarray, path: str | Path | None) -> tuple[Tensor, DetDataSample]:
        """The model's input for a BGR image."""
        shape = pixels.shape[:2]
        packed = self._pipeline(dict(img=pixels, img_path=path and str(path), img_shape=shape, ori_shape=shape))
        return self.model.data_preprocessor.normalise(packed["inputs"]), packed["data_samples"]
