"""From a training run to files that can be shared: stripped weights, a log, a model card and a metafile entry."""

import json
import re
import shlex
import textwrap
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from mmengine import Config

from mmicl.errors import UserError
from mmicl.files import file_digest, write_atomically
from mmicl.zoo import HASH_DIGITS
from mmicl.zoo.index import read_metafile, results_text, training_text, update_metafile

from .model_file import load_model, pipeline_of, save_model

# Their names in a log, and in a metafile.
METRICS = {
    "pascal_voc/mAP": "mAP",
    "corloc/mean": "CorLoc",
    "coco/bbox_mAP": "COCO-style AP",
    "retrieval/t2i_R@1": "text-to-image R@1",
    "retrieval/i2t_R@1": "image-to-text R@1",
}
STAMP = re.compile(r"^\d{4}/\d\d/\d\d \d\d:\d\d:\d\d", re.MULTILINE)
PROGRESS = re.compile(r"^.* - INFO - Epoch\((?:train|val|test)\).*\n", re.MULTILINE)  # no path is in these lines


def _split_name(dataset: dict) -> str:
    while "dataset" in dataset:
        dataset = dataset["dataset"]
    return Path(dataset.get("split_file") or dataset.get("ann_file") or "unnamed").stem


def logged_results(log: str, cfg: Config) -> list[dict]:
    """The last scores of testing and of validation, in per cent, as a metafile lists them."""
    results = []
    for phase in ("test", "val"):
        lines = (dict(re.findall(r"(\S+): (\d+\.\d+)", line)) for line in re.findall(rf"Epoch\({phase}\).*", log)[::-1])
        if scores := next((line for line in lines if line.keys() & METRICS), None):
            results.append(
                dict(
                    Task="Image-Text Retrieval" if cfg.model.type.endswith("BriVL") else "Object Detection",
                    Dataset=_split_name(cfg[f"{phase}_dataloader"].dataset),
                    Metrics={
                        name: round(100 * float(scores[key]), 1) for key, name in METRICS.items() if key in scores
                    },
                )
            )
    return results


def _training_time(logs: Sequence[str]) -> str:
    training, seconds = [log for log in logs if "Epoch(train)" in log], 0.0
    if not training:
        raise UserError("None of the logs is of a training run. Give the .log files that are in the work directory.")
    for stamps in map(STAMP.findall, training):
        first, last = (datetime.strptime(stamps[i], "%Y/%m/%d %H:%M:%S") for i in (0, -1))
        seconds += (last - first).total_seconds()
    cached = not any("Caching features" in log for log in training)
    return f"{seconds / 60:.1f} minutes" + " without caching features" * cached


def _card(entry: dict, classes: Sequence[str]) -> str:
    weights = Path(entry["Weights"]).name
    use = ["detect", weights, "photos/"] if classes else ["search", weights, "photos/", "a description"]
    sections = {
        "Use": shlex.join(["mmicl", *use]),
        "Classes": "\n".join(classes),
        "Results": results_text(entry) or "Not measured",
        "Training": f"{entry['Metadata']['Command']}\n{training_text(entry)}",
    }
    # Indented, so that Markdown takes none of the user's text for markup.
    body = "".join(f"\n## {name}\n\n{textwrap.indent(text, '    ')}\n" for name, text in sections.items() if text)
    learnt = "A detector that learnt from image tags, with no boxes" if classes else "A model that finds photos by text"
    return f"# Model card\n\n{learnt}. It may do much worse on photos unlike its training set's.\n{body}"


def publish(
    config: Path, checkpoint: Path, *, logs: Sequence[Path], hardware: str, out_dir: Path, metafile: Path, half: bool
) -> Path:
    """See ``tools/publish_model.py --help``. Returns the weights' path."""
    cfg, (stored, model_cfg, pipeline) = Config.fromfile(config), load_model(checkpoint)
    if json.dumps([cfg.model, pipeline_of(cfg)], sort_keys=True) != json.dumps([model_cfg, pipeline], sort_keys=True):
        raise UserError(f"{config} is not the config of {checkpoint}. Use the copy that is in the work directory.")
    texts = [log.read_text(encoding="utf-8", errors="replace") for log in logs]
    if unstamped := [log for log, text in zip(logs, texts) if not STAMP.search(text)]:
        raise UserError(f"{unstamped[0]} is not a log of mmengine. Give the .log files that are in the work directory.")
    time, log = _training_time(texts), "".join(PROGRESS.findall("".join(texts)))
    read_metafile(metafile)  # stops before anything is written

    weights, classes = stored["state_dict"], stored["meta"].get("dataset_meta", {}).get("classes", [])
    if half:  # not the running moments, whose difference would lose its precision
        weights = {name: value.half() if name.endswith("weight") else value for name, value in weights.items()}
    with TemporaryDirectory() as folder:
        save_model(unnamed := Path(folder, "model.pth"), weights, cfg, classes, stored["meta"].get("thresholds"))
        path = out_dir / f"{config.stem}-{file_digest(unnamed)[:HASH_DIGITS]}.pth"
        write_atomically(path, unnamed.read_bytes())
    entry = {
        "Name": config.stem,
        "Config": config.as_posix(),
        "Metadata": {
            "Training Time": time,
            "Training Resources": hardware,
            "Command": shlex.join(["mim", "train", "mmdet", config.as_posix(), "--gpus", "0"]),
            "Log": path.with_suffix(".log").as_posix(),
        },
        "Results": logged_results(log, cfg),
        "Weights": path.as_posix(),
    }
    write_atomically(path.with_suffix(".log"), log)
    write_atomically(path.with_suffix(".md"), _card(entry, classes))
    update_metafile(metafile, entry)
    return path
