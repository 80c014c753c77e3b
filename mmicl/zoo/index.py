"""Entries of OpenMMLab's ``metafile.yml``, and how a table or a model card shows them."""

from pathlib import Path

import yaml

from mmicl.errors import UserError
from mmicl.files import write_atomically


def read_metafile(path: Path) -> dict:
    """An empty one if there is no such file."""
    try:
        content = (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}
        return content | dict(Models=[dict(model, Name=model["Name"]) for model in content.get("Models", [])])
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a metafile: {error}") from None


def update_metafile(path: Path, entry: dict) -> None:
    """Add a model's entry. One of the same name keeps its place, and whatever fields the new one does not have."""
    content = read_metafile(path)
    for model in content["Models"]:
        if model["Name"] == entry["Name"]:
            model.update(entry, Metadata=model.get("Metadata", {}) | entry["Metadata"])
            break
    else:
        content["Models"].append(entry)
    write_atomically(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=120))


def results_text(entry: dict) -> str:
    """Such as ``69.6 mAP on test; 84.0 CorLoc on trainval``."""
    return "; ".join(
        ", ".join(f"{value:.1f} {name}" for name, value in result["Metrics"].items()) + f" on {result['Dataset']}"
        for result in entry["Results"]
    )


def training_text(entry: dict) -> str:
    return "{Training Time}, on {Training Resources}".format_map(entry["Metadata"])
