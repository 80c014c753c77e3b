"""Write a detector as one ONNX file."""

import json
from importlib.util import find_spec
from pathlib import Path

import torch

from mmicl import __version__
from mmicl.errors import UserError
from mmicl.files import write_atomically
from mmicl.io.images import Photo
from mmicl.io.outputs import check_suffix, claim_outputs
from mmicl.process import building_models
from mmicl.registry import MODELS

from .detector import Detector

CALIBRATION_CELLS = 24  # a side of the picture that shows int8 the ranges


def export(model: str | Path, out: str | Path, *, int8: bool = False, overwrite: bool = False) -> None:
    """Export a detector, with its resizing, tiling and NMS. Nothing is written unless it finds what the original does.

    Args:
        model: A checkpoint's path, or a name in the model zoo.
        out: An ``.onnx`` file.
        int8: Whether the backbone's linear layers compute in 8 bits.
        overwrite: Whether ``out`` may exist.
    """
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UserError("Exporting needs two more packages: pip install onnx onnxruntime")
    from onnx.helper import set_model_props

    from mmicl.export import check, graph, quantise

    check_suffix(out := Path(out), ".onnx")
    detector = Detector(model, device="cpu")
    claim_outputs([out], inputs=[detector.path], overwrite=overwrite)
    network, resize = detector.model, detector.resize
    if obstacle := graph.obstacle(network, resize):
        raise UserError(f"{model} cannot be exported: {obstacle}. Those that `mmicl fit` trains can.")
    assert resize
    network.half_precision = False
    if next(network.backbone.vit.parameters()).dtype != torch.float32:  # rounded for this machine
        with building_models():
            network.backbone = MODELS.build(network.feature_settings["backbone"])
    pictures = check.pictures(resize.scales[0][0])
    expected = [detector(picture).pred_instances for picture in pictures]
    if int8:
        view = resize.view(Photo.whole(check.pictures(1)[0]), (CALIBRATION_CELLS * resize.divisor,) * 2)
        quantise.quantise(network.backbone, network.data_preprocessor.normalise(view))
    try:
        with building_models():  # torch's exporter has global state too
            exported = graph.detection_graph(network, resize)
        exported.producer_name, exported.producer_version = "mmicl", __version__
        set_model_props(
            exported, dict(classes=json.dumps(detector.classes), thresholds=json.dumps(detector.thresholds))
        )
        session = check.open_session(content := exported.SerializeToString())
        found = [check.run_session(session, picture) for picture in pictures]
    except Exception as error:  # onnxruntime's errors share no other base
        raise UserError(f"{model} cannot be exported: {str(error).partition(chr(10))[0][:500]}") from error
    if not all(check.agree(*pair, roughly=int8) for pair in zip(expected, found)):
        advice = " Try without --int8." * int8
        raise UserError(f"The exported model does not find what {model} finds, so it was not written.{advice}")
    write_atomically(out, content)
