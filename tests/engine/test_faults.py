"""Runs that are killed, share a cache, or diverge."""

import os
import signal
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, assert_same_weights, build_runner, small_config

from mmicl.errors import UserError

OPTIONS = {"model.roi_head.refinement.memory.score_thr": 0.0, "train_cfg.max_epochs": 3}
OPTIONS |= dict.fromkeys(("val_cfg", "val_dataloader", "val_evaluator"))

# Imported by the config. Kills its process at the moment that $KILL names, and counts the steps.
SABOTAGE = """
import builtins, os, pathlib, signal
import mmengine.fileio
from mmicl.models import TagDetector

def count(moment, file=None, content=b""):
    counts[moment] = counts.get(moment, 0) + 1
    if os.environ.get("KILL") == f"{moment} {counts[moment]}":
        if file:
            with real_open(file, "wb") as half:
                half.write(content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)

counts, real_open, write = {}, open, pathlib.Path.write_bytes
put, loss = mmengine.fileio.LocalBackend.put, TagDetector.loss

def opening(file, mode="r", *args, **kwargs):
    if str(file).endswith("last_checkpoint") and mode == "w":
        count("pointer", file)
    return real_open(file, mode, *args, **kwargs)

builtins.open = opening
pathlib.Path.write_bytes = lambda path, content: count("cache", path, content) or write(path, content)
mmengine.fileio.LocalBackend.put = lambda self, content, path: count("save", path, content) or put(self, content, path)
TagDetector.loss = lambda *args: count("step") or print("step", flush=True) or loss(*args)
"""


def config(voc, work_dir):
    return small_config("icl_dinov2-s_voc07", voc, work_dir, OPTIONS)


@pytest.fixture(scope="module")
def unbroken(voc, tmp_path_factory):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in the processes below; sums depend on the number of threads
    try:
        return build_runner(config(voc, tmp_path_factory.mktemp("unbroken"))).train().state_dict()
    finally:
        torch.set_num_threads(threads)


def start(voc, folder, kill=""):
    cfg = config(voc, folder)
    cfg.custom_imports = dict(imports=["sabotage"])
    folder.mkdir(exist_ok=True)
    (folder / "sabotage.py").write_text(SABOTAGE)
    if not (folder / "mine.py").exists():
        cfg.dump(folder / "mine.py")
    env = os.environ | dict(KILL=kill, PYTHONPATH=str(folder), OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    command = [sys.executable, ROOT / "tools" / "train.py", folder / "mine.py", "--resume"]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def finish(process):
    """The exit status and the number of steps."""
    steps = process.communicate(timeout=240)[0].splitlines().count("step")
    return process.returncode, steps


@pytest.mark.skipif(torch.cuda.is_available(), reason="only the CPU repeats a run bit for bit")
def test_after_each_kill_the_same_command_carries_on_to_the_unbroken_weights(unbroken, voc, tmp_path, own_cache):
    def run(kill=""):
        return finish(start(voc, tmp_path / "run", kill))

    assert run("cache 3") == (-signal.SIGKILL, 0)
    assert sorted(file.suffix for file in own_cache.glob("features/*/*")) == ["", "", ".partial"]
    assert run("pointer 1") == (-signal.SIGKILL, 5)  # the first epoch is saved, and last_checkpoint is empty
    assert run("save 1") == (-signal.SIGKILL, 5)  # the second is half saved
    assert run("step 8") == (-signal.SIGKILL, 7)  # in the third
    for scratch in (left := list(tmp_path.rglob("*.partial"))):
        os.utime(scratch, (0, 0))
    assert run() == (0, 5)
    assert_same_weights(torch.load(tmp_path / "run" / "epoch_3.pth")["state_dict"], unbroken)
    assert unbroken["roi_head.refinement.memory.slots"].any()
    assert len(left) == 2 and not any(scratch.exists() for scratch in left)


@pytest.mark.skipif(torch.cuda.is_available(), reason="only the CPU repeats a run bit for bit")
def test_two_runs_fill_one_cache_at_once_and_the_same_seed_gives_the_same_weights(unbroken, voc, tmp_path, own_cache):
    runs = [start(voc, tmp_path / name) for name in "ab"]
    assert list(map(finish, runs)) == [(0, 15)] * 2
    for name in "ab":
        assert_same_weights(torch.load(tmp_path / name / "epoch_3.pth")["state_dict"], unbroken)
    assert len(list(own_cache.glob("features/*/*"))) == 5


@pytest.mark.parametrize(
    ("step", "message"), [(6, r"loss is not finite on the batch .*00000\d\.jpg"), (9, "weights are not")]
)
def test_a_run_that_diverges_stops_and_keeps_its_last_good_checkpoint(step, message, voc, tmp_path):
    runner = build_runner(config(voc, tmp_path))
    runner.model.neck.bias.register_hook(lambda gradient: gradient * torch.nan if runner.iter == step else gradient)
    with pytest.raises(UserError, match=message):
        runner.train()
    assert [file.name for file in tmp_path.glob("*.pth")] == ["epoch_1.pth"]
    weights = torch.load((tmp_path / "last_checkpoint").read_text())["state_dict"]
    assert all(values.isfinite().all() for values in weights.values())


def test_a_disk_that_fills_up_under_the_cache_leaves_no_entry_and_names_the_remedy(
    voc, tmp_path, own_cache, monkeypatch
):
    def write_bytes(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", write_bytes)
    with pytest.raises(UserError, match=r"No space left on device\. Free some space"):
        build_runner(config(voc, tmp_path)).train()
    assert not list(own_cache.glob("features/*/*"))
