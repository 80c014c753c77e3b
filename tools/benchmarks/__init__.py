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
)
# These run only if they are named, since they take an hour.
LONG_ROWS = {"scale-fit": scale.fit_and_detect, "scale-search": scale.search}
