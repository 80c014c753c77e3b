import csv
import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmicl.errors import UserError
from mmicl.io.tags import PhotoFolder, TaggedPhotos, read_tags
from mmicl.io.tags.captions import read_captions
from mmicl.io.tags.words import plain_text, spellings
from mmicl.retrieval.caption_tags import decide, split_classes, tags_csv

CLEAN = {"=b.png": ["Été; 猫"], "a.jpg": ["A dog, running", '"Stop" says a sign']}
COCO = dict(
    images=[dict(id=4, file_name="a.jpg"), dict(id=2, file_name="=b.png")],
    annotations=[dict(image_id=i, caption=each) for i, name in ((4, "a.jpg"), (2, "=b.png")) for each in CLEAN[name]],
)
FILES = {
    "coco.json": json.dumps(COCO),
    "token.txt": 'a.jpg#0\tA dog, running\r\na.jpg#1\t"Stop" says a sign\r\n\r\n=b.png#0\tÉté; 猫\r\n',
    "quoted.csv": 'image,caption\na.jpg,"A dog, running"\na.jpg,"""Stop"" says a sign"\n=b.png,Été; 猫\nc.jpg,\n',
    "typed.csv": 'A.JPG,A dog, running\na, "Stop" says a sign\n=b.png,Été; 猫\n',
    "excel.csv": "\ufeffTrip\r\nid;Caption;file\r\n1;A dog, running;a.jpg\r\n"
    '2;"""Stop"" says a sign";a\r\n3;"Été; 猫";=b\r\n',
    "wide.tsv": 'image\tcaption 1\tcaption 2\na.jpg\tA dog, running\t"""Stop"" says a sign"\n=b.png\tÉté; 猫\t\n',
}


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in (*CLEAN, "c.jpg"):
        (tmp_path / "photos" / name).touch()
    return PhotoFolder(tmp_path / "photos")


def read(photos, text, name="captions.csv"):
    (photos.root.parent / name).write_bytes(text.encode())
    result = read_captions(photos, photos.root.parent / name)
    return {photo.name: each for photo, each in result.captions.items()}, result


@pytest.mark.parametrize("name", FILES)
def test_captions_as_people_save_them(photos, name):
    captions, result = read(photos, FILES[name], name)
    # A typed caption that starts with a quote loses that pair of quotes.
    assert json.dumps(captions).replace('\\"', "") == json.dumps(CLEAN).replace('\\"', "")
    assert name == "typed.csv" or captions == CLEAN
    assert (result.problems, result.skipped["without a caption"]) == ([], ["c.jpg"])


@given(caption=st.text("ab ,;|\"'é", min_size=1).map(lambda text: " ".join(f"x{text}".split())))
def test_any_caption_that_a_csv_writer_wrote_comes_back(photos, caption):
    with (photos.root.parent / "any.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["image", "caption"], ["a.jpg", caption]])
    assert list(read_captions(photos, photos.root.parent / "any.csv").captions.values()) == [[caption]]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ('image,caption\na.jpg,"A dog\nc.jpg,A cat\n', "a.csv", "line 2 runs on"),
        ("image,one,two\na.jpg,x,y\n", "a.csv", "which column"),
        ("image,caption,year\na.jpg,A dog, running,2020\n", "a.csv", "line 2 has more cells"),
        ('{"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [{"image_id": 1}]}', "a.json", "'caption'"),
        ("a.jpg#0\tA dog\nrunning\na.jpg#1\tA pup\n", "a.txt", "line 2 is not like"),
        ("[1", "a.json", "Cannot read captions"),
    ],
)
def test_unclear_captions_are_refused(photos, text, name, message):
    with pytest.raises(UserError, match=message):
        read(photos, text, name)


@pytest.mark.parametrize(
    ("name", "caption", "named"),
    [
        ("person", "Two GIRLS dance.", True),
        ("person", "A snowman", False),
        ("dog", "the dog's bowl", True),
        ("dog", "A kennel with no dog", False),
        ("dog", "He eats a hot dog", False),
        ("puppy", "Three puppies", True),
        ("bus", "buses", True),
        ("Fire_Engine", "a red fire-engine", True),
    ],
)
def test_which_captions_name_a_class(name, caption, named):
    assert any(f" {each} " in plain_text([caption], ["hot dog"]) for each in spellings(name)) == named


def test_words_and_likeness_must_agree_or_the_tag_is_unknown():
    # Two named; a hint that the photo bears out; one that it does not; a likeness alone; and five with neither.
    likeness = torch.tensor([0.5, 0.6, 0.7, 0.1, 0.9, 0.1, 0.1, 0.1, 0.1, 0.1])
    place = torch.arange(10)
    present, unknown = decide(place < 2, (place == 2) | (place == 3), likeness)
    assert (place[present].tolist(), place[unknown].tolist()) == ([0, 1, 2], [3, 4])


def test_the_saved_tags_read_back_and_hold_no_formula(photos, tmp_path):
    first, second, third = photos.photos
    tagged = TaggedPhotos(
        split_classes("dog, =cat,Dog,"), {first: [0], second: [1], third: []}, {}, [], {}, {third: [1]}
    )
    (tmp_path / "tags.csv").write_bytes(tags_csv(tagged, photos).encode())
    assert not any(cell.startswith("=") for row in csv.reader(tags_csv(tagged, photos).splitlines()) for cell in row)
    again = read_tags(photos, tmp_path / "tags.csv")
    assert (again.classes, again.labels, again.unknown) == (["=cat", "Dog"], tagged.labels, tagged.unknown)
