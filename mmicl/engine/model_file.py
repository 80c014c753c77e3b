"""Self-contained model files: weights, class names and config, read without running any of it as code."""

import ast
import importlib
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import Config, ConfigDict

from mmicl.errors import UserError
from mmicl.files import write_atomically
from mmicl.models.heads.roi_extractor import LAYERS
from mmicl.models.migration import RETIRED_PARTS
from mmicl.registry import MODELS, TASK_UTILS, TRANSFORMS
from mmicl.tensor_cache import tensors_digest

from .checkpoint import FORMAT_VERSION, check_intact, reading_checkpoint

KINDS = dict(TagDetector="a detector", BriVL="a retrieval model, such as brivl_dinov2-s_flickr8k")


def pipeline_of(cfg: Mapping) -> list[dict]:
    """A config's test pipeline."""
    dataset = cfg["test_dataloader"]["dataset"]
    while "pipeline" not in dataset:
        dataset = dataset["dataset"]
    return dataset["pipeline"]


def save_model(
    path: Path, state_dict: dict, cfg: Config, classes: Sequence[str], thresholds: Sequence[float] | None = None
) -> None:
    """Write what detection needs, for mmicl and for mmdet's inferencer: no optimiser state and no data paths.

    ``thresholds`` has the lowest score that is shown of each class.
    """
    dataset = dict(type="mmicl.TaggedImageDataset", pipeline=pipeline_of(cfg))
    kept = {key: cfg[key] for key in ("default_scope", "model")} | dict(
        test_dataloader=dict(dataset=dataset), visualizer=dict(type="mmdet.DetLocalVisualizer", name="visualizer")
    )
    meta = dict(mmicl_format=FORMAT_VERSION, cfg=Config(kept).pretty_text, dataset_meta=dict(classes=list(classes)))
    meta["weights_sha256"] = tensors_digest(state_dict)
    if thresholds:
        meta["thresholds"] = list(map(float, thresholds))
    content = io.BytesIO()
    torch.save(dict(meta=meta, state_dict={name: value.cpu() for name, value in state_dict.items()}), content)
    write_atomically(path, content.getvalue())


def _literal(node: ast.expr) -> Any:
    """``ast.literal_eval``, and ``dict(key=value)`` too, which is how mmengine prints a config."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "dict":
        content = {key: value for argument in node.args for key, value in _literal(argument).items()}
        return content | {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.Dict):
        return {_literal(key): _literal(value) for key, value in zip(node.keys, node.values) if key}
    if isinstance(node, ast.List | ast.Tuple):
        return (list if isinstance(node, ast.List) else tuple)(map(_literal, node.elts))
    return ast.literal_eval(node)


def _is_registered(name: Any) -> bool:
    match = re.fullmatch(r"(?:mmicl\.|mmdet\.)?(\w+)", name) if isinstance(name, str) else None
    for registry in (MODELS, TASK_UTILS, TRANSFORMS):
        registry.import_from_location()
        if match and any(match[1] in each.module_dict for each in (registry, registry.parent, registry.root)):
            return True
    return name in (*LAYERS, "Pretrained")


def _check_types(value: Any) -> None:
    """mmengine imports and calls any dotted name that it finds under ``type``, ``os.system`` included."""
    if isinstance(value, dict):
        if "type" in value and not _is_registered(value["type"]):
            raise ValueError(f"{value['type']!r} is not a registered part; name its module in MMICL_IMPORTS")
        if value.get("_scope_", "mmicl") not in ("mmicl", "mmdet"):
            raise ValueError(f"it asks for the package {value['_scope_']!r}")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _check_types(item)


def _import_own_parts() -> None:
    """The user names the modules, and never the file."""
    for name in os.environ.get("MMICL_IMPORTS", "").replace(",", " ").split():
        try:
            importlib.import_module(name)
        except (ImportError, TypeError) as error:
            raise UserError(f"Cannot import {name}, of MMICL_IMPORTS: {error}. Is it on PYTHONPATH?") from None


def load_model(path: Path) -> tuple[dict, ConfigDict, list[dict]]:
    """A checkpoint, its model's config and its test pipeline."""
    with reading_checkpoint(path):
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    check_intact(checkpoint)
    _import_own_parts()
    try:
        statements = [each for each in ast.parse(checkpoint["meta"]["cfg"]).body if isinstance(each, ast.Assign)]
        nodes = {ast.unparse(each.targets[0]): each.value for each in statements}
        cfg = {name: _literal(nodes[name]) for name in ("model", "test_dataloader")}
        model, pipeline = {key: cfg["model"][key] for key in cfg["model"] if key not in RETIRED_PARTS}, pipeline_of(cfg)
        detector = model["type"].endswith("TagDetector") and checkpoint["meta"]["dataset_meta"]["classes"]
        if not detector and not model["type"].endswith("BriVL"):
            raise ValueError("it is not one of mmicl's models")
        _check_types([model, pipeline])
    except (LookupError, TypeError, ValueError, SyntaxError, AttributeError) as error:
        reason = error if isinstance(error, ValueError) else "it does not hold an mmicl config"
        raise UserError(f"Cannot use the checkpoint {path}: {reason}.") from None
    return checkpoint, ConfigDict(model), pipeline
