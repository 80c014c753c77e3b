"""mmcv, mmengine, mmdet and mim: ``mmicl setup`` installs them, and our commands import them."""

import gc
import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from mmicl.cache import cache_root
from mmicl.errors import UserError

# Import name: the pinned release, and the distributions that may already provide it.
STACK = {
    "mmengine": ("mmengine==0.10.7", ("mmengine", "mmengine-lite", "onedl-mmengine")),
    "mmcv": ("mmcv==2.1.0", ("mmcv", "mmcv-lite", "mmcv-full", "onedl-mmcv")),
    "mmdet": ("mmdet==3.3.0", ("mmdet", "onedl-mmdetection")),
}
# mmcv 2.1.0's setup.py fails from Python 3.13 on, so there the maintained fork takes the place of all three.
FORK = {"mmengine": "onedl-mmengine==0.10.12", "mmcv": "onedl-mmcv==2.3.6", "mmdet": "onedl-mmdetection==3.5.1"}
# mmcv's build, mmengine and mim import pkg_resources, which setuptools 81 dropped.
SETUPTOOLS = "setuptools<81"
# mim goes in without its declared dependencies: one of them, opendatalab, downgrades setuptools, requests and rich.
MIM_NEEDS = ("click", "colorama", "model-index", "pandas", "requests", "rich", "tabulate", SETUPTOOLS)
IMPORT = ("-c", "import mmcv.ops, mmdet.models")


def import_stack() -> None:
    """Import them at the start of a program, with the garbage collector off.

    The imports make a million objects that last. Searching them again and again for cycles takes 3 seconds of 8.
    """
    if not all(map(find_spec, STACK)):
        raise UserError("MMDetection is not installed. Run `mmicl setup` first.")
    if "mmicl.apis" not in sys.modules:
        gc.disable()
        importlib.import_module("mmicl.apis")
        gc.freeze()
        gc.enable()


def install_stack() -> None:
    """Install what is missing. Nothing that the user installed is replaced."""
    missing = [name for name, (_, providers) in STACK.items() if not _installed(*providers)]
    fork = sys.version_info >= (3, 13) or _installed(*(pin.partition("==")[0] for pin in FORK.values()))
    for name in missing:
        pin = FORK[name] if fork else STACK[name][0]
        print(f"Installing {pin}", flush=True)
        _pip("install", str(_mmcv_wheel(pin)) if name == "mmcv" else pin, SETUPTOOLS)

    problem = _problem(*IMPORT)
    if missing and ("libGL" in problem or "libgthread" in problem):
        print("This machine has no graphics libraries: switching to OpenCV's headless build", flush=True)
        _pip("uninstall", "--yes", "opencv-python")
        _pip("install", "--force-reinstall", "--no-deps", "opencv-python-headless")
        problem = _problem(*IMPORT)
    if problem:
        raise UserError(
            f"mmcv, mmengine and mmdet are installed but do not work together: {problem}\n"
            "Uninstall the three and run `mmicl setup` again, or use a new virtual environment."
        )

    if not _installed("openmim", "onedl-mim"):
        print("Installing mim", flush=True)
        _pip("install", *MIM_NEEDS)
        _pip("install", "--no-deps", "openmim==0.3.9")
    if problem := _problem("-m", "mmicl.cli.kernels"):
        raise UserError(f"mmicl does not run on the installed packages: {problem}\nUse a new virtual environment.")
    print("Ready:", ", ".join(_installed(*providers) for _, providers in STACK.values()))


def _installed(*distributions: str) -> str:
    """Name and version of the first of these that is installed, or an empty string."""
    found = (dist for name in distributions for dist in metadata.distributions(name=name))
    return next((f"{dist.name} {dist.version}" for dist in found), "")


def _problem(*args: str) -> str:
    """The last line of the error from a new interpreter with these arguments, or an empty string."""
    run = subprocess.run([sys.executable, *args], capture_output=True, text=True)
    return (run.stderr.strip() or f"exit status {run.returncode}").splitlines()[-1] if run.returncode else ""


def _mmcv_wheel(pin: str) -> Path:
    """Compile mmcv's CPU ops, once for each torch and Python. pip's own cache would serve it to another torch."""
    build = f"{pin.replace('==', '-')}-torch-{metadata.version('torch')}-{sysconfig.get_config_var('SOABI')}"
    folder = cache_root() / "wheels" / build
    if not any(folder.glob("*.whl")):
        if os.name != "nt" and not shutil.which(os.environ.get("CXX", "c++").split()[0]):
            raise UserError("mmcv needs a C++ compiler. Install g++ or Xcode's command line tools, then run again.")
        print(f"Compiling mmcv: 4 to 6 minutes on 2 cores, once. The wheel is kept in {folder}", flush=True)
        _pip("install", SETUPTOOLS, "wheel", "ninja")
        _pip(
            *("wheel", pin, "--no-deps", "--no-build-isolation", "--no-cache-dir", "--wheel-dir", str(folder)),
            # With no GPU in sight mmcv builds its CPU ops alone, and needs no nvcc. mmicl uses none of its GPU ops.
            CUDA_VISIBLE_DEVICES="",
            FORCE_CUDA="0",
            CFLAGS="-g0 -O1",
            CXXFLAGS="-g0 -O1",
            MAX_JOBS=str(min(os.cpu_count() or 1, 8)),
            PATH=sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", ""),
        )
    return next(folder.glob("*.whl"))


def _pip(*args: str, **env: str) -> None:
    if subprocess.run([sys.executable, "-m", "pip", "--quiet", *args], env=os.environ | env).returncode:
        raise UserError(f"`pip {' '.join(args)}` failed. Mend the cause that it gives above and run again.")
