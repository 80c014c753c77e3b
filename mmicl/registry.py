"""mmicl's registries: children of mmdet's, so that a config can mix the parts of both.

Configs name our parts ``mmicl.Name``, which resolves under any default scope.
"""

from mmdet import registry as mmdet
from mmengine.registry import Registry


def _child(parent: Registry, *locations: str) -> Registry:
    # mmengine searches a parent without importing its modules, so the child imports them too.
    return Registry(parent.name, parent=parent, scope="mmicl", locations=[*parent._locations, *locations])


HOOKS = _child(mmdet.HOOKS, "mmicl.engine")
DATASETS = _child(mmdet.DATASETS, "mmicl.datasets")
TRANSFORMS = _child(
    mmdet.TRANSFORMS, "mmicl.datasets", "mmicl.features", "mmicl.proposals", "mmicl.seeds", "mmicl.retrieval"
)
MODELS = _child(mmdet.MODELS, "mmicl.features", "mmicl.proposals", "mmicl.models", "mmicl.retrieval")
DATA_SAMPLERS = _child(mmdet.DATA_SAMPLERS, "mmicl.datasets")
OPTIM_WRAPPERS = _child(mmdet.OPTIM_WRAPPERS, "mmicl.engine")
METRICS = _child(mmdet.METRICS, "mmicl.evaluation")
TASK_UTILS = _child(mmdet.TASK_UTILS, "mmicl.proposals", "mmicl.seeds", "mmicl.models")

# These two are looked up in mmengine's root registry, which sees its children but not its grandchildren.
RUNNERS = _child(mmdet.RUNNERS.parent, "mmicl.engine")
MODEL_WRAPPERS = _child(mmdet.MODEL_WRAPPERS.parent, "mmicl.engine")

# mmicl adds nothing to these, but mmengine looks for every registry in the default scope.
RUNNER_CONSTRUCTORS = _child(mmdet.RUNNER_CONSTRUCTORS)
LOOPS = _child(mmdet.LOOPS)
WEIGHT_INITIALIZERS = _child(mmdet.WEIGHT_INITIALIZERS)
OPTIMIZERS = _child(mmdet.OPTIMIZERS)
OPTIM_WRAPPER_CONSTRUCTORS = _child(mmdet.OPTIM_WRAPPER_CONSTRUCTORS)
PARAM_SCHEDULERS = _child(mmdet.PARAM_SCHEDULERS)
EVALUATOR = _child(mmdet.EVALUATOR)
VISUALIZERS = _child(mmdet.VISUALIZERS)
VISBACKENDS = _child(mmdet.VISBACKENDS)
LOG_PROCESSORS = _child(mmdet.LOG_PROCESSORS)
