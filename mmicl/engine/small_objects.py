"""Notice, before training, the classes whose objects are too small for the extent cue's classifier."""

import torch
import torch.nn.functional as F
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmicl.compute import fast_dtype
from mmicl.models.losses import multi_hot
from mmicl.models.prototypes import small_object_prototypes
from mmicl.registry import HOOKS

from .feature_cache import leaves
from .hooks import bare_model

MAX_PATCHES = 300_000  # about 300 photos, 230 MB


@HOOKS.register_module()
class SmallObjectHook(Hook):
    """Gives the extent cue the prototypes of :func:`small_object_prototypes`, from a sample of the training photos."""

    priority = "LOW"  # after the feature cache is filled

    def before_train(self, runner: Runner) -> None:
        if runner.iter:  # the checkpoint has them
            return
        model, dataset = bare_model(runner), next(leaves(runner.train_dataloader.dataset))
        cue, photos, present, most = model.extent_cue, [], [], 0
        for index in torch.randperm(len(dataset)).tolist():
            packed = dataset[index]
            (image,), (sample,) = model.data_preprocessor({key: [value] for key, value in packed.items()}).values()
            photos.append(model.maps(image, sample)[0][0].flatten(1).T.cpu().clone())
            present.append(multi_hot(sample.tags, model.num_classes).bool())
            most = max(most, len(photos[-1]))
            if most * len(photos) > MAX_PATCHES:
                break
        centre = torch.stack([each.float().mean(0) for each in photos]).mean(0)
        tokens = torch.empty(len(photos), most, len(centre), dtype=fast_dtype("cpu"))
        for row, each in zip(tokens, photos):  # a photo with fewer patches repeats some
            row.copy_(F.normalize(each[torch.arange(most) % len(each)] - centre))
        cue.prototypes.copy_(small_object_prototypes(tokens, torch.stack(present), cue.top_share))
        broadcast(cue.prototypes)
        if labels := cue.prototypes.any(1).nonzero()[:, 0].tolist():
            runner.logger.info(f"The objects of the classes {labels} are small, and are found by a prototype")
