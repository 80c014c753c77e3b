"""search, and fit on captions, with the model zoo's BriVL."""

import json
import shutil

import pytest
import torch
from helpers import STORED, mmicl
from PIL import Image

from mmicl.apis import Detector, Retriever
from mmicl.retrieval import BriVL

MODEL = "brivl_dinov2-s_flickr8k"


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    (folder / "trip").mkdir(parents=True)
    shutil.copy(STORED / "astronaut.jpg", folder / "trip" / "été.jpg")
    Image.new("RGB", (60, 40), "white").save(folder / "white.png")
    return folder


def test_search_ranks_by_the_dot_product_and_embeds_each_photo_once(photos, tmp_path, own_cache, monkeypatch, capsys):
    embedded, embed = [], BriVL.embed_images
    monkeypatch.setattr(BriVL, "embed_images", lambda *args: embedded.append(None) or embed(*args))
    query = "a smiling woman in an orange suit"
    (tmp_path / "queries.txt").write_bytes(f"\ufeff{query}\r\n\r\n white snow \r\n".encode())
    assert mmicl("search", MODEL, photos, "--queries", tmp_path / "queries.txt", "--out", tmp_path / "hits.json") == 0
    hits = json.loads((tmp_path / "hits.json").read_text(encoding="utf-8"))
    assert {text: [hit["image"] for hit in found] for text, found in hits.items()} == {
        query: ["trip/été.jpg", "white.png"],
        "white snow": ["white.png", "trip/été.jpg"],
    }
    retriever = Retriever(MODEL)
    score = retriever.embed_texts([query])[0] @ retriever.embed_photo(photos / "white.png")
    assert hits[query][1]["score"] == pytest.approx(score.item(), abs=0.01)

    (photos / "bad.jpg").write_text("not a photo")
    assert mmicl("search", MODEL, photos, query, "--top", 1) == 1
    printed = capsys.readouterr()
    assert printed.out.strip().split("\t")[1] == str(photos / "trip" / "été.jpg") and "bad.jpg" in printed.err
    assert len(embedded) == 2
    Image.new("RGB", (60, 40), "red").save(photos / "white.png")
    retriever.embed_photo(photos / "white.png")
    assert len(embedded) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", MODEL, "."], "either a query"),
        (["search", MODEL, ".", " "], "is empty"),
        (["search", "icl_dinov2-s_voc07", ".", "a dog"], "not a retrieval model"),
        (["detect", MODEL, "."], "not a detector"),
        (["fit", ".", "--captions", "captions.csv"], "go together"),
        (["fit", ".", "--captions", "captions.csv", "--classes", "dog,zebra"], "No caption has the word zebra"),
    ],
)
def test_mistakes_are_named(photos, arguments, message, monkeypatch, capsys):
    monkeypatch.chdir(photos)
    (photos / "captions.csv").write_text("white.png,A dog\n")
    assert mmicl(*arguments) == 1
    assert message in capsys.readouterr().err


def test_fit_on_captions_saves_tags_that_give_the_same_model(scenes, tmp_path, quick_fit):
    captions = ["Two girls", "A man and his dog", "A puppy", "Two dogs", "A house, with no dog"]
    (tmp_path / "captions.csv").write_text("".join(f"synthetic-0-00{i}.jpg,{x}\n" for i, x in enumerate(captions)))
    command = "fit", scenes, "--size", 224, "--out"
    assert mmicl(*command, tmp_path / "a", "--captions", tmp_path / "captions.csv", "--classes", "person, dog") == 0
    header, *rows = (line.split(",") for line in (tmp_path / "a" / "tags.csv").read_text("utf-8-sig").splitlines())
    dog, person = ([row[column] for row in rows] for column in (1, 2))
    assert header == ["image", "dog", "person"] == ["image", *Detector(tmp_path / "a" / "model.pth").classes]
    assert [mark == "1" for mark in person] == [True, True, False, False, False]
    assert dog[1] == dog[3] == "1" and dog[2] != "0" and dog[4] != "1"
    assert "dog: puppy" in (tmp_path / "a" / "words.txt").read_text()

    assert mmicl(*command, tmp_path / "b", "--tags", tmp_path / "a" / "tags.csv") == 0
    torch.testing.assert_close(*(torch.load(tmp_path / run / "model.pth")["state_dict"] for run in "ab"))
