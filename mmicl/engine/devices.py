"""Training on any number and kind of devices.

Two classes here have the names of mmengine's CUDA-only ones, and take their place in the ``mmicl`` scope.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine import model as mmengine_model
from mmengine import optim
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from mmicl.compute import fast_autocast
from mmicl.registry import HOOKS, MODEL_WRAPPERS, OPTIM_WRAPPERS


@MODEL_WRAPPERS.register_module()
class MMDistributedDataParallel(mmengine_model.MMDistributedDataParallel):
    """The Runner always passes ``device_ids``, which torch refuses for a model on the CPU."""

    def __init__(self, module: nn.Module, device_ids: list[int] | None = None, **kwargs: Any) -> None:
        super().__init__(module, device_ids=None if get_device() == "cpu" else device_ids, **kwargs)


class _CPUAmpOptimWrapper(optim.OptimWrapper):
    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), fast_autocast(torch.device("cpu")):
            yield


@OPTIM_WRAPPERS.register_module()
class AmpOptimWrapper(optim.AmpOptimWrapper):
    """What ``--amp`` selects. On the CPU it uses bfloat16 where the hardware has it, which needs no loss scale."""

    def __new__(cls, *, loss_scale: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
        return _CPUAmpOptimWrapper(**kwargs) if get_device() == "cpu" else super().__new__(cls)


@HOOKS.register_module()
class TotalBatchHook(Hook):
    """Accumulates gradients until ``batch_size`` images have been seen, over all devices together.

    Where the devices cannot make exactly that many (3 or 8 devices for 4 images), it takes the nearest batch and
    scales the learning rate in proportion.
    """

    def __init__(self, *, batch_size: int) -> None:
        self.batch_size = batch_size

    def before_train(self, runner: Runner) -> None:
        at_once = runner.train_dataloader.batch_size * runner.world_size
        steps = max(1, round(self.batch_size / at_once))
        wrapper = runner.optim_wrapper
        wrapper._accumulative_counts = steps
        wrapper.initialize_count_status(runner.model, runner.iter, runner.max_iters)
        factor = steps * at_once / self.batch_size
        runner.logger.info(f"Each update sees {steps * at_once} images; the learning rate is scaled by {factor:g}")
        if runner.iter == 0:  # a checkpoint holds the scaled rate
            for group in wrapper.param_groups:
                group.update({key: group[key] * factor for key in ("lr", "initial_lr") if key in group})
