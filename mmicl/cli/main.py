"""The ``mmicl`` command. Each sub-command imports what it needs, so that help and ``setup`` need no torch."""

import argparse
import io
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from mmicl import __version__
from mmicl.cli.cache import show_cache
from mmicl.errors import UserError
from mmicl.stack import import_stack, install_stack

TAGS_HELP = "a CSV, TSV or .xlsx table, a COCO JSON file, or a folder of VOC or YOLO files"
BOXES_HELP = "a COCO JSON file, or a folder of VOC or YOLO files"


def _setup(args: argparse.Namespace) -> None:
    install_stack()


def _cache(args: argparse.Namespace) -> None:
    show_cache(clear=args.clear)


def _fit(args: argparse.Namespace) -> None:
    from mmicl.apis import fit

    names = ("out", "tags", "boxes", "captions", "classes", "val", "size", "backbone", "seed", "dry_run", "overwrite")
    options = {name: getattr(args, name) for name in names}
    if result := fit(args.photos, **options):
        for name, value in result.metrics.items():
            print(f"{name} on the boxed photos: {100 * value:.1f}")
        print("", *(verdict.text(name) for name, verdict in result.verdicts.items()), sep="\n")
        if args.captions:
            print(f"The tags that were taken from the captions are in {args.out / 'tags.csv'}")
        print(
            f"\nDone. The log is {result.log}\n"
            f"  Judge the model:      open {args.out / 'report.html'}\n"
            f"  Correct it:           mmicl review {shlex.quote(str(args.out))}\n"
            f"  Your photos' boxes:   {args.out / 'boxes.json'}\n"
            f"  Detect in new photos: mmicl detect {shlex.quote(str(args.out / 'model.pth'))} PHOTOS --draw pictures/"
        )


def _review(args: argparse.Namespace) -> None:
    from mmicl.cli.review import review_run

    review_run(args.folder, port=args.port, open_browser=not args.no_browser)


def _eval(args: argparse.Namespace) -> None:
    from mmicl.cli.evaluate import evaluate_model

    evaluate_model(args.model, args.photos, boxes=args.boxes, tags=args.tags, out=args.out, overwrite=args.overwrite)


def _detect(args: argparse.Namespace) -> None:
    from mmicl.cli.detect import detect_files
    from mmicl.cli.detect_outputs import Targets

    options = {name: getattr(args, name) for name in ("score_thr", "tags", "every", "overwrite")}
    detect_files(args.model, args.photos, Targets(args.out, args.format, args.counts, args.draw, args.crops), **options)


def _export(args: argparse.Namespace) -> None:
    from mmicl.apis import export

    export(args.model, args.out, int8=args.int8, overwrite=args.overwrite)
    print(f"Checked on a photo, and written to {args.out} ({args.out.stat().st_size / 1e6:.0f} MB)")


def _propose(args: argparse.Namespace) -> None:
    from mmicl.cli.propose import propose_photos

    propose_photos(args.photos, out=args.out, max_proposals=args.max_proposals, overwrite=args.overwrite)


def _search(args: argparse.Namespace) -> None:
    from mmicl.cli.search import search_photos

    options = {name: getattr(args, name) for name in ("query", "queries", "out", "top", "overwrite")}
    search_photos(args.model, args.photos, **options)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be between 0 and 1")
    return float(text)


def _seconds(text: str) -> float:
    if not 0 <= float(text) <= 10**6:
        raise argparse.ArgumentTypeError("must be a number of seconds, or 0")
    return float(text)


def _whole(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be between {low} and {high}")
        return int(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mmicl", description="Train an object detector from image tags.")
    parser.add_argument("--version", action="version", version=f"mmicl {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> Callable[..., object]:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        return sub.add_argument

    command("setup", _setup, "install mmcv, mmengine, mmdet and mim into this environment")

    add = command("fit", _fit, "train a detector on a folder of tagged photos")
    add("photos", type=Path, help="the folder of photos")
    add("--tags", type=Path, help=f"{TAGS_HELP} (default: the names of the sub-folders)")
    add("--boxes", type=Path, nargs="+", help=f"boxes on some of the photos: {BOXES_HELP}")
    add("--captions", type=Path, help="take the tags from captions: a CSV or TSV, COCO JSON, or Flickr's token file")
    add("--classes", help="with --captions, the classes to detect, separated by commas")
    add("--out", type=Path, default=Path("run"), help="the folder for the results (default: run)")
    add("--val", type=Path, help="boxed photos to score against, as COCO, VOC or YOLO")
    add("--size", type=int, help="long side, in pixels, at which photos are seen (default: chosen from the photos)")
    add("--backbone", help="dinov2-s, dinov2-b, dinov2-l, or the name of any plain ViT in timm (default: dinov2-s)")
    add("--seed", type=_whole(0, 2**31 - 1), default=0, help="of the random numbers (default: 0)")
    add("--dry-run", action="store_true", help="say what was read, and train nothing")
    add("--overwrite", action="store_true", help="replace a finished run")

    add = command("review", _review, "correct a run's boxes and tags in the browser, and train again")
    add("folder", type=Path, help="the --out of `mmicl fit`")
    add("--port", type=_whole(0, 65535), default=0, help="on this machine (default: any that is free)")
    add("--no-browser", action="store_true", help="only print the page's address")

    add = command("eval", _eval, "score a model on photos whose boxes or tags are known")
    add("model", help="a checkpoint, or a name in the model zoo")
    add("photos", type=Path, help="the folder of photos")
    add("--boxes", type=Path, help=f"their true boxes: {BOXES_HELP}")
    add("--tags", type=Path, help=f"or their true tags: {TAGS_HELP}")
    add("--out", type=Path, help="a JSON file for the scores (default: only print them)")
    add("--overwrite", action="store_true", help="replace the file if it exists")

    add = command("detect", _detect, "find objects in photos and video clips")
    add("model", help="a checkpoint, or a name in the model zoo such as mmicl_dinov2-s_voc07")
    add("photos", type=Path, nargs="+", help="files or folders")
    add("--out", type=Path, help="for the boxes: a .csv, .xlsx or .json file, or a folder (default: print them)")
    formats = ("coco", "label-studio", "voc", "yolo", "yolo-dataset")
    add("--format", choices=formats, help="of --out; the last three are folders (default: coco, or a table)")
    add("--counts", type=Path, help="a .csv or .xlsx file with a row for each photo or clip, and each class's count")
    add("--draw", type=Path, help="a folder for pictures and clips with the boxes drawn in")
    add("--crops", type=Path, help="a folder for a picture of each box, sorted by class")
    add("--every", type=_seconds, default=1.0, help="seconds between the frames looked at; 0 takes all (default: 1)")
    add("--score-thr", type=_share, help="the lowest score kept; 0 keeps all (default: the model's own for each class)")
    add("--tags", type=Path, help=f"box only each photo's own tags, from {TAGS_HELP}")
    add("--overwrite", action="store_true", help="replace files that exist")

    add = command("export", _export, "write a detector as one ONNX file, which runs without torch")
    add("model", help="a checkpoint, or a name in the model zoo")
    add("--out", type=Path, default=Path("model.onnx"), help="the file to write (default: model.onnx)")
    add("--int8", action="store_true", help="an 8-bit backbone: smaller, faster on a CPU, and a little less exact")
    add("--overwrite", action="store_true", help="replace the file if it exists")

    add = command("propose", _propose, "find boxes that may hold an object of any kind")
    add("photos", type=Path, nargs="+", help="files or folders")
    add("--out", type=Path, required=True, help="a COCO .json file, or a .pkl for mmdet's proposal_file")
    add("--max-proposals", type=_whole(1, 10_000), default=1000, help="for each photo (default: 1000)")
    add("--overwrite", action="store_true", help="replace the file if it exists")

    add = command("search", _search, "find the photos that best match a description")
    add("model", help="a BriVL checkpoint, or a name in the model zoo such as brivl_dinov2-s_flickr8k")
    add("photos", type=Path, help="the folder of photos")
    add("query", nargs="?", help="the description, in quotes")
    add("--queries", type=Path, help="a text file with one description on each line")
    add("--out", type=Path, help="a JSON file for the hits (default: print them)")
    add("--top", type=_whole(1, 10**6), default=10, help="photos for each description (default: 10)")
    add("--overwrite", action="store_true", help="replace the file if it exists")

    add = command("cache", _cache, "show how much disk the cached features take")
    add("--clear", action="store_true", help="delete them; they are computed again when they are needed")
    return parser


def _tuned_process() -> AbstractContextManager:
    import_stack()
    from mmicl.process import sharing_cores, tune_process

    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal cannot spell
    return sharing_cores()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, 1 after an error, 2 after wrong usage, or 130 after Ctrl-C."""
    args = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", module=r"mmcv|mmdet|mmengine|torch|PIL|openpyxl"
            )  # a user cannot act on them
            with nullcontext() if args.run in (_setup, _cache) else _tuned_process():
                args.run(args)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resumes = args.run is _fit or (args.run is _detect and any((args.out, args.counts, args.draw, args.crops)))
        print("\nInterrupted." + " The same command carries on." * resumes, file=sys.stderr)
        return 130
    return 0
