import hashlib
import importlib.util
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest
from helpers import ROOT

from mmicl import stack
from mmicl.errors import UserError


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
