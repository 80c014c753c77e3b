"""Where a detector goes wrong, on its config's test set: in the proposals or in the detections.

It also takes the config.py and model.pth of `mmicl fit --val`.
"""

import argparse
from collections import Counter, defaultdict

import torch
from mmdet.structures import DetDataSample
from mmengine import Config
from tqdm import tqdm

from mmicl import SCORE_THR
from mmicl.evaluation.breakdown import errors_text, sort_errors
from mmicl.features import View
from mmicl.features.owner import Input
from mmicl.models import TagDetector
from mmicl.ops.boxes import pairwise_iou
from mmicl.registry import RUNNERS

TOPS = (100, 300, 1000)
IOUS = (0.5, 0.7)
RECALLS = ("Proposals", "Proposals as the head moves and ranks them")


@torch.no_grad()
def analyze_image(model: TagDetector, image: Input, sample: DetDataSample, score_thr: float) -> dict[str, Counter]:
    objects = sample.gt_instances, sample.ignored_instances
    truth, labels = (torch.cat([each[key] for each in objects]) for key in ("bboxes", "labels"))
    ignored = torch.arange(len(truth)) >= len(sample.gt_instances)

    predictions = model.predict_proposals(image, sample)
    found = model.postprocess(predictions)
    found = found[found.scores >= score_thr]
    counts = {"Detections": sort_errors(found.bboxes, found.labels, truth, labels, ignored)}
    scores, best = predictions.scores.max(1)
    refined = predictions.boxes[torch.arange(len(best)), best][scores.argsort(descending=True)]
    for name, boxes in zip(RECALLS, (View.of(sample).to_photo(sample.proposals.bboxes), refined)):
        iou = pairwise_iou(truth, boxes)
        hits = {f"{top} {thr}": int((iou[:, :top] >= thr).any(1).sum()) for top in TOPS for thr in IOUS}
        counts[name] = Counter(hits | dict(objects=len(truth)))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint")
    parser.add_argument("--score-thr", type=float, default=SCORE_THR, help="of the detections")
    args = parser.parse_args()

    cfg = Config.fromfile(args.config)
    cfg.update(dict(load_from=args.checkpoint, work_dir="work_dirs/analyze_errors", log_level="ERROR"))
    runner = RUNNERS.build(cfg)
    runner.load_or_resume()
    runner.call_hook("before_test")  # fills the cache
    model, totals = runner.model.eval(), defaultdict[str, Counter](Counter)
    for batch in tqdm(runner.test_dataloader, "Analysing"):
        for image, sample in zip(*model.data_preprocessor(batch).values()):
            for name, counts in analyze_image(model, image, sample, args.score_thr).items():
                totals[name] += counts

    for name in RECALLS:
        hits = totals.pop(name)
        print(f"{name}: recall of all objects, at IoU 0.5 / 0.7")
        for top in TOPS:
            shares = (hits[f"{top} {thr}"] / max(hits["objects"], 1) for thr in IOUS)
            print(f"  best {top}:", " / ".join(f"{share:.1%}" for share in shares))
    print("Detections:", errors_text(totals["Detections"]))


if __name__ == "__main__":
    main()
