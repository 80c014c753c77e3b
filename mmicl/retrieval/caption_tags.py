"""Tags from captions, which leave things out and call them by other names."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from mmdet.evaluation import get_classes
from torch import Tensor

from mmicl.compute import parallel_map, progress
from mmicl.errors import UserError
from mmicl.io.tags import PhotoFolder, TaggedPhotos
from mmicl.io.tags.captions import CaptionedPhotos
from mmicl.io.tags.meaning import MAX_CLASSES
from mmicl.io.tags.words import plain_text, spellings
from mmicl.io.text import fold, tidy, words

from .retriever import Retriever

MATCHER = "brivl_dinov2-s_flickr8k"
RELATED = 0.65  # a word's cosine with a class's name, from which on it hints at the class: "puppy", but also "pet"
MAX_WORDS = 20_000
SAMPLED_CAPTIONS = 256
# Shares of the photos whose captions name a class. A photo that looks more like the class than the first share of
# them is not taken for a negative; above the second, a related word is believed.
DOUBTED, BELIEVED = 0.1, 0.25
MAX_DOUBTED = 0.3  # of the other photos, so that a class that BriVL does not know keeps its negatives


def split_classes(text: str | Sequence[str]) -> list[str]:
    """The names of ``--classes``, each once, in the order of a tags file's."""
    names = text.split(",") if isinstance(text, str) else text
    classes = {fold(name): tidy(name) for name in names if words(name)}
    if not 0 < len(classes) <= MAX_CLASSES:
        raise UserError(f"--classes takes 1 to {MAX_CLASSES} names, such as person,dog,bicycle.")
    return [classes[key] for key in sorted(classes)]


def _mentions(texts: Sequence[str], phrases: Sequence[set[str]]) -> Tensor:
    """(texts, C) whether a text has one of a class's phrases."""
    return torch.tensor([[any(f" {each} " in text for each in own) for own in phrases] for text in texts])


def _related_words(retriever: Retriever, texts: Sequence[str], classes: Sequence[str]) -> list[set[str]]:
    """For each class, the words that are near its name, and nearer to it than to any other everyday object's."""
    counts = Counter(word for text in texts for word in text.split() if word.isalpha())
    vocabulary = [word for word, _ in counts.most_common(MAX_WORDS)]
    others = [name.replace("_", " ") for name in get_classes("coco")]
    embed = retriever.model.text_encoder.sentence_vectors
    known, own, rivals = (
        embed([*vocabulary, *classes, *others]).cpu().split([len(vocabulary), len(classes), len(others)])
    )
    rivals = rivals[(rivals @ own.T).amax(1) < 0.8]  # "motorcycle" is no rival of "motorbike"
    cosines, nearest = (known @ torch.cat([own, rivals]).T).max(1)
    return [
        {vocabulary[i] for i in ((nearest == label) & (cosines >= RELATED)).nonzero()[:, 0]}
        for label in range(len(classes))
    ]


def _likeness(retriever: Retriever, captioned: CaptionedPhotos, phrases: Sequence[set[str]]) -> Tensor:
    """(photos, C) how well each photo matches what sets the captions that name a class apart from all captions."""
    captions = [caption for each in captioned.captions.values() for caption in each]
    named = _mentions([plain_text([caption]) for caption in captions], phrases)

    def mean_vector(chosen: Tensor) -> Tensor:
        rows = chosen.nonzero()[:, 0]
        return retriever.embed_texts([captions[i] for i in rows[:: -(-len(rows) // SAMPLED_CAPTIONS)]]).mean(0)

    queries = torch.stack(list(map(mean_vector, named.T))) - mean_vector(torch.ones(len(captions)))
    photos = parallel_map(retriever.embed_photo, captioned.captions)
    bar = progress(photos, "Comparing photos and captions", len(captioned.captions))
    return torch.tensor([(queries @ photo).tolist() for photo in bar])  # small tensors that last fragment the heap


def decide(named: Tensor, hinted: Tensor, likeness: Tensor) -> tuple[Tensor, Tensor]:
    """Which photos have a class, and for which it is unknown. Each argument has one value for each photo."""
    if named.all():
        return named, ~named
    doubted, believed = likeness[named].quantile(torch.tensor([DOUBTED, BELIEVED]))
    doubted = doubted.maximum(likeness[~named].quantile(1 - MAX_DOUBTED))
    present = named | (hinted & (likeness >= believed))
    return present, ~present & (hinted | (likeness > doubted))


def derive_tags(captioned: CaptionedPhotos, classes: list[str]) -> tuple[TaggedPhotos, str]:
    """The tags, and a line for each class with the words that were taken for it."""
    phrases = list(map(spellings, classes))
    compounds = {each for name in get_classes("coco") if "_" in name for each in spellings(name)}  # "hot dog"
    without = sorted(compounds.difference(*phrases))
    texts = [plain_text(captions, without) for captions in captioned.captions.values()]
    named = _mentions(texts, phrases)
    if unnamed := [name for name, column in zip(classes, named.T) if not column.any()]:
        raise UserError(f"No caption has the word {' or '.join(unnamed)}. In --classes, use words of the captions.")

    retriever = Retriever(MATCHER)
    related = _related_words(retriever, texts, classes)
    decisions = map(decide, named.T, _mentions(texts, related).T, _likeness(retriever, captioned, phrases).T)
    present, unknown = (torch.stack(each, 1) for each in zip(*decisions))

    def by_photo(marks: Tensor) -> dict[Path, list[int]]:
        return {photo: row.nonzero()[:, 0].tolist() for photo, row in zip(captioned.captions, marks)}

    doubts = {photo: labels for photo, labels in by_photo(unknown).items() if labels}
    tagged = TaggedPhotos(classes, by_photo(present), {}, captioned.problems, captioned.skipped, doubts)
    hints = [f"{name}: {', '.join(sorted(more - own))}\n" for name, own, more in zip(classes, phrases, related)]
    return tagged, "".join(hints)


def tags_csv(tagged: TaggedPhotos, folder: PhotoFolder) -> str:
    """A table that ``--tags`` reads: 1, 0 or ? for each photo and class."""
    text = io.StringIO()
    writer = csv.writer(text)
    # A spreadsheet would run a cell that starts with = as a formula. The reader skips both kinds of padding.
    writer.writerow(
        ["image", *(name if name[0].isalnum() else f"\N{ZERO WIDTH SPACE}{name}" for name in tagged.classes)]
    )
    for photo, labels in tagged.labels.items():
        name, unknown = folder.name(photo), tagged.unknown.get(photo, ())
        marks = ["1" if i in labels else "?" if i in unknown else "0" for i in range(len(tagged.classes))]
        writer.writerow([name if name[0].isalnum() else f"./{name}", *marks])
    return f"\N{ZERO WIDTH NO-BREAK SPACE}{text.getvalue()}"  # the mark by which Excel knows UTF-8
