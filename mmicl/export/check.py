"""Whether an exported model finds what the original finds."""

from pathlib import Path

import matplotlib
import numpy as np
import onnxruntime
import torch
from mmengine.structures import InstanceData

from mmicl.io.images import read_photo
from mmicl.ops.boxes import pairwise_iou

PHOTO = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
MAX_SHORT_SIDE = 700  # of the view: two rows of tiles show all that more would
COMPARED = 10


def pictures(long_side: int) -> list[np.ndarray]:
    """In BGR: a photo for a model that sees it so large, and a sliver of it that has few proposals."""
    photo = read_photo(PHOTO).pixels
    half = max(1, len(photo) * MAX_SHORT_SIDE // long_side // 2)
    middle = photo.shape[1] // 2
    return [photo[:, max(0, middle - half) : middle + half], photo[200:230]]


def open_session(model: bytes | Path) -> onnxruntime.InferenceSession:
    """On as many threads as torch has."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def run_session(session: onnxruntime.InferenceSession, pixels: np.ndarray) -> InstanceData:
    """The detections in BGR pixels."""
    boxes, scores, labels = map(torch.from_numpy, session.run(None, {"image": pixels[:, :, ::-1].copy()}))
    return InstanceData(bboxes=boxes, scores=scores, labels=labels)


def agree(expected: InstanceData, found: InstanceData, *, roughly: bool) -> bool:
    """Whether most of the best detections are there. Rounding decides between near ties, so a few may differ."""
    best, (min_iou, slack) = expected[:COMPARED], (0.5, 0.15) if roughly else (0.8, 0.03)
    same = (pairwise_iou(best.bboxes, found.bboxes) > min_iou) & (best.labels[:, None] == found.labels)
    same &= (best.scores[:, None] - found.scores).abs() < slack
    return 2 * int(same.any(1).sum()) >= len(best)
