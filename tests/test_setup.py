import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import ROOT

from mmicl import stack
from mmicl.engine.recipe import DEFAULT_CONFIG
from mmicl.errors import UserError
from mmicl.process import sharing_cores


@pytest.fixture
def pip_calls(monkeypatch):
    calls = []

    def pip(*args, **env):
        calls.append((args, env))
        if args[0] == "wheel":
            folder = stack.Path(args[-1])
            folder.mkdir(parents=True)
            (folder / "mmcv.whl").touch()

    monkeypatch.setattr(stack, "_pip", pip)
    monkeypatch.setattr(stack, "_problem", lambda *args: "")
    return calls


def installed(monkeypatch, *names):
    monkeypatch.setattr(stack, "_installed", lambda *asked: next((name for name in asked if name in names), ""))


def test_a_working_stack_is_left_alone_the_fork_too(pip_calls, monkeypatch):
    installed(monkeypatch, "onedl-mmcv", "onedl-mmengine", "onedl-mmdetection", "openmim")
    stack.install_stack()
    assert pip_calls == []


@pytest.mark.parametrize(
    ("python", "present", "package"),
    [((3, 12), [], "mmdet"), ((3, 13), [], "onedl-mmdetection"), ((3, 12), ["onedl-mmcv"], "onedl-mmdetection")],
)
def test_the_fork_is_taken_on_a_new_python_or_beside_a_part_of_it(
    python, present, package, pip_calls, monkeypatch, own_cache
):
    installed(monkeypatch, *present)
    monkeypatch.setattr(stack, "sys", SimpleNamespace(version_info=python))
    stack.install_stack()
    assert [args[1].partition("==")[0] for args, _ in pip_calls if args[1].startswith(("mmdet", "onedl-mmdet"))] == [
        package
    ]


def test_a_broken_stack_is_reported_and_not_replaced(pip_calls, monkeypatch):
    installed(monkeypatch, "mmcv-lite", "mmengine", "mmdet")
    monkeypatch.setattr(stack, "_problem", lambda *args: "No module named 'mmcv._ext'")
    with pytest.raises(UserError, match=r"mmcv\._ext"):
        stack.install_stack()
    assert pip_calls == []


def test_mmcv_is_built_once_with_the_gpus_hidden(pip_calls, monkeypatch, own_cache):
    installed(monkeypatch)
    stack.install_stack()
    stack.install_stack()
    assert [env["CUDA_VISIBLE_DEVICES"] for args, env in pip_calls if args[0] == "wheel"] == [""]


@pytest.fixture
def mirror(tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_voc_is_fetched_checked_and_unpacked(voc, tmp_path, mirror, monkeypatch):
    spec = importlib.util.spec_from_file_location("download_voc", ROOT / "tools" / "download_voc.py")
    tool = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(tool)
    with tarfile.open(tmp_path / "voc.tar", "w") as tar:
        tar.add(voc / "VOC2007", "VOCdevkit/VOC2007")
    monkeypatch.setattr(tool, "SPLITS", {"2007": {"test": ("small", 5)}})
    archive = dict(url=f"{mirror}/voc.tar", md5="0" * 32)
    monkeypatch.setattr(tool, "DATASET_YEAR_DICT", dict(small=archive))
    with pytest.raises(UserError, match="corrupted"):
        tool.prepare("2007", tmp_path / "data", None)
    archive["md5"] = hashlib.md5((tmp_path / "voc.tar").read_bytes()).hexdigest()
    tool.prepare("2007", tmp_path / "data", None)
    assert len(list((tmp_path / "data" / "VOCdevkit" / "VOC2007" / "JPEGImages").iterdir())) == 5


def test_a_clone_has_no_symlink_and_its_build_holds_the_configs(tmp_path):
    source = shutil.copytree(
        ROOT,
        tmp_path / "clone",
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "data", "work_dirs", "build", "*.pth"),
    )
    assert not [path for path in [*source.rglob("*"), *ROOT.glob("mmicl/.mim/*")] if path.is_symlink()]
    subprocess.run([sys.executable, "setup.py", "-q", "build_py", "-d", tmp_path / "lib"], cwd=source, check=True)
    assert (tmp_path / "lib/mmicl/.mim/configs" / DEFAULT_CONFIG).is_file()
    assert (tmp_path / "lib/mmicl/report/page.html").is_file()


@pytest.mark.skipif(sys.platform != "linux" or torch.get_num_threads() < 2, reason="needs GNU OpenMP's threads")
def test_while_sharing_cores_openmp_has_more_threads_than_cores_and_afterwards_none_more(monkeypatch):
    """That is when it stops spinning. tools/benchmark.py times the effect."""

    def threads_reach(condition):
        return any(condition(len(list(Path("/proc/self/task").iterdir()))) or time.sleep(0.02) for _ in range(250))

    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    torch.ones(1 << 17)
    time.sleep(0.2)
    before = len(list(Path("/proc/self/task").iterdir()))
    with sharing_cores():
        assert threads_reach(lambda count: count > before + os.cpu_count())
    assert threads_reach(lambda count: count <= before)
