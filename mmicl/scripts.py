"""Run MMDetection's own command-line scripts, which it installs for mim."""

import runpy
from importlib.util import find_spec
from pathlib import Path


def run_mmdet_script(name: str) -> None:
    """Run ``tools/<name>`` of the installed mmdet on this process's arguments, so that its flags stay the standard."""
    spec = find_spec("mmdet")
    if spec is None or spec.origin is None:
        raise SystemExit("error: MMDetection is not installed. Run `mmicl setup`.")
    runpy.run_path(str(Path(spec.origin).parent / ".mim" / "tools" / name), run_name="__main__")
