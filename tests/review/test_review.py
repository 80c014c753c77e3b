"""The review page's server, on a made-up run. What it saves is read back as `fit --boxes` reads it."""

import io
import json
import socket
import sys
import time
from itertools import islice

import pytest
from filelock import FileLock
from helpers import mmicl
from PIL import Image
from pycocotools.coco import COCO

from mmicl.cli.main import _parser
from mmicl.errors import UserError
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.review import corrections, state
from mmicl.review.server import create_app
from mmicl.review.state import Review
from mmicl.review.training import fit_command

ODD = "<b>{{猫}}"
CLASSES = [ODD, "cat", "dog"]
TAGS = [[1], [1], [1], [1, 2], [2], [2], [0], [0], [0], []]
CAT = ["cat", [1.5, 2.0, 30.0, 20.25], None, False]


def edit(**changes):
    return dict(boxes=[], done=False, tags=None, rejected=[], settled=[]) | changes


def change(path, function):
    content = json.loads(path.read_text())
    function(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def run(tmp_path):
    """Each tag has one box, but photo 4 has three. The odd class is doubtful."""
    photos, run = tmp_path / "photos", tmp_path / "run"
    for folder in (photos, run):
        folder.mkdir()
    for i in range(len(TAGS)):
        Image.new("RGB", (60, 40), (20 * i, 0, 0)).save(photos / f"{i}.png")
    size = dict(width=60, height=40)
    boxes = [(i, label) for i, tags in enumerate(TAGS) for label in tags] + [(4, 2)] * 2
    files = dict(
        train=dict(
            metainfo=dict(classes=CLASSES),
            data_list=[dict(img_path=str(photos / f"{i}.png"), tags=tags, **size) for i, tags in enumerate(TAGS)],
        ),
        boxes=dict(
            images=[dict(id=i, file_name=f"{i}.png", **size) for i in range(len(TAGS))],
            categories=[dict(id=i, name=name) for i, name in enumerate(CLASSES)],
            annotations=[dict(image_id=i, category_id=label, bbox=[5, 5, 9, 9], score=0.9) for i, label in boxes],
        ),
        report=dict(
            classes={name: dict(doubtful=name == ODD, reasons=[]) for name in CLASSES},
            disputed=[
                {"photo": "0.png", "class": "cat", "kind": "unseen", "score": 0.4, "box": [5, 5, 14, 14]},
                {"photo": "9.png", "class": "dog", "kind": "untagged", "score": 0.99, "box": [5, 5, 14, 14]},
            ],
            command=dict(photos=str(photos), tags="/t.csv", captions=None, classes=None, boxes=[], size=504, seed=0),
        ),
    )
    for name, content in files.items():
        (run / f"{name}.json").write_text(json.dumps(content))
    return run


def page(run):
    return create_app(Review(run)).test_client()


def save(client, name, new, base=None):
    return client.post("/api/edit", json=dict(name=name, edit=new, base=base))


def photo(client, index):
    return client.get(f"/api/photos/{client.get('/api/summary').json['stamp']}/{index}").json


def queue(client, kind, **options):
    return [item["photo"] for item in client.get(f"/api/queue/{kind}", query_string=options).json]


def test_edits_are_a_coco_file_that_fit_reads_and_that_a_restart_restores(run):
    client = page(run)
    edits = {
        0: edit(boxes=[CAT], done=True),
        1: edit(boxes=[CAT], rejected=[["cat", [5, 5, 14, 14], None, False]]),
        2: edit(tags=[ODD], settled=["cat"]),
        3: edit(tags=[]),
        4: edit(done=True),
    }
    assert [save(client, f"{i}.png", each).status_code for i, each in edits.items()] == [200] * 5
    assert {i: photo(page(run), i)["edit"] for i in edits} == edits

    coco = COCO(run / "corrections.json")
    assert [(each["bbox"], "score" in each) for each in coco.anns.values()] == [([1.5, 2, 28.5, 18.25], False)] * 2
    read = read_tags(PhotoFolder(run.parent / "photos"), run / "corrections.json", with_boxes=True)
    assert not read.problems
    assert [[read.classes[i] for i in each] for each in read.labels.values()] == [["cat"], ["cat"], [ODD], [], []]
    assert [each.partly_done for each in read.reviewed.values()] == [False, True, True, True, False]

    save(client, "0.png", None, edits[0])
    assert queue(page(run), "edited") == [4, 3, 2, 1]


def test_no_edit_is_lost_to_another_window_another_program_or_a_full_disk(run, monkeypatch):
    client, first = page(run), edit(boxes=[CAT])
    save(client, "0.png", first)
    assert save(client, "0.png", edit(done=True)).status_code == 409
    assert save(client, "0.png", first).status_code == 200  # the same again, as after a lost answer

    def add_foreign(coco):
        coco["images"].append(dict(id=7, file_name="gone.png"))
        coco["categories"].append(dict(id=7, name="emu"))
        coco["annotations"].append(dict(id=7, image_id=7, category_id=7, bbox=[1, 2, 3, 4]))

    change(run / "corrections.json", add_foreign)
    save(client, "1.png", first)
    kept = Review(run).corrections.edits()
    assert (list(kept), kept["gone.png"].boxes[0][:2]) == (["0.png", "gone.png", "1.png"], ("emu", (1, 2, 4, 6)))

    def full(path, content):
        raise UserError("No space left")

    monkeypatch.setattr(corrections, "write_atomically", full)
    assert save(client, "2.png", first).json == dict(error="No space left")
    assert photo(client, 2)["edit"] is None


@pytest.mark.parametrize(
    "bad",
    [
        {},
        edit(tags=["emu"]),
        edit(boxes=[["emu", *CAT[1:]]]),
        edit(boxes=[["cat", [70, 0, 80, 9], None, False]]),
        edit(boxes=[["cat", [0, 0, float("nan"), 9], None, False]]),
        edit(boxes=[["cat", [0, 0, 9], None, False]]),
        "text",
    ],
)
def test_a_bad_edit_is_refused(run, bad):
    assert save(page(run), "0.png", bad).status_code == 400
    assert not (run / "corrections.json").exists()


def test_the_doubtful_class_comes_first_and_then_the_classes_take_turns(run):
    client = page(run)
    items = client.get("/api/queue/teach").json
    assert [item["tag"] for item in items[:4]] == [ODD, ODD, ODD, "cat"]
    assert [item["photo"] for item in items[3:]][::6] == [3, 9]  # two classes at once; and last, no tag
    assert sorted(item["photo"] for item in items) == list(range(10))
    assert queue(client, "teach", only="dog") == [3, 4, 5]
    for name in ("6.png", "7.png", "8.png"):
        save(client, name, edit(boxes=[[ODD, *CAT[1:]]], done=True))
    assert queue(client, "teach") == [item["photo"] for item in items[3:]]
    assert [tag for _, tag in islice(Review(run).order({0: ["cat"], 6: [ODD] * 9}), 1)] == ["dog"]


def test_boxes_that_fit_was_given_are_where_an_edit_starts(run):
    drawn = dict(drawn=[dict(bbox=CAT[1], bbox_label=1)], partly_drawn=False)
    change(run / "train.json", lambda train: train["data_list"][0].update(drawn))
    client = page(run)
    assert photo(client, 0)["given"] == edit(boxes=[CAT], done=True)
    assert 0 not in queue(client, "teach") + queue(client, "spot")


def test_disputes_come_surest_first_and_leave_when_answered(run):
    client = page(run)
    assert queue(client, "disputed") == [9, 0]
    assert save(client, "9.png", edit(settled=["dog"])).json["disputed"] == 1
    assert queue(page(run), "disputed") == [0]
    assert queue(client, "named", text="3.PNG") == [3]


def test_the_spot_check_gives_wilsons_interval_and_belongs_to_one_model(run):
    client = page(run)
    stamp = client.get("/api/summary").json["stamp"]
    for place in range(10):
        client.post("/api/answer", json=dict(stamp=stamp, place=place, right=place < 8))
    interval = pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert page(run).get("/api/summary").json["spot_check"] == dict(right=8, checked=10, total=12, interval=interval)
    change(run / "boxes.json", lambda coco: coco["annotations"].pop())
    assert page(run).get("/api/summary").json["spot_check"]["checked"] == 0
    assert page(run).post("/api/answer", json=dict(stamp=stamp, place=0, right=True)).status_code == 409


def test_it_answers_only_its_own_page_and_serves_only_the_runs_photos(run):
    client = page(run)
    pictures = f"/pictures/{client.get('/api/summary').json['stamp']}"
    picture = Image.open(io.BytesIO(client.get(f"{pictures}/5/screen").data))
    assert picture.size == (60, 40) and picture.getpixel((9, 9)) == pytest.approx((100, 0, 0), abs=3)
    for path in (f"{pictures}/10/screen", f"{pictures}/-1/screen", "/static/../server.py", "/boxes.json"):
        assert client.get(path).status_code == 404
    assert client.get("/api/summary", headers=dict(Host="other.test")).status_code == 400
    body = dict(name="0.png", edit=edit(), base=None)
    for headers in (dict(Origin="http://localhost:1"), dict(Origin="null"), {"Sec-Fetch-Site": "cross-site"}):
        assert client.post("/api/edit", json=body, headers=headers).status_code == 403
        assert client.get(f"{pictures}/5/screen", headers=headers).status_code == 403
    assert client.post("/api/edit", data=json.dumps(body), content_type="text/plain").status_code == 415
    assert not (run / "corrections.json").exists()
    assert client.post("/api/edit", json=body, headers=dict(Origin="http://localhost")).status_code == 200


def test_training_repeats_the_command_with_the_corrections_once_and_last(run):
    own = run / "corrections.json"
    stored = dict(boxes=[str(own), "/few.json"], tags=None, captions="/c.csv", classes="-a,b", seed=3)
    change(run / "report.json", lambda report: report["command"].update(stored))
    args = _parser().parse_args(fit_command(Review(run).run, corrected=True)[3:])
    assert list(map(str, args.boxes)) == ["/few.json", str(own)]
    assert (args.tags, args.classes, args.seed, args.size, args.out, args.overwrite) == (
        None,
        "-a,b",
        3,
        504,
        run,
        True,
    )
    assert str(own) not in fit_command(Review(run).run, corrected=False)


def test_training_shows_progress_and_failure_and_then_before_and_after(run, monkeypatch):
    client = page(run)

    def train(code):
        monkeypatch.setattr(state, "fit_command", lambda *_, **__: [sys.executable, "-c", f"import sys, time; {code}"])
        client.post("/api/training", json=dict(run=True))

    def wait_for(key, value):
        for _ in range(1000):
            if (status := client.get("/api/training").json)[key] == value:
                return status
            time.sleep(0.01)
        pytest.fail(str(status))

    train("print('progress: Seeds: cat: 3/9', file=sys.stderr); time.sleep(30)")
    assert wait_for("done", 3)["stage"] == "Seeds: cat"
    client.post("/api/training", json=dict(run=False))
    wait_for("state", "stopped")
    train("sys.exit('error: no room')")
    assert wait_for("state", "failed")["error"] == "error: no room"

    change(run / "boxes.json", lambda coco: [each.update(bbox=[1, 1, 2, 2]) for each in coco["annotations"]])
    change(run / "report.json", lambda report: report["classes"][ODD].update(doubtful=False))
    change(run / "report.json", lambda report: report.update(val=dict(AP50=0.5, classes={ODD: dict(AP50=0.25)})))
    train("pass")
    compared = wait_for("state", "done")["comparison"]
    assert [compared["classes"][0][side]["doubtful"] for side in ("before", "after")] == [True, False]
    assert (compared["mean_ap"], compared["classes"][0]["after"]["AP50"]) == (dict(before=None, after=0.5), 0.25)
    assert [compared["photos"][0][side][0][:2] for side in ("before", "after")] == [
        [ODD, [5, 5, 14, 14]],
        [ODD, [1, 1, 3, 3]],
    ]
    assert photo(client, 0)["found"][0][1] == [1, 1, 3, 3]


def test_the_command_says_why_it_cannot_start(run, capsys):
    def refusal(*options):
        assert mmicl("review", run, "--no-browser", *options) == 1
        return capsys.readouterr().err

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in refusal("--port", taken.getsockname()[1])
    with FileLock(run / "work" / "review.lock"):
        assert "Another `mmicl review`" in refusal()
    (run.parent / "photos").rename(run.parent / "moved")
    assert "no longer in" in refusal()
    (run / "corrections.json").write_text("{")
    assert "not a whole COCO file" in refusal()
    (run / "report.json").write_text("{}")
    assert "damaged" in refusal()
    (run / "report.json").rename(run / "model.pth")
    assert "Run `mmicl fit` again" in refusal()
    (run / "model.pth").unlink()
    assert "not a finished run" in refusal()
