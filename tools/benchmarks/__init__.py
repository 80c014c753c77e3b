"""The rows of tools/benchmark.py."""

from . import default_recipe, ops, paper_recipe, scale

ROWS = dict(
    start=default_recipe.start,
    detect=default_recipe.detect,
    cache=default_recipe.cache,
    epoch=default_recipe.epoch,
    grouping=default_recipe.grouping,
    step=paper_recipe.step,
    views=paper_recipe.views,
    nms=ops.nms,
    pooling=ops.pooling,
    scale=scale.scale,
)
