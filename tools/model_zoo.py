"""Write docs/model_zoo.md from model-index.yml and the metafiles that it imports."""

from pathlib import Path

import yaml

from mmicl.zoo.index import read_metafile, results_text, training_text

ROOT = Path(__file__).parents[1]
PAGE = """\
<!-- Written by tools/model_zoo.py. Edit that, or the metafiles. -->
# Model zoo

These models come with mmicl. Their names work wherever a checkpoint does: in `mmicl detect`, `mmicl search`, `mim test`
and `load_from`. The files hold the heads alone; the backbone is downloaded on first use.

{trained}

Each row is one run with seed 0. Its time includes the validation that ends it. To score a row again:

```sh
mim test mmdet configs/default/mmicl_dinov2-s_voc07.py --checkpoint mmicl_dinov2-s_voc07 --gpus 0
```

The two `icl_dinov2` models are of version 0.1.0, whose seeds differ, so their commands now give other weights.
Their times are from a CPU with bf16. The mAP of `no-memory` is 0.1.0's too, which made each detection
a pixel too large.

The paper's figures are mAP and CorLoc from ICL's tables, on VGG16. [results.md](results.md) has ours for each class,
and [paper.md](paper.md#the-light-recipe) compares the `convnext-p` models.

## Without weights

Of these, only the `convnext-p` configs have been trained to the end. The command is `mim train mmdet CONFIG`.

{untrained}

## Publishing your own

```sh
RUN=work_dirs/mmicl_dinov2-s_voc07
python tools/publish_model.py configs/default/mmicl_dinov2-s_voc07.py $RUN/epoch_3.pth \\
    --logs $RUN/*/*.log --hardware "2 CPU cores"
```

This writes four files to `published/`: the weights, without the optimiser's state and named by their hash; the logs'
progress and scores, without paths; a model card; and `metafile.yml`. Scores and time are read from the logs, so give
only those of this run. `--half` stores float16.

To add a model to the zoo, pass `--out-dir mmicl/zoo --metafile configs/default/metafile.yml`, delete any files that it
replaces, and run `python tools/model_zoo.py`. A model may take 12 MB, and all together 40 MB.
"""


def models() -> list[dict]:
    imports = yaml.safe_load((ROOT / "model-index.yml").read_bytes())["Import"]
    return [model for path in imports for model in read_metafile(ROOT / path)["Models"]]


def _table(*rows: list[str]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def page() -> str:
    trained, untrained = [], []
    for model in models():
        metadata = model.get("Metadata", {})
        name, paper = f"[{model['Name']}](../{model['Config']})", metadata.get("Paper's Figures", "")
        if "Weights" in model:
            files = f"[weights](../{model['Weights']}), [log](../{metadata['Log']})"
            trained.append([name, results_text(model), paper, training_text(model), f"`{metadata['Command']}`", files])
        else:
            untrained.append([name, paper])
    return PAGE.format(
        trained=_table(["Config", "Ours", "The paper", "Training", "Command", "Files"], *trained),
        untrained=_table(["Config", "The paper"], *untrained),
    )


if __name__ == "__main__":
    (ROOT / "docs" / "model_zoo.md").write_text(page(), encoding="utf-8")
