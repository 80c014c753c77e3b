"""The model zoo, publishing, and files that earlier releases wrote."""

import runpy
import shutil
import socket
import ssl
from pathlib import Path

import pytest
import torch
from helpers import ICL, ROOT, STORED, assert_same_weights, build_runner, small_config
from mmdet.apis import DetInferencer
from mmengine import Config

from mmicl import zoo
from mmicl.apis import Detector, Retriever
from mmicl.engine.model_file import load_model
from mmicl.engine.publish import logged_results, publish
from mmicl.errors import UserError
from mmicl.files import file_digest
from mmicl.models.migration import current_weights
from mmicl.registry import MODELS
from mmicl.zoo.index import read_metafile

TOOL = runpy.run_path(str(ROOT / "tools" / "model_zoo.py"))
PUBLISHED = {model["Name"]: model for model in TOOL["models"]() if "Weights" in model}


def test_the_page_is_what_the_metafiles_say():
    assert (ROOT / "docs" / "model_zoo.md").read_text(encoding="utf-8") == TOOL["page"](), "run tools/model_zoo.py"


def test_the_metafiles_list_every_config_but_the_ablations_and_every_file_of_the_zoo():
    configs = {
        path for path in ROOT.glob("configs/[a-z]*/*.py") if not path.stem.endswith(("-train", "queue_flickr8k"))
    }
    assert {ROOT / model["Config"] for model in TOOL["models"]()} == configs
    files = list(ROOT.glob("mmicl/zoo/*.pth"))
    assert {ROOT / model["Weights"] for model in PUBLISHED.values()} == set(files)
    sizes = [file.stat().st_size for file in files]
    assert max(sizes) <= 12e6 and sum(sizes) <= 40e6


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model_opens_by_name_and_has_its_configs_model_and_its_logs_scores(name):
    entry = PUBLISHED[name]
    cfg, loaded = Config.fromfile(ROOT / entry["Config"]), (Retriever if "brivl" in name else Detector)(name)
    built = MODELS.build(cfg.model).to(loaded.model.data_preprocessor.device).eval()
    built.load_state_dict(torch.load(loaded.path)["state_dict"])
    if isinstance(loaded, Detector):  # a file of format 1 spells the same model in other words
        expected, loaded.model = loaded(STORED / "astronaut.jpg").pred_instances, built
        torch.testing.assert_close(
            dict(loaded(STORED / "astronaut.jpg").pred_instances.items()), dict(expected.items())
        )
    logged = {
        each["Dataset"]: each["Metrics"] for each in logged_results((ROOT / entry["Metadata"]["Log"]).read_text(), cfg)
    }
    assert entry["Results"] and all(
        each["Metrics"].items() <= logged[each["Dataset"]].items() for each in entry["Results"]
    )


@pytest.mark.parametrize(("kind", "name"), [(Detector, "icl_dinov2-s_voc07"), (Retriever, "brivl_dinov2-s_flickr8k")])
def test_once_downloaded_a_model_needs_no_network(kind, name, monkeypatch):
    online = kind(name).model.state_dict()
    for owner, method in ((socket, "getaddrinfo"), (socket.socket, "connect"), (ssl.SSLSocket, "send")):
        monkeypatch.setattr(owner, method, lambda *_, **__: pytest.fail("used the network"))
    assert_same_weights(kind(name).model.state_dict(), online)


def test_a_damaged_file_in_the_zoo_is_refused(tmp_path, monkeypatch):
    (tmp_path / "mine-0123abcd.pth").write_bytes(b"damaged")
    monkeypatch.setattr(zoo, "__file__", str(tmp_path / "__init__.py"))
    with pytest.raises(UserError, match="does not match the hash in its name"):
        Detector("mine")


def test_a_users_run_is_published_with_its_scores_and_without_its_paths(voc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"log_level": "INFO", "default_hooks.logger.interval": 5, "experiment_name": "published"}
    cfg = small_config("icl_dinov2-s_voc07", voc, tmp_path / "run", options)
    cfg.test_evaluator[0].iou_thrs = 0.05  # so that ten steps score above 0
    cfg.dump("mine.py")
    runner = build_runner(cfg)
    weights, scores = runner.train().state_dict(), runner.test()
    Path("metafile.yml").write_text("Models:\n- Name: other\n- Name: mine\n  In Collection: Mine\n")
    options = dict(logs=[Path(runner.logger.log_file)], hardware="<b>a laptop", out_dir=Path("out"), half=False)
    options["metafile"] = Path("metafile.yml")

    path = publish(Path("mine.py"), Path("run/epoch_2.pth"), **options)
    assert path.name == f"mine-{file_digest(path)[:8]}.pth"
    assert set(torch.load(path)) == {"meta", "state_dict"}
    assert_same_weights(Detector(path).model.state_dict(), weights)
    other, mine = read_metafile(Path("metafile.yml"))["Models"]
    assert (other, mine["In Collection"], mine["Weights"]) == (dict(Name="other"), "Mine", str(path))
    assert mine["Results"][0]["Metrics"]["mAP"] == pytest.approx(100 * scores["pascal_voc/mAP"], abs=0.06)
    assert [(result["Dataset"], next(iter(result["Metrics"]))) for result in mine["Results"]] == [
        ("test", "mAP"),
        ("trainval", "CorLoc"),
    ]
    card = path.with_suffix(".md").read_text()
    assert "\n    aeroplane\n" in card and all(line.startswith("    ") for line in card.splitlines() if "<b>" in line)
    assert not any(str(voc.parent).encode() in file.read_bytes() for file in Path("out").iterdir())

    with pytest.raises(UserError, match="is not the config of"):
        publish(ROOT / "configs/icl/icl_dinov2-s_voc07.py", Path("run/epoch_2.pth"), **options)
    content, needle = path.read_bytes(), weights["neck.bias"].cpu().numpy().tobytes()
    path.write_bytes(content.replace(needle, bytes(len(needle))))
    with pytest.raises(UserError, match="do not match their hash"):
        Detector(path)


@pytest.mark.parametrize("name", [file.name for file in sorted(STORED.glob("*.pth"))])
def test_a_stored_checkpoint_opens_whole(name, float32):
    detector, stored = Detector(STORED / name, device="cpu"), torch.load(STORED / name)
    assert stored["meta"]["mmicl_format"] == int(name.split("-")[1])
    assert_same_weights(detector.model.state_dict(), current_weights(stored["state_dict"]))
    assert detector.classes[:2] == ["aeroplane", "bicycle"]
    inferencer = DetInferencer(weights=str(STORED / name), device="cpu", show_progress=False)  # knows no migration
    found = inferencer(str(STORED / "astronaut.jpg"), return_datasamples=True)["predictions"][0].pred_instances
    expected = detector(STORED / "astronaut.jpg").pred_instances  # decoded by Pillow, and not by OpenCV
    torch.testing.assert_close(found.scores[:5], expected.scores[:5], rtol=0.03, atol=0)


def test_a_stored_run_resumes_under_todays_config_and_its_own_says_what_to_do(voc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(voc, "data/VOCdevkit")
    stored = torch.load(STORED / "format-1-epoch.pth")
    Path("config.py").write_text(stored["meta"]["cfg"])
    old = Config.fromfile("config.py")
    with pytest.raises(UserError, match="is now a step of the training pipeline"):
        build_runner(old).train()

    cfg = small_config(ICL, voc, "run", dict(resume=True, load_from=str(STORED / "format-1-epoch.pth")))
    cfg.model = load_model(STORED / "format-1-epoch.pth")[1]
    build_runner(cfg).train()
    states = torch.load("run/epoch_2.pth")["optimizer"]["state"].values()
    assert {int(state["step"]) for state in states} == {10} and not Path("run/epoch_1.pth").exists()
