"""The exported model, in float32 and int8, beside ``mmicl detect``."""

import sys
from collections.abc import Callable
from pathlib import Path

from mmicl.export.check import open_session, run_session
from mmicl.io.images import read_photo

from .default_recipe import BIN, MODEL, _backbone_pass, _command
from .inputs import Inputs
from .measure import Bench, mmicl_command, run

FIRST_BOX = (
    "import sys, numpy, onnxruntime; from PIL import Image; image = numpy.asarray(Image.open(sys.argv[2]));"
    "print(onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(image=image))[0][0])"
)


def _detect(model: Path, folder: Path) -> Callable:
    session = open_session(model)
    return lambda: [run_session(session, read_photo(path).pixels) for path in folder.iterdir()]


def onnx(bench: Bench, inputs: Inputs) -> None:
    models = {"ONNX": inputs.folder / "float32.onnx", "ONNX in int8": inputs.folder / "int8.onnx"}
    for model in models.values():
        run(BIN / "mmicl", "export", MODEL, "--out", model, *["--int8"] * (model.stem == "int8"))
    baseline, photo = _backbone_pass(bench, inputs), min(inputs.photos["500 px"].iterdir())
    for size, folder in inputs.photos.items():
        timing = bench.time(mmicl_command, "detect", MODEL, folder)
        bench.row("`mmicl detect`, a photo", size, timing.per(inputs.photo_count), baseline)
        for name, model in models.items():
            timing = bench.time(_detect, model, folder).per(inputs.photo_count)
            bench.row(f"{name}, a photo", size, timing, baseline, memory=False)  # this process holds torch too
    baseline = bench.time(_command, BIN / "mmicl", "detect", MODEL, photo)
    for name, model in models.items():
        timing = bench.time(_command, sys.executable, "-c", FIRST_BOX, model, photo)
        bench.row(f"{name}, the first box from a new process", "beside `mmicl detect`", timing, baseline, memory=False)
