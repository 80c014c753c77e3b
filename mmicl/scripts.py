"""Run MMDetection's own command-line scripts, which it installs for mim."""

import runpy
from pathlib import Path

from mmicl.errors import UserError
from mmicl.stack import import_stack


def run_mmdet_script(name: str) -> None:
    """Run ``tools/<name>`` of the installed mmdet on this process's arguments, so that its flags stay the standard."""
    try:
        import_stack()
    except UserError as error:
        raise SystemExit(f"error: {error}") from None
    import mmdet

    runpy.run_path(str(Path(mmdet.__file__).parent / ".mim" / "tools" / name), run_name="__main__")
