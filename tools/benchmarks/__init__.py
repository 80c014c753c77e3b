"""The rows of tools/benchmark.py."""

from . import default_recipe, exported, ops, paper_recipe, scale, whole_runs

ROWS = dict(
    start=default_recipe.start,
    detect=default_recipe.detect,
    cache=default_recipe.cache,
    onnx=exported.onnx,
    grouping=default_recipe.grouping,
    step=paper_recipe.step,
    views=paper_recipe.views,
    nms=ops.nms,
    pooling=ops.pooling,
)
# These run only if they are named, since each takes from ten minutes to over an hour.
LONG_ROWS = {"scale-fit": scale.fit_and_detect, "scale-search": scale.search}
LONG_ROWS |= dict(training=whole_runs.training, refit=whole_runs.refit, busy=whole_runs.busy, voc07=whole_runs.voc07)
