"""Two gloo processes on loopback, through the real scripts."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
from helpers import ROOT, assert_same_weights, build_runner, small_config

PROBE = """
import torch
from mmengine.hooks import Hook
from mmicl.registry import HOOKS

@HOOKS.register_module()
class Probe(Hook):
    def before_run(self, runner):
        model, self.passes = runner.model.module, []
        model.backbone.vit.patch_embed.register_forward_pre_hook(lambda _, x: self.passes.append(x[0].shape[-1] != 224))
        if runner.rank == 1:
            model.roi_head.refinement.reliable["score_thr"] = 2  # mines nothing

    def after_run(self, runner):
        torch.save((runner.model.module.state_dict(), sum(self.passes)), f"{runner.work_dir}/rank{runner.rank}.pt")
"""


def train_on_two_ranks(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = dict(PORT=str(port), PYTHONPATH=str(tmp_path), CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    command = [ROOT / "tools" / "dist_train.sh", tmp_path / "config.py", "2"]
    subprocess.run(command, env=os.environ | env, check=True, timeout=240)


def test_ranks_agree_share_the_cache_and_score_as_one_process(voc, tmp_path, own_cache):
    options = {"model.roi_head.refinement.memory.score_thr": 0.0, "log_level": "INFO"}
    cfg = small_config("icl_dinov2-s_voc07-train", voc, tmp_path, options)
    cfg.val_evaluator[0].iou_thrs = cfg.test_evaluator[0].iou_thrs = 0.05  # so that six steps score above 0
    probed = cfg.copy()
    probed.merge_from_dict(
        dict(custom_imports=dict(imports=["probe"]), custom_hooks=[*cfg.custom_hooks, dict(type="Probe")])
    )
    probed.dump(tmp_path / "config.py")
    (tmp_path / "probe.py").write_text(PROBE)
    train_on_two_ranks(tmp_path)

    (first, first_passes), (second, second_passes) = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert first["roi_head.refinement.memory.filled"].sum() > 0
    del first["roi_head.refinement.weigher.typical"], second["roi_head.refinement.weigher.typical"]  # each rank's own
    assert_same_weights(first, second)
    assert (first_passes, second_passes) == (3 + 2, 2 + 2)  # five photos' features, and the tagged ones' attention

    together = json.loads(next(tmp_path.glob("*/vis_data/scalars.json")).read_text().splitlines()[-1])
    cfg.merge_from_dict(dict(load_from=str(tmp_path / "epoch_2.pth"), work_dir=str(tmp_path / "alone")))
    alone = build_runner(cfg).test()
    assert alone["pascal_voc/mAP"] > 0
    assert alone == {name: together[name] for name in alone}


def test_brivl_on_two_ranks_takes_the_step_of_one_process_with_the_whole_batch(voc, tmp_path):
    options = {f"model.{side}_tower.drop_members": 0 for side in ("image", "text")}
    options |= {"train_dataloader.dataset.indices": 4, "train_cfg.max_epochs": 1, "param_scheduler": None}
    options |= dict(val_cfg=None, val_dataloader=None, val_evaluator=None)
    cfg = small_config("brivl_dinov2-s_flickr8k", voc, tmp_path, options)
    cfg.optim_wrapper.optimizer = dict(type="SGD", lr=1.0)  # Adam would hide a wrong scale
    cfg.dump(tmp_path / "config.py")
    train_on_two_ranks(tmp_path)
    cfg.work_dir = str(tmp_path / "alone")
    runner, name = build_runner(cfg), "towers.1.mlp.2.weight"
    start = runner.model.state_dict()[name].clone()
    alone, together = runner.train().state_dict()[name], torch.load(tmp_path / "epoch_1.pth")["state_dict"][name]
    assert (alone - together).norm() < 0.05 * (alone - start).norm()
