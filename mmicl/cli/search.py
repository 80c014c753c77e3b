"""``mmicl search``."""

import json
from pathlib import Path

import torch

from mmicl.apis import Retriever
from mmicl.cache import make_room
from mmicl.errors import UserError
from mmicl.files import write_atomically
from mmicl.io.outputs import check_suffix
from mmicl.io.text import read_text, tidy

from .batch import Batch

MAX_MEGABYTES = 10  # of queries


def search_photos(
    model: str, folder: Path, *, query: str | None, queries: Path | None, out: Path | None, top: int, overwrite: bool
) -> None:
    """See ``mmicl search --help``."""
    if (query is None) == (queries is None):
        raise UserError("Give either a query in quotes, or --queries FILE.")
    if out:
        check_suffix(out, ".json")
    lines = read_text(queries, MAX_MEGABYTES).splitlines() if queries else [query or ""]
    texts = list(dict.fromkeys(line.strip() for line in lines if tidy(line)))
    if not texts:
        raise UserError(f"{queries} has no queries. Write one on each line." if queries else "The query is empty.")

    batch = Batch([folder])
    batch.claim([out] if out else [], queries, overwrite=overwrite)
    retriever = Retriever(model)
    make_room(0)
    # One table, filled as they come: thousands of small tensors that last would fragment the heap by gigabytes.
    names: list[str] = []
    photos = torch.empty(len(batch.names), retriever.model.towers[0].out_features)
    for name, vector in batch.run(lambda path: (batch.names[path], retriever.embed_photo(path)), "Embedding"):
        photos[len(names)] = vector
        names.append(name)
    if names:
        hits = {}
        for text, vector in zip(texts, retriever.embed_texts(list(map(tidy, texts)))):
            scores, rows = (photos[: len(names)] @ vector).topk(min(top, len(names)))
            hits[text] = [dict(image=names[i], score=round(x, 4)) for i, x in zip(rows.tolist(), scores.tolist())]
        if out:
            write_atomically(out, json.dumps(hits, ensure_ascii=False, indent=1))
        else:
            for text, found in hits.items():
                for hit in found:
                    print(*[text] * bool(queries), f"{hit['score']:.3f}", batch.root / hit["image"], sep="\t")
    batch.raise_problems()
