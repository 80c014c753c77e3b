"""Hooks of the training loop."""

from typing import Any

import numpy as np
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.runner import Runner, set_random_seed

from mmicl.models import MemoryBank
from mmicl.registry import HOOKS


def bare_model(runner: Runner) -> Any:
    """The model inside any distributed or test-time wrapper."""
    model = runner.model
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model


@HOOKS.register_module()
class ICLMemoryHook(Hook):
    """After each step, writes the instances that it mined into the memory bank (Algorithm 2).

    Every rank writes the instances of all ranks in the same order, so the banks stay identical.
    """

    def before_train(self, runner: Runner) -> None:
        self.banks = [module for module in runner.model.modules() if isinstance(module, MemoryBank)]
        for bank in self.banks:
            bank.staged = []

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        for bank in self.banks:
            staged, bank.staged = bank.staged, []
            for of_rank in all_gather_object(staged):
                for instances in of_rank:
                    bank.update(instances)


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Seeds each epoch afresh, so that a resumed run draws the same numbers as an unbroken one."""

    def before_train_epoch(self, runner: Runner) -> None:
        seed = np.random.SeedSequence([runner.seed, runner.epoch, runner.rank]).generate_state(1)
        set_random_seed(int(seed[0]))
