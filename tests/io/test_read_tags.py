import csv
import json
import os
import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmicl.errors import UserError
from mmicl.io.tags import PhotoFolder, read_boxed, read_tags
from mmicl.io.text import read_text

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
    "counts": "image,width,cat,dog,date\n001.JPG,,2,1,May\nété 猫.png,,7,0,May\nc.webp,,0,0,June\n",
    "named counts": "image,n_cat,dog count\n001.JPG,2,1\nété 猫.png,7,\nc.webp,0,0\n",
    "confidences": "ImageID,Source,LabelName,Confidence\n1,a,cat,1\n1,a,dog,1\n"
    "été 猫,a,cat,1\nété 猫,a,dog,0\nc,a,cat,0\n",
    "yes and no": "image,species,present\n001.JPG,cat;dog,Yes\nété 猫.png,cat,yes\nc.webp,dog,no\n",
    "ids beside names": "image,label,label_name\n001.JPG,3,cat\n001.JPG,5,dog\nété 猫.png,3,cat\nc.webp,0,Empty\n",
    "boxes": "image,xmin,ymin,Tier\n001.JPG,0,2,cat\n001.JPG,5,0,dog\nété 猫.png,3,3,cat\nc.webp,,,\n",
    "label studio": 'id,label,image\n1,"{""choices"":[""cat"",""d\\u006fg""]}",/up/1/001.JPG\n'
    "2,cat,été 猫.png\n3,,c.webp\n",
    "tuples and arrays": "image;tags\n001.JPG;['cat' 'dog']\nété 猫.png;('cat',)\nc.webp;{}\n",
    "roboflow": "filename, Unlabeled, cat, dog\n001.JPG, 0, 1, 1\nété 猫.png, 0, 1, 0\nc.webp, 1, 0, 0\n",
    "a column of folders": "File,RelativePath,Species\n001.JPG,,cat|dog\nété 猫.png,trip,cat\nc.webp,,blank\n",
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
        ("image,tags\n001.JPG,кошка\nc.webp,собака\n".encode("cp1251"), "not UTF-8"),
        ("image,tags\n001.JPG,cat dog\nc.webp,dog cat\n", "looks like several tags"),
        ("image,tags\n001.JPG,cat/dog\nc.webp,dog;cat\n", "looks like several tags"),
        ("image,tags\n001.JPG,cat (2)\n", "a count or a note"),
        ("image,tags\n001.JPG,2 cats\nc.webp,cat\n", "a count or a note"),
        ("image,tags\n001.JPG,cat;empty\n", "means no class"),
        ("image,tags\n001.JPG,[cat\n", "bracket"),
        ("image,tags\n001.JPG,cat\nc.webp,no\n", "'no' among its tags"),
        ("image,site,tags\n001.JPG,north,cat\n001.JPG,south,dog\n", "may be several photos"),
        ("001.JPG,10,20,cat\n", "column 2 has numbers"),
        ("image,notes\n001.JPG,by the lake\n", "'notes' does not look like tags"),
        ("image,tags,checked\n001.JPG,cat,no\n", "'checked' may say that a tag is absent"),
        ("image,tags,also\n001.JPG,cat,dog\nc.webp,dog,\n", "'also' holds tags too"),
        ("image,label,score\n001.JPG,cat,0.3\n", "line 2 has '0.3' under 'score'"),
        ("", "names no photo"),
        ("image,tags\n001.JPG,N/A\n", "line 2 has the tag 'N/A'"),
        ("image,label\n001.JPG,1\nc.webp,0\n", "all 0 and 1"),
        ("image,cat,dog\n001.JPG,1,some\n", "line 2 has 'some' under 'dog'"),
        ("image,cat\n001.JPG,1\nc.webp,2\n", "counts or the numbers of classes"),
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


def folder_of(root, *names, size=(32, 24)):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size, (number * 9 + len(str(root))) % 256).save(root / name)
    return PhotoFolder(root)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_excels_encodings(photos, encoding):
    tagged = read(photos, "image\ttags\r\n001.JPG\tcafé;Käfer\r\n".encode(encoding))
    assert tagged.classes == ["café", "Käfer"]


@given(st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(tmp_path, tag):
    (tmp_path / "a.csv").write_text(f"image,tags\na.jpg,{tag}\n", encoding="utf-8")
    assert read_text(tmp_path / "a.csv", 1) == f"image,tags\na.jpg,{tag}\n"


def test_an_excel_workbook_with_numbers_and_merged_cells(photos):
    book, path = openpyxl.Workbook(), photos.root.parent / "tags.xlsx"
    for row in [("My pets",), ("image", "cat", "dog"), (1, 2, True), ("été 猫.png", None, 0), ("c.webp", 0, None)]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(path)
    assert by_name(photos, read_tags(photos, path)) == CLEAN
    book.create_sheet("old").append(["001.JPG", "cow"])
    book.save(path)
    with pytest.raises(UserError, match="several sheets"):
        read_tags(photos, path)


def test_numbers_are_classes_however_a_spreadsheet_writes_them(photos):
    assert read(photos, "image,label\n001.JPG,2\nc.webp,2.0\nunlisted.jpg,0\n").classes == ["0", "2"]


def test_a_denial_is_a_class_only_if_it_stands_beside_what_it_denies(photos):
    assert read(photos, "image,tags\n001.JPG,helmet\nc.webp,no_helmet\n").classes == ["helmet"]
    assert read(photos, "image,tags\n001.JPG,helmet;no_helmet\n").classes == ["helmet", "no_helmet"]


def test_camera_traps_empty_is_no_class_unless_it_has_a_box(photos):
    content = dict(
        images=[dict(id=name, file_name=name) for name in CLEAN],
        categories=[dict(id=i, name=name) for i, name in enumerate(["empty", "cat", "dog"])],
        annotations=[
            dict(image_id=name, category_id=c, count=n)
            for name, marks in zip(CLEAN, [[(1, 1), (2, 3)], [(1, 1), (2, 0)], [(0, 1)]])
            for c, n in marks
        ],
    )
    assert by_name(photos, read(photos, json.dumps(content), "tags.json")) == CLEAN
    content["annotations"][-1]["bbox"] = [0, 0, 5, 5]
    assert "empty" in read(photos, json.dumps(content), "tags.json").classes


def test_yolo_labels_give_tags_and_boxes(tmp_path):
    photos = folder_of(tmp_path / "images", "train/a.jpg", "val/a.jpg", "val/b.jpg")
    (tmp_path / "data.yaml").write_text("names:\n  0: cat\n  1: no\n")
    for name, text in {"train/a": "1 .5 .5 .25 .5\n0 0 0 .5 0 .5 1\n", "val/a": ""}.items():
        (tmp_path / "labels" / name).parent.mkdir(parents=True)
        (tmp_path / "labels" / f"{name}.txt").write_text(text)
    tagged = read_tags(photos, tmp_path / "labels", with_boxes=True)
    assert by_name(photos, tagged) == {"train/a.jpg": ["cat", "no"], "val/a.jpg": []}
    assert [box.corners for box in tagged.boxes[photos.photos[0]]] == [(12, 6, 20, 18), (0, 0, 16, 24)]
    (tmp_path / "labels" / "val" / "b.txt").write_text("2 .5 .5 .1 .1")
    with pytest.raises(UserError, match=r"Line 1 of .*b\.txt"):
        read_tags(photos, tmp_path / "labels")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.json", '[{"image": "c.webp"}]', "Label Studio"), ("a.xml", "<annotations><image/></annotations>", "CVAT")],
)
def test_another_tools_own_format_is_named(photos, name, text, message):
    with pytest.raises(UserError, match=message):
        read(photos, text, name)


def test_folders_that_mean_nothing_or_a_split(tmp_path):
    photos = folder_of(tmp_path / "a", "train/1.png", "Empty/2.png", "blank/3.png", "no_trains/4.png")
    assert sorted(by_name(photos, read_tags(photos, None)).values()) == [[], [], [], ["train"]]
    for number, names in enumerate([("train/cat/1.png", "val/cat/2.png"), ("train/cat/1.png",), ("train2017/1.png",)]):
        with pytest.raises(UserError, match="look like splits"):
            read_tags(folder_of(tmp_path / str(number), *names), None)


@pytest.mark.parametrize(
    ("names", "accepted"),
    [
        (["site1/1.png", "site2/1.png", "gone/2.png"], ["site1/1.png"]),
        (["site2/1.png"], []),  # that file exists
        (["renamed/1.png", "renamed/2.png"], ["renamed/1.png", "renamed/2.png"]),
        (["north/1.png", "south/2.png"], []),
        (
            ["/upload/7/1.png", "https://example.org/b/%32.png?x"],
            ["/upload/7/1.png", "https://example.org/b/%32.png?x"],
        ),
        (["D:\\a\\1.png", "D:\\b\\1.png"], []),
        (["2023/site1/1.png", "2024/site1/1.png"], ["2024/site1/1.png"]),
    ],
)
def test_a_name_in_another_folder_never_lands_on_a_photo(tmp_path, names, accepted):
    folder_of(tmp_path / "2024", "site1/1.png", "site1/2.png", "site2/1.png")
    found, problems = PhotoFolder(tmp_path / "2024" / "site1").resolve(names)
    assert (list(found), len(problems)) == (accepted, len(names) - len(accepted))


def test_matching_does_not_compare_a_name_with_every_folder_that_has_it(tmp_path, monkeypatch):
    names = [f"site{i}/IMG_1.JPG" for i in range(3000)]
    monkeypatch.setattr("mmicl.io.photos.list_photos", lambda root: ([root / name for name in names], []))
    photos, calls = PhotoFolder(tmp_path), []
    monkeypatch.setattr("mmicl.io.photos.tidy", lambda text: calls.append(text) or text)
    assert photos.resolve(names) == ({name: tmp_path / name for name in names}, []) and not calls


def test_a_latin1_file_name_is_found_by_its_spelling(tmp_path):
    photos = folder_of(tmp_path / "photos", os.fsdecode(b"caf\xe9.png"))
    assert list(read(photos, "image,tags\ncafé.png,cup\n").labels) == photos.photos


def test_a_stated_size_must_be_the_photos(tmp_path):
    photos = folder_of(tmp_path / "photos", "a.png", "b.png", "c.png")
    tagged = read(photos, "filename,width,height,class,xmin\na.png,32,24,cat,1\nb.png,24,32,cat,0\nc.png,64,48,dog,3\n")
    assert tagged.classes == ["cat"] and [each.split(", but")[0] for each in tagged.problems] == [
        "c.png: is said to be 64x48"
    ]


def write_boxed(path, size=(32, 24), box=(1, 1, 9, 9)):
    path.parent.mkdir(parents=True, exist_ok=True)
    images = [dict(id=1, file_name="1.png", width=size[0], height=size[1])]
    annotations = [dict(image_id=1, category_id=1, bbox=box)]
    path.write_text(json.dumps(dict(images=images, categories=[dict(id=1, name="cat")], annotations=annotations)))
    return path


@pytest.mark.parametrize(
    ("file", "photo"),
    [
        ("val/val.json", "val/images/1.png"),
        ("val/annotations/a.json", "val/images/1.png"),
        ("other/a.json", "photos/1.png"),
    ],
)
def test_the_photos_to_score_are_those_beside_their_boxes(tmp_path, file, photo):
    folder_of(tmp_path, "photos/1.png", "val/images/1.png")
    assert list(read_boxed(write_boxed(tmp_path / file), PhotoFolder(tmp_path / "photos")).labels) == [tmp_path / photo]


@pytest.mark.parametrize(
    ("file", "changes", "problem"),
    [
        ("val.json", {}, "could be photos/1.png or val/1.png"),
        ("val/val.json", dict(size=(24, 32)), "is said to be 24x32"),
        ("val/val.json", dict(size=(0, 0), box=(0, 20, 9, 11)), "has a box outside"),
    ],
)
def test_boxes_that_may_be_another_photos_are_refused(tmp_path, file, changes, problem):
    folder_of(tmp_path, "photos/1.png", "val/1.png")
    boxed = read_boxed(write_boxed(tmp_path / file, **changes), PhotoFolder(tmp_path / "photos"))
    assert not boxed.labels and problem in boxed.problems[0]


def test_names_of_several_words_are_classes(tmp_path):
    names = [f"{state}_{fruit}" for state in ("fresh", "rotten") for fruit in ("apple", "fig", "pear")]
    names += ["dog", "hot dog", "no parking", "crane (bird)", "747"]
    photos = folder_of(tmp_path, *(f"{name}/1.png" for name in names))
    assert read_tags(photos, None).classes == sorted(names)
