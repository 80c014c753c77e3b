"""Copies the configs and tools to where mim looks for them. Everything else is in setup.cfg."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithMim(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, "mmicl", ".mim")
            shutil.rmtree(target, ignore_errors=True)
            for folder in ("configs", "tools"):
                shutil.copytree(folder, target / folder, ignore=shutil.ignore_patterns("__pycache__"))
            shutil.copy("model-index.yml", target)


setup(cmdclass=dict(build_py=BuildWithMim))
