import csv
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmicl.errors import UserError
from mmicl.tags import PhotoFolder, read_tags

CLEAN = {"001.JPG": ["cat", "dog"], "trip/été 猫.png": ["cat"], "c.webp": []}


@pytest.fixture
def photos(tmp_path):
    for name in (*CLEAN, "unlisted.jpg", ".DS_Store", "._001.JPG", "__MACOSX/c.webp"):
        path = tmp_path / "photos" / unicodedata.normalize("NFD", name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(name)
    return PhotoFolder(tmp_path / "photos")


def read(photos, text, name="tags.csv"):
    (photos.root.parent / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_tags(photos, photos.root.parent / name)


def by_name(photos, tagged):
    assert not tagged.problems
    names = {photo: unicodedata.normalize("NFC", photos.name(photo)) for photo in tagged.labels}
    return {names[photo]: [tagged.classes[label] for label in labels] for photo, labels in tagged.labels.items()}


TABLES = {
    "clean": "image,tags\n001.JPG,cat;dog\ntrip/été 猫.png,cat\nc.webp,\n",
    "quoted commas": 'image,tags\n001.JPG,"cat, dog"\nété 猫.png,cat\nc.webp,""\n',
    "bare commas": "image,tags\n001.JPG,cat,dog\nété 猫.png,cat\nc.webp\n",
    "excel": '\ufeffimage;tags\r\n001.JPG;"cat;dog"\r\nété 猫.png;cat\r\nc.webp;\r\n;\r\n',
    "bare semicolons": "sep=;\nimage;tags\n001.JPG;cat;dog\nété 猫.png;cat\nc.webp;\n",
    "tsv": "file name\tlabels\n001.JPG\tcat,dog\nété 猫.png\tcat\nc.webp\t\n",
    "typed": "image,tags\n001.JPG,cat;dog\x00\nété 猫.png,\uff43at;cat.;cat\nc.webp,\n",
    "no heading": "001.JPG,cat;dog\nété 猫.png,cat\nc.webp,\n",
    "title and blanks": "My pets, 2024\n\n Image , Tags \n\n 001.jpg , Cat ; dog; \n,\nété 猫.png,cat\nc.webp, \n",
    "a row per tag": "tag,photo\ncat,001.JPG\ndog,001.JPG\ncat,001.JPG\ncat,été 猫.png\n,c.webp\n",
    "columns": "image,dog,cat\n001.JPG,1,1\nété 猫.png,0,TRUE\nc.webp,0,\n",
    "pandas": ",image,tags\n0,001.JPG,\"['cat', 'dog']\"\n1,été 猫.png,['cat']\n2,c.webp,[]\n",
    "pandas columns": ",image,cat,dog\n0,001.JPG,1.0,1.0\n1,été 猫.png,1.0,0.0\n2,c.webp,0.0,0.0\n",
    "other columns": "id,Bild,tags,notes\n1,001.JPG,cat;dog,nice\n2,été 猫.png,cat,\n3,c.webp,,a lake\n",
    "no extensions": "image,tags\n1,cat;dog\nété 猫,cat\nc,\n",
    "long paths": "image,tags\nC:\\photos\\001.JPG,cat;dog\n./trip/été 猫.png,cat\n/home/me/photos/c.webp,\n",
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_as_people_save_them(photos, kind):
    tagged = read(photos, TABLES[kind])
    assert by_name(photos, tagged) == CLEAN
    assert tagged.skipped["not in the tags file"] == ["unlisted.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,tags\n001.JPG,été\n".encode("cp1252"), "not UTF-8"),
        ("image,tags\n001.JPG,cat\n".encode("utf-16"), "not UTF-8"),
        ("", "names no photo"),
        ("image,tags\n001.JPG,N/A\n", "line 2 has the tag 'N/A'"),
        ("image,label\n001.JPG,1\nc.webp,0\n", "all 0 and 1"),
        ("image,cat,dog\n001.JPG,1,2\n", "line 2 has '2' under 'dog'"),
        ("image,cat\n001.JPG,1\nc.webp,2\n", "line 3 has '2' under 'cat'"),
        ("image,tags,notes\n001.JPG,cat,dog,nice\n", "line 2 has more cells"),
        ("image,tags\n001.JPG,cat\n,dog\n", "line 3 names no photo"),
        ('image,tags\n001.JPG,"cat\nc.webp,dog\n', "closing quote"),
        ("image,tags\n001.JPG," + ";".join(f"t{i}" for i in range(1001)), "the limit is 1000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_an_ambiguous_table_names_the_cause(photos, text, message):
    with pytest.raises(UserError, match=message):
        read(photos, text)


@given(
    tags=st.lists(
        st.sets(st.sampled_from(["<b>", "../x", "a'b", 'a"b', "猫", "sea lion", "#1"])), min_size=3, max_size=3
    ),
    delimiter=st.sampled_from(",;\t"),
    joiner=st.sampled_from([";", ",", ", "]),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    heading=st.booleans(),
)
def test_what_a_csv_writer_wrote_is_read_back(photos, tags, delimiter, joiner, quoting, heading):
    path = photos.root.parent / "tags.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [("image", "tags")] * heading + [(name, joiner.join(sorted(each))) for name, each in zip(CLEAN, tags)]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert by_name(photos, read_tags(photos, path)) == dict(zip(CLEAN, map(sorted, tags)))


def test_names_that_match_no_photo_or_several_are_all_reported(photos):
    (photos.root / "c.png").touch()
    tagged = read(PhotoFolder(photos.root), "image,tags\ngone,cat\n001.JPG,cat\nc,dog\nhome/été 猫.png,cat\n")
    assert [problem.partition(" in ")[0] for problem in tagged.problems] == [
        "gone: not found",
        "c: could be c.png or c.webp",
        "home/été 猫.png: not found",
    ]


def test_coco_tags_need_no_boxes(photos):
    content = dict(
        images=[dict(id=i, file_name=name) for i, name in enumerate(CLEAN)],
        categories=[dict(id=7, name="dog"), dict(id=9, name="cat")],
        annotations=[dict(image_id=i, category_id=c, bbox="unread") for i, c in [(0, 7), (0, 9), (1, 9), (1, 9)]],
    )
    assert by_name(photos, read(photos, json.dumps(content), "tags.json")) == CLEAN
    with pytest.raises(UserError, match="'categories' is missing"):
        read(photos, "{}", "tags.json")


def test_voc_tags_leave_difficult_objects_out(photos, tmp_path):
    for stem, tags in zip(("001", "été 猫", "c"), CLEAN.values()):
        objects = "".join(f"<object><name>{tag}</name></object>" for tag in tags)
        difficult = "<object><name>cow</name><difficult>1</difficult></object>"
        (tmp_path / f"{stem}.xml").write_text(
            f"<annotation><filename>old.jpg</filename>{objects}{difficult}</annotation>"
        )
    assert by_name(photos, read_tags(photos, tmp_path)) == CLEAN


def test_sub_folders_are_tags_and_a_copied_photo_has_both(tmp_path):
    files = {"Cat/a.jpg": "1", "Cat/2020/b.jpg": "2", "dog/b.jpg": "2", "none/a.jpg": "3", "loose.jpg": "4"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    photos, both = PhotoFolder(tmp_path), ["Cat", "dog"]
    tagged = read_tags(photos, None)
    assert by_name(photos, tagged) == {
        "Cat/a.jpg": ["Cat"],
        "Cat/2020/b.jpg": both,
        "dog/b.jpg": both,
        "none/a.jpg": [],
    }
    assert tagged.skipped["not in a sub-folder"] == ["loose.jpg"]
