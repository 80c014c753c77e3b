"""``mmicl propose``."""

import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from mmicl.compute import select_device
from mmicl.engine.recipe import shipped_config
from mmicl.errors import UserError
from mmicl.io.images import read_photo
from mmicl.io.outputs import check_suffix
from mmicl.io.results import PhotoBoxes, proposal_key, write_coco, write_proposal_file
from mmicl.process import building_models
from mmicl.registry import MODELS

from .batch import Batch


def propose_photos(inputs: Sequence[Path], *, out: Path, max_proposals: int, overwrite: bool) -> None:
    """See ``mmicl propose --help``."""
    check_suffix(out, ".json", ".pkl")
    batch, cfg, pickled = Batch(inputs), shipped_config("_base_/proposer.py").proposer, out.suffix.lower() == ".pkl"
    batch.claim([out], overwrite=overwrite)
    if pickled and len(set(map(proposal_key, batch.names))) < len(batch.names):
        raise UserError("Two photos have the same name and folder name, which a .pkl cannot tell apart. Use .json.")
    cfg.grouping.max_proposals = max_proposals
    with building_models():
        proposer = MODELS.build(cfg).to(select_device())

    def work(path: Path) -> PhotoBoxes:
        photo = read_photo(path, proposer.resize.min_side)
        found = proposer(photo)
        found.labels = torch.zeros(len(found), dtype=torch.uint8)
        return PhotoBoxes.of(path, batch.names[path], photo.shape, found)

    if photos := list(batch.run(work, "Proposing")):
        if pickled:
            write_proposal_file(out, photos)
        else:
            write_coco(out, photos, ["object"])
        print(f"Proposals for {len(photos)} photos, written to {out}", file=sys.stderr)
    batch.raise_problems()
