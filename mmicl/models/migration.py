"""From format 1 to today's. The detector migrates as it is built and loaded, so that mmdet's own loaders do so too.

In format 1 the extent cue and the pasting were parts of the detector. Detection never used them.
"""

from collections.abc import Mapping

from torch import Tensor

RETIRED_PARTS = ("extent_cue", "paste")
# Where the cue's weights and biases stood among the parameters: after the neck's two.
CUE_PARAMETERS = range(2, 6)


def current_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: values for name, values in weights.items() if name.partition(".")[0] not in RETIRED_PARTS}


def drop_retired_optimizer_state(checkpoint: dict) -> None:
    """So that an unfinished run of format 1 can be resumed."""
    if "optimizer" in checkpoint and "extent_cue.classify.weight" in checkpoint["state_dict"]:
        optimizer = checkpoint["optimizer"]
        for group in optimizer["param_groups"]:
            group["params"] = [number for number in group["params"] if number not in CUE_PARAMETERS]
        optimizer["state"] = {key: each for key, each in optimizer["state"].items() if key not in CUE_PARAMETERS}
