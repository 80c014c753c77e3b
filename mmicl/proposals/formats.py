"""Parsers of MATLAB and pickle proposal files. Neither runs code from the file."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from mmicl.errors import UserError

BOX_KEYS = ("boxes", "bboxes")
SCORE_KEYS = ("scores", "bboxes_scores", "boxScores", "objectness_logits")
ID_KEYS = ("images", "ids", "indexes")


@dataclass
class ParsedProposals:
    """A file's content, in its own coordinates: one (R, 5) array of boxes and scores for each image."""

    rows: list[np.ndarray]
    ids: list[str] | None
    convention: str


class _InertRecord:
    """Stands in for mmengine's ``InstanceData``, which mmdet's ``DumpProposals`` pickles."""


class _DataUnpickler(pickle.Unpickler):
    """Builds containers and numpy arrays, and nothing else."""

    ALLOWED = frozenset(
        [("numpy", "ndarray"), ("numpy", "dtype"), ("_codecs", "encode"), ("collections", "OrderedDict")]
        + [(module, name) for module in ("builtins", "__builtin__") for name in ("set", "bytes")]
        + [(f"numpy.{core}.multiarray", name) for core in ("core", "_core") for name in ("_reconstruct", "scalar")]
        + [(f"numpy.{core}.numeric", "_frombuffer") for core in ("core", "_core")]
    )

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("detectron2.structures.boxes", "BoxMode"):
            return int
        if (module, name) == ("mmengine.structures.instance_data", "InstanceData"):
            return _InertRecord
        if (module, name) not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and loading that could run code")
        return super().find_class(module, name)


def _read_hdf5(file: h5py.File, node: h5py.Dataset) -> Any:
    """A MATLAB v7.3 variable, as ``scipy.io.loadmat`` gives those of older files."""
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if h5py.check_ref_dtype(node.dtype):
        return [_read_hdf5(file, file[reference]) for reference in node[()].ravel()]
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array(["".join(map(chr, node[()].ravel()))])
    return node[()].T


def _read_mat(path: Path) -> dict[str, Any]:
    keys = BOX_KEYS + SCORE_KEYS + ID_KEYS
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return {key: _read_hdf5(file, file[key]) for key in keys if key in file}
    variables = {key: value for key, value in scipy.io.loadmat(path, variable_names=keys).items() if key in keys}
    return {key: list(value.ravel()) if value.dtype == object else value for key, value in variables.items()}


def _first(content: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((content[key] for key in keys if key in content), None)


def _rows(boxes: Any, scores: Any) -> np.ndarray:
    """Boxes without scores all get 0, and so keep the file's order."""
    boxes = np.asarray(boxes, np.float32)
    if not boxes.size:
        return np.empty((0, 5), np.float32)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes have shape {boxes.shape}, not (n, 4)")
    rows = np.column_stack([boxes, np.zeros(len(boxes)) if scores is None else np.ravel(scores)])
    if not np.isfinite(rows).all():
        raise ValueError("a box or a score is not a finite number")
    return rows.astype(np.float32)


def _parse_columns(content: Mapping[str, Any], convention: str, *, single: bool) -> ParsedProposals:
    boxes, scores, ids = (_first(content, keys) for keys in (BOX_KEYS, SCORE_KEYS, ID_KEYS))
    if boxes is None:
        raise ValueError(f"it has no variable named {' or '.join(BOX_KEYS)}")
    if single:
        return ParsedProposals([_rows(boxes, scores)], None, convention)
    rows = [_rows(*pair) for pair in zip(boxes, [None] * len(boxes) if scores is None else scores, strict=True)]
    if ids is not None:
        items = [np.asarray(image_id).item() for image_id in (np.ravel(ids) if isinstance(ids, np.ndarray) else ids)]
        ids = [str(int(item)) if isinstance(item, float) else str(item).strip() for item in items]
        if len(ids) != len(rows):
            raise ValueError(f"it has {len(ids)} ids for {len(rows)} sets of boxes")
    return ParsedProposals(rows, ids, convention)


def _parse_pickle(path: Path) -> ParsedProposals:
    with path.open("rb") as file:
        content = _DataUnpickler(file, encoding="latin1").load()
    if not isinstance(content, dict):
        raise ValueError(f"it holds a {type(content).__name__}, not a dict")
    if "boxes" not in content:  # mmdet: a record for each image path
        records = [vars(record) if isinstance(record, _InertRecord) else record for record in content.values()]
        rows = [_rows(record["bboxes"], record.get("scores")) for record in records]
        return ParsedProposals(rows, list(map(str, content)), "xyxy")
    if "objectness_logits" in content or "bbox_mode" in content:  # detectron2
        return _parse_columns(content, {0: "xyxy", 1: "xywh"}[content.get("bbox_mode", 0)], single=False)
    return _parse_columns(content, "xyxy0", single=False)  # Detectron, wetectron


def parse_proposals(path: Path) -> ParsedProposals:
    """Read a ``.mat`` file of one image or of a whole split, or a pickle."""
    try:
        if path.suffix.lower() != ".mat":
            return _parse_pickle(path)
        content = _read_mat(path)
        return _parse_columns(content, "yxyx1", single=not isinstance(_first(content, BOX_KEYS), list))
    except Exception as error:  # the parsers raise nearly every kind for a damaged file
        raise UserError(
            f"Cannot read proposals from {path}: {error}. See docs/proposals.md for the formats."
        ) from error
