import errno
import json
import os
import pathlib

import pytest
import torch
from helpers import DEFAULT, ICL, assert_same_weights, build_runner, small_config, write_voc
from mmengine import ConfigDict
from torch.optim.optimizer import register_optimizer_step_post_hook

from mmicl.apis import Detector
from mmicl.errors import UserError
from mmicl.registry import DATASETS

# So that a few steps are enough to fill the memory.
EAGER = {"model.roi_head.refinement.memory.score_thr": 0.0, "model.roi_head.refinement.memory.bank.num_slots": 2}


@pytest.fixture(scope="module")
def trained(voc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return folder, build_runner(small_config(ICL, voc, folder, EAGER)).train().state_dict()


def test_scrambling_the_training_boxes_leaves_the_weights_bit_identical(trained, scenes, tmp_path, own_cache):
    voc = write_voc(tmp_path / "voc", scenes, lambda box: torch.randint(0, 90, (4,)).tolist())
    runner = build_runner(small_config(ICL, voc, tmp_path, EAGER))
    assert_same_weights(runner.train().state_dict(), trained[1])
    dataset = runner.train_dataloader.dataset
    assert [dataset.get_data_info(i)["instances"] for i in range(5)] == [[]] * 5
    assert dataset.get_data_info(4)["tags"] == []  # kept, as a negative


def test_the_checkpoint_is_plain_data_with_the_memory_and_without_the_backbone(trained):
    checkpoint = torch.load(trained[0] / "epoch_2.pth", weights_only=True)
    assert_same_weights(checkpoint["state_dict"], trained[1])
    assert checkpoint["state_dict"]["roi_head.refinement.memory.filled"][-1] == 2
    assert [name for name in checkpoint["state_dict"] if "backbone" in name] == ["backbone.fingerprint.digest"]
    assert checkpoint["meta"]["mmicl_format"] == 2


def test_a_resumed_run_ends_as_an_unbroken_one_and_runs_no_stored_config(trained, voc, tmp_path):
    checkpoint = torch.load(trained[0] / "epoch_1.pth")
    checkpoint["meta"]["config"] = f"open({str(tmp_path / 'ran')!r}, 'w')"
    torch.save(checkpoint, tmp_path / "start.pth")
    cfg = small_config(ICL, voc, tmp_path, EAGER | dict(resume=True, load_from=str(tmp_path / "start.pth")))
    assert_same_weights(build_runner(cfg).train().state_dict(), trained[1])
    assert not (tmp_path / "ran").exists()


def test_the_papers_recipe_resumes_with_amp_and_a_batch_of_four(voc, tmp_path):
    options = {"optim_wrapper.type": "AmpOptimWrapper", "optim_wrapper.loss_scale": "dynamic", "val_cfg": None}
    options |= {"val_dataloader": None, "val_evaluator": None, "train_dataloader.dataset.indices": 4}
    runner = build_runner(small_config("icl_vgg16_voc07", voc, tmp_path, options))
    updates = []
    handle = register_optimizer_step_post_hook(lambda *_: updates.append(runner.iter))
    weights = runner.train().state_dict()
    handle.remove()
    assert updates == [3, 7]
    options |= dict(resume=True, load_from=str(tmp_path / "epoch_1.pth"))
    resumed = build_runner(small_config("icl_vgg16_voc07", voc, tmp_path / "again", options))
    assert_same_weights(resumed.train().state_dict(), weights)


@pytest.mark.parametrize(("name", "views"), [(DEFAULT, 2), (ICL, 2), ("wsddn_vgg16_voc07", 10)])
def test_the_tta_flag(name, views, voc, tmp_path):
    cfg = small_config(name, voc, tmp_path, {"test_dataloader.dataset.indices": 1})
    cfg.model = ConfigDict(**cfg.tta_model, module=cfg.model)  # as mmdet's test script does
    cfg.test_dataloader.dataset.pipeline = cfg.tta_pipeline
    runner, seen = build_runner(cfg), []
    predict = runner.model.module.predict_proposals
    runner.model.module.predict_proposals = lambda *view: seen.append(predict(*view)) or seen[-1]
    assert "pascal_voc/mAP" in runner.test()
    assert len(seen) == views
    assert all((each.boxes - seen[0].boxes).abs().max() < 2 for each in seen)  # untrained heads hardly move a box


def test_a_memory_without_its_hook_is_an_error(voc, tmp_path):
    with pytest.raises(UserError, match="ICLMemoryHook"):
        build_runner(small_config(ICL, voc, tmp_path, dict(custom_hooks=[]))).train()


def test_weights_of_another_model_are_an_error(trained, voc, tmp_path):
    cfg = small_config(ICL, voc, tmp_path, {"model.num_classes": 3, "load_from": str(trained[0] / "epoch_2.pth")})
    with pytest.raises(UserError, match="do not fit the config"):
        build_runner(cfg).test()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file["state_dict"].pop("neck.bias"), r"neck\.bias: none in the checkpoint"),
        (lambda file: file["state_dict"]["backbone.fingerprint.digest"].add_(1), "other pretrained weights"),
        (lambda file: file["meta"].update(dataset_meta=dict(classes=["zebra"] * 20)), "class 0 is zebra"),
        (lambda file: file["meta"].update(mmicl_format=99), "newer mmicl"),
        (lambda file: file["meta"].update(weights_sha256="0"), "do not match their hash"),
        (lambda file: file.pop("state_dict"), "not a checkpoint of mmicl"),
    ],
)
def test_a_checkpoint_that_differs_in_any_way_is_an_error(damage, message, trained, voc, tmp_path):
    checkpoint = torch.load(trained[0] / "epoch_2.pth")
    damage(checkpoint)
    torch.save(checkpoint, tmp_path / "other.pth")
    with pytest.raises(UserError, match=message):
        build_runner(small_config(ICL, voc, tmp_path, EAGER | dict(load_from=str(tmp_path / "other.pth")))).test()


def test_a_stock_backbone_without_its_pretrained_weights_is_an_error(voc, tmp_path):
    missing = dict(type="Pretrained", checkpoint=str(tmp_path / "resnet.pth"))
    with pytest.raises(UserError, match=r"Cannot get the pretrained weights.*resnet\.pth"):
        build_runner(small_config("icl_r50-c4_voc07", voc, tmp_path, {"model.backbone.init_cfg": missing})).train()


@pytest.mark.parametrize("route", ["file", "url", "pretrained", "detect"])
def test_a_checkpoint_that_names_a_callable_is_refused(route, voc, tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # the usual advice to mmdet's users
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    bad = tmp_path / "hub" / "checkpoints" / "bad.pth"  # where a download is kept, so that none is made
    bad.parent.mkdir(parents=True)
    torch.save(dict(state_dict={}, hook=Payload()), bad)
    with pytest.raises(UserError, match="could run code"):
        if route == "detect":
            Detector(bad)
        elif route == "pretrained":
            options = {"model.backbone.init_cfg": dict(type="Pretrained", checkpoint=str(bad))}
            build_runner(small_config("icl_r50-c4_voc07", voc, tmp_path, options)).train()
        else:
            source = str(bad) if route == "file" else "http://127.0.0.1:0/bad.pth"
            build_runner(small_config(ICL, voc, tmp_path, dict(load_from=source))).test()
    assert not (tmp_path / "ran").exists()


def test_a_missing_data_set_names_the_path_and_the_remedy(tmp_path):
    with pytest.raises(UserError, match=r"nowhere/VOC2007/ImageSets/Main/trainval\.txt.*download_voc"):
        build_runner(small_config(ICL, tmp_path / "nowhere", tmp_path)).train()


def test_a_full_disk_leaves_no_half_written_checkpoint(voc, tmp_path, monkeypatch):
    def put(self, content, path):
        pathlib.Path(path).write_bytes(content[:99])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("mmengine.fileio.LocalBackend.put", put)
    with pytest.raises(UserError, match=r"epoch_1\.pth: No space left.*Free some space"):
        build_runner(small_config(ICL, voc, tmp_path)).train()
    assert not [*tmp_path.glob("*.pth"), *tmp_path.glob(".*")]


def test_without_native_bfloat16_everything_runs_in_float32(voc, tmp_path, float32):
    options = {"train_cfg.max_epochs": 1, "val_dataloader.dataset.indices": 1}
    runner, seen = build_runner(small_config(DEFAULT, voc, tmp_path, options)), set()
    for layer in (runner.model.backbone.vit.norm, runner.model.neck, runner.model.roi_head.embedding):
        layer.register_forward_hook(lambda _, __, output: seen.add(output[0].dtype))
    runner.train()
    assert seen == {torch.float32}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (DEFAULT, {"model.roi_head.refinement.miner": dict(type="mmicl.TopBoxMiner")}, "`miner` would never be called"),
        (DEFAULT, {"model.roi_head.refinement.loss_weights": [1, 1]}, "needs a `miner`"),
        (DEFAULT, {"model.roi_head.base_head": True}, "in WSDDN's place"),
        (DEFAULT, {"model.paste": None}, "`model.paste` is now a step"),
        (DEFAULT, {"model.num_classes": 3}, "The data has 20 classes"),
        (ICL, {"train_dataloader.batch_size": 2}, "work on one image's tags"),
    ],
)
def test_a_config_that_would_not_do_what_it_says_is_refused(name, options, message, voc, tmp_path):
    with pytest.raises(UserError, match=message):
        build_runner(small_config(name, voc, tmp_path, options)).train()


def test_a_set_without_boxes_is_not_scored(voc, tmp_path):
    with pytest.raises(UserError, match="have no boxes"):
        build_runner(small_config(DEFAULT, voc, tmp_path, {"test_dataloader.dataset.indices": [4]})).test()


def test_a_researchers_own_files_train_under_their_own_classes(scenes, tmp_path):
    dataset = dict(type="mmicl.CocoTagDataset", ann_file=str(scenes / "boxes.json"), data_prefix=dict(img=""))
    built, content = DATASETS.build(dataset), json.loads((scenes / "boxes.json").read_text())
    assert built.metainfo["classes"] == ("face", "flower", "house")
    assert built.get_data_info(0)["tags"] == sorted(
        {x["category_id"] for x in content["annotations"] if not x["image_id"]}
    )
    with pytest.raises(UserError, match="in its order: face, flower, house"):
        DATASETS.build(dict(dataset, metainfo=dict(classes=["house", "face"])))

    xml = write_voc(tmp_path, scenes) / "VOC2007" / "Annotations" / "000001.xml"
    xml.write_text(xml.read_text().replace("<name>", "<name>toy "))
    with pytest.raises(UserError, match="is not one of VOC's classes"):
        DATASETS.build(small_config(DEFAULT, tmp_path, "").train_dataloader.dataset)
