"""Test-time augmentation as this field does it."""

from collections.abc import Sequence

import torch
from mmdet.structures import DetDataSample
from mmengine.model import BaseTTAModel

from mmicl.features import View
from mmicl.registry import MODELS

from .structures import Predictions


@MODELS.register_module()
class ProposalAveragingTTA(BaseTTAModel):
    """Averages each proposal's scores and boxes over the views, and then runs NMS once.

    mmdet's ``DetTTAModel`` merges finished detections instead. A detector that makes its own proposals makes them
    on the first view.
    """

    def test_step(self, data: dict) -> list[DetDataSample]:
        views = [self.module.data_preprocessor(dict(zip(data, view))) for view in zip(*data.values())]
        images = zip(*(zip(view["inputs"], view["data_samples"]) for view in views))
        return self.merge_preds(list(images))

    def merge_preds(self, images: Sequence[Sequence[tuple]]) -> list[DetDataSample]:
        """Detections from each image's views, which are pairs of an input and its data sample."""
        results = []
        for views in images:
            first = views[0][1]
            predictions = []
            for image, sample in views:
                if "proposals" not in sample and sample is not first:
                    sample.proposals = first.proposals.clone()
                    sample.proposals.bboxes = View.of(sample).to_view(View.of(first).to_photo(first.proposals.bboxes))
                predictions.append(self.module.predict_proposals(image, sample))
            first.pred_instances = self.module.postprocess(
                Predictions(*(torch.stack(x).mean(0) for x in zip(*predictions)))
            )
            results.append(first)
        return results
