"""What `mmicl detect` writes. A stand-in finds red and blue rectangles, so every value is known."""

import csv
import json
import os
import subprocess
import sys
from fractions import Fraction
from itertools import count, islice
from pathlib import Path
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import openpyxl
import pytest
import torch
import yaml
from helpers import DEFAULT, STORED, mmicl
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from PIL import Image

from mmicl.apis import Detector
from mmicl.errors import UserError
from mmicl.io import spreadsheets
from mmicl.io.clips import read_frames
from mmicl.io.images import ImageError, read_photo
from mmicl.io.journal import Journal
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.models.postprocess import confident

RED, BLUE = "=1+1", "../number plate"


class Rectangles(Detector):
    def __init__(self, model=None):
        self.path, self.classes, self.thresholds = STORED / "format-2-model.pth", [RED, BLUE], [0.5, 0.7]

    def _detect(self, image, score_thr, labels):
        pixels = image if isinstance(image, np.ndarray) else read_photo(image).pixels
        self.seen.append(image)
        if len(self.seen) == self.stop_at:
            raise KeyboardInterrupt
        rows = [
            [x, y, x + w, y + h, pixels[y + h // 2, x + w // 2, channel] / 250, label]
            for label, channel in enumerate((2, 0))
            for x, y, w, h, _ in cv2.connectedComponentsWithStats(np.uint8(pixels[..., channel] > 100))[2][1:]
        ]
        table = torch.tensor(sorted(rows, key=lambda row: -row[4])).float().view(-1, 6)
        found = InstanceData(bboxes=table[:, :4], scores=table[:, 4], labels=table[:, 5].long())
        found = confident(found, score_thr, one_of_each=False)
        return DetDataSample(metainfo=dict(ori_shape=pixels.shape[:2], img_path=image), pred_instances=found)


def picture(reds=0, blue=0):
    """RGB, 80 wide and 48 high."""
    pixels = np.zeros((48, 80, 3), np.uint8)
    for left in range(0, 24 * reds, 24):
        pixels[8:24, left : left + 16, 0] = 200
    pixels[32:40, 40:60, 2] = blue
    return pixels


def write_clip(path, frames, *, rate=4, rotation=0, codec="libx264", **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, Fraction(rate))
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in [*(av.VideoFrame.from_ndarray(each, format="rgb24") for each in frames), None]:
            container.mux(stream.encode(frame))


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture
def detect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmicl.cli.detect.Detector", Rectangles)
    monkeypatch.setattr("mmicl.compute.MAX_WORKERS", 1)
    Rectangles.seen, Rectangles.stop_at = [], None
    Path("in/images").mkdir(parents=True)
    for name, pixels in {"@a.png": picture(2, 150), "images/é.png": picture(0, 225), "none.png": picture()}.items():
        Image.fromarray(pixels).save(f"in/{name}")
    return lambda *options: mmicl("detect", "model", "in", *options)


def test_spreadsheets_hold_no_formula_and_the_counts_come_back_as_tags(detect):
    assert detect("--out", "boxes.csv", "--counts", "counts.csv") == 0
    assert table("boxes.csv")[2:] == [
        ["'@a.png", "", "'=1+1", "0.8", "24.0", "8.0", "40.0", "24.0", "80", "48", "0.5"],
        ["images/é.png", "", BLUE, "0.9", "40.0", "32.0", "60.0", "40.0", "80", "48", "0.7"],
    ]
    assert table("counts.csv") == [
        ["file", *(f"{name} {what}" for what in ("count", "score", "threshold") for name in (f"'{RED}", BLUE))],
        ["'@a.png", "2", "0", "0.8", "0.6", "0.5", "0.7"],
        ["images/é.png", "0", "1", "0.0", "0.9", "0.5", "0.7"],
        ["none.png", "0", "0", "0.0", "0.0", "0.5", "0.7"],
    ]
    assert Path("counts.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    write_clip("in/a.mp4", [picture(1)])
    assert detect("--counts", "counts.xlsx") == 0
    cell = openpyxl.load_workbook("counts.xlsx").active["B1"]
    assert (cell.value, cell.data_type) == ("=1+1 count", "s")
    for name in ("counts.csv", "counts.xlsx"):
        tagged = read_tags(PhotoFolder(Path("in")), Path(name))
        assert (tagged.classes, list(tagged.labels.values()), tagged.problems) == ([BLUE, RED], [[1], [0], []], [])
    assert tagged.skipped["clips"] == ["a.mp4"]


def test_rows_past_a_sheets_end_go_on_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "SHEET_ROWS", 3)
    spreadsheets.write_xlsx(tmp_path / "a.xlsx", iter([["class"], ["007"], ["b\x01"], ["c"]]))
    sheets = [[row[0] for row in sheet.values] for sheet in openpyxl.load_workbook(tmp_path / "a.xlsx")]
    assert sheets == [["class", "007", "b"], ["class", "c"]]


def test_one_threshold_takes_the_place_of_the_models_and_coco_comes_back(detect):
    assert detect("--out", "a.json", "--score-thr", 0.55) == 0
    coco = json.loads(Path("a.json").read_text())
    assert coco["info"]["thresholds"] == {RED: 0.55, BLUE: 0.55} and coco["licenses"] == []
    assert coco["annotations"][2] == dict(
        id=3, image_id=1, category_id=2, bbox=[40, 32, 20, 8], segmentation=[], area=160, iscrowd=0, score=0.6
    )
    boxes = read_tags(PhotoFolder(Path("in")), Path("a.json"), with_boxes=True).boxes[Path("in/images/é.png")]
    assert [(box.tag, box.corners) for box in boxes] == [(BLUE, (40, 32, 60, 40))]


def test_voc_and_label_studio(detect):
    assert detect("--out", "voc", "--format", "voc") == detect("--out", "tasks.json", "--format", "label-studio") == 0
    objects = ElementTree.parse("voc/@a.xml").findall("object")
    assert [(each.findtext("pose"), each.findtext("truncated")) for each in objects] == [
        ("Unspecified", "1"),
        ("Unspecified", "0"),
    ]
    task = json.loads(Path("tasks.json").read_text())[1]
    assert task["data"] == dict(image="/data/local-files/?d=in/images/%C3%A9.png")
    (region,) = task["predictions"][0]["result"]
    assert [region["value"][key] for key in ("x", "y", "width", "height")] == pytest.approx([50, 200 / 3, 25, 50 / 3])
    labels = ElementTree.parse("tasks.config.xml").find("RectangleLabels")
    assert (labels.get("name"), [labels[1].get("value")]) == (region["from_name"], region["value"]["rectanglelabels"])


def test_a_yolo_data_set_has_upright_copies_in_two_parts(detect, capsys):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(picture(1))).save("in/none.png", exif=exif)
    assert detect("--out", "set", "--format", "yolo-dataset") == 0
    data = yaml.safe_load(Path("set/data.yaml").read_bytes())
    assert (data["train"], data["val"], data["names"]) == ("images/train", "images/val", {0: RED, 1: BLUE})
    assert files("set/labels") == [name.replace(".png", ".txt") for name in files("set/images")]
    assert {name.partition("/")[0] for name in files("set/images")} == {"train", "val"}
    assert next(Path("set").rglob("images__é.txt")).read_text() == "1 0.625000 0.750000 0.250000 0.166667\n"
    np.testing.assert_array_equal(Image.open(next(Path("set").rglob("none.png"))), picture(1))
    assert detect("--out", "in/set", "--format", "yolo-dataset") == 1 and "outside" in capsys.readouterr().err


def test_crops_stay_in_their_folder_and_replace_only_crops(detect, capsys):
    assert detect("--crops", "in/crops") == 0
    assert files("in/crops") == ["=1+1/@a.png_1.jpg", "=1+1/@a.png_2.jpg", "_._number plate/images/é.png_1.jpg"]
    crop = np.asarray(Image.open("in/crops/=1+1/@a.png_2.jpg"))
    np.testing.assert_allclose(crop, np.broadcast_to([200, 0, 0], (16, 16, 3)), atol=3)
    assert detect("--crops", "in/crops") == 1 and "--overwrite" in capsys.readouterr().err
    assert detect("--crops", "in/crops", "--overwrite", "--score-thr", 0.85) == 0
    assert files("in/crops") == ["_._number plate/images/é.png_1.jpg"]
    Image.new("RGB", (9, 9)).save("in/crops/=1+1/@a.png_1.jpg")
    assert detect("--crops", "in/crops", "--overwrite") == 1 and "photos themselves" in capsys.readouterr().err


def test_a_turned_clip_gives_times_its_largest_count_and_a_video(detect, capsys):
    frames = [np.rot90(picture(reds), -1).copy() for reds in (1, 3, 0, 3, 2, 3, 1, 3)]
    write_clip("in/a.mov", frames, rotation=90)
    Path("in/bad.mp4").write_text("ffconcat version 1.0\nfile a.mov\n")
    assert detect("--every", 0.5, "--out", "boxes.csv", "--counts", "counts.csv", "--draw", "drawn") == 1
    assert "bad.mp4: damaged, or not a video" in capsys.readouterr().err
    rows = [row for row in table("boxes.csv") if row[0] == "a.mov"]
    assert [row[1] for row in rows] == ["0.0", "1.0", "1.0", "1.5"]
    assert list(map(float, rows[0][4:10])) == pytest.approx([0, 8, 16, 24, 80, 48], abs=1)
    assert [row[:3] for row in table("counts.csv")[2:4]] == [["a.mov", "2", "0"], ["images/é.png", "0", "1"]]
    assert files("drawn") == ["@a.jpg", "a.mp4", "images/é.jpg", "none.jpg"]
    drawn = [(time, pixels.shape, pixels[..., 1].max() > 150) for time, pixels in read_frames(Path("drawn/a.mp4"), 0)]
    assert drawn == [(time, (48, 80, 3), time != 0.5) for time in (0, 0.5, 1, 1.5)]


def test_clips_are_never_drawn_over_and_annotations_leave_them_out(detect, capsys):
    Path("mine").mkdir()
    for name in ("in/a.mp4", "mine/a.mp4"):
        write_clip(name, [picture(1)])
    assert detect("--draw", "mine", "--overwrite") == 1 and "photos themselves" in capsys.readouterr().err
    assert detect("--out", "a.json") == 0 and "Skipped 1 clips" in capsys.readouterr().err
    assert detect() == 0 and "a.mp4#t=0.000\t=1+1\t" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mjpeg"), ("avi", "libx264")]
)
def test_a_clip_that_is_cut_short_is_refused(tmp_path, suffix, codec):
    path, frames = tmp_path / f"a.{suffix}", list(np.random.randint(255, size=(40, 48, 80, 3), dtype=np.uint8))
    write_clip(path, frames, rate=10, codec=codec, **(dict(movflags="faststart") if suffix == "mp4" else {}))
    assert [frame.time for frame in read_frames(path, 0.7)] == [0, 0.7, 1.4, 2.1, 2.8, 3.5]
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(ImageError, match=r"cut short|damaged"):
        list(read_frames(path, 1))


@pytest.mark.parametrize("stop_at", [3, 6])
def test_an_interrupted_run_does_nothing_twice(detect, stop_at, capsys):
    write_clip("in/a.mp4", [picture(reds) for reds in (1, 3, 0, 2)], rate=1)
    options = "--out", "boxes.csv", "--crops", "crops", "--draw", "drawn"
    assert detect("--out", "whole.csv", "--crops", "whole") == 0
    Rectangles.seen, Rectangles.stop_at = [], stop_at
    assert detect(*options) == 130 and not Path("boxes.csv").exists()
    assert detect(*options, "--every", 2) == 1 and "unfinished run" in capsys.readouterr().err
    assert detect(*options) == 0
    assert len(Rectangles.seen) == 7 + 1 and table("boxes.csv") == table("whole.csv")
    assert files("crops") == files("whole") and len(list(read_frames(Path("drawn/a.mp4"), 0))) == 4
    assert not list(Path().rglob(".*"))


def test_carrying_on_sees_a_changed_photo_and_spares_a_foreign_file(detect, capsys):
    Rectangles.stop_at = 3
    assert detect("--out", "labels", "--format", "yolo") == 130
    Image.fromarray(picture(3)).save("in/@a.png")
    Image.fromarray(picture(1)).save("in/new.png")
    Path("labels/new.txt").write_text("mine")
    assert detect("--out", "labels", "--format", "yolo") == 1 and "new.txt exists" in capsys.readouterr().err
    Path("labels/new.txt").unlink()
    assert detect("--out", "labels", "--format", "yolo") == 0
    assert len(Path("labels/@a.txt").read_text().splitlines()) == 3


def test_a_journal_has_one_writer_and_outlives_a_kill(tmp_path):
    journal = Journal(tmp_path / "a")
    with pytest.raises(UserError, match="Another"):
        Journal(tmp_path / "a")
    journal.close(finished=True)
    code = (
        "import os, sys, pathlib; from mmicl.io.journal import Journal; path = pathlib.Path(sys.argv[1]);"
        "journal = Journal(path); journal.begin('x', path / 'x'); journal.finish('x'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a"]).returncode == 9
    assert Journal(tmp_path / "a").is_done("x", tmp_path / "x")


def test_streaming_is_lazy_over_frames_and_folders(detect):
    endless = (picture(number % 3)[:, :, ::-1] for number in count())
    assert [len(each.pred_instances) for each in islice(Rectangles().stream(endless), 4)] == [0, 1, 2, 0]
    assert len(Rectangles.seen) == 4
    write_clip("in/a.mp4", [picture(1)] * 6)
    samples = Rectangles().stream("in", score_thr=[0.5, 0.7])
    assert [(Path(each.img_path).name, each.get("time"), len(each.pred_instances)) for each in samples] == [
        *[("@a.png", None, 2), ("a.mp4", 0, 1), ("a.mp4", 1, 1), ("é.png", None, 1), ("none.png", None, 0)]
    ]
    with pytest.raises(UserError, match="one for each of 2"):
        Rectangles()(picture(), score_thr=[0.1, 0.2, 0.3])


def test_the_zoo_model_counts_the_person_in_a_clip(tmp_path):
    write_clip(tmp_path / "a.mp4", [np.asarray(Image.open(STORED / "astronaut.jpg"))] * 2)
    assert mmicl("detect", DEFAULT, tmp_path, "--counts", tmp_path / "counts.csv") == 0
    row = dict(zip(*table(tmp_path / "counts.csv")))
    assert (row["file"], row["person count"], row["dog count"]) == ("a.mp4", "1", "0")
