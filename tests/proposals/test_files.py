import os
import pickle

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import Compose
from mmengine.structures import InstanceData

from mmicl.errors import UserError
from mmicl.features import Preparation
from mmicl.proposals import LoadMCGProposals
from mmicl.proposals.conventions import CONVENTIONS, convert_checked

# A 100x60 image. Worst first, with a duplicate.
XYXY = np.array([[10, 20, 30, 50], [0, 0, 100, 60], [10, 20, 30, 50], [40, 5, 90, 25]], np.float32)
SCORES = np.array([0.1, 0.5, 0.2, 0.9], np.float32)
MATLAB = np.array([[21, 11, 50, 30], [1, 1, 60, 100], [21, 11, 50, 30], [6, 41, 25, 90]], np.uint16)
DETECTRON = np.array([[10, 20, 29, 49], [0, 0, 99, 59], [10, 20, 29, 49], [40, 5, 89, 24]], np.float32)
XYWH = np.array([[10, 20, 20, 30], [0, 0, 100, 60], [10, 20, 20, 30], [40, 5, 50, 20]], np.float32)
INFO = dict(img_path="JPEGImages/000007.jpg", img_id="000007", sample_idx=0, height=60, width=100)


def cells(*items):
    array = np.empty((1, len(items)), object)
    for i, item in enumerate(items):
        array[0, i] = item
    return array


def save_v73(path, variables):
    """As MATLAB lays it out: a 512-byte header, transposed arrays, and cells as references."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def put(name, value):
            if isinstance(value, str):
                file[name] = np.array([[ord(letter)] for letter in value], np.uint16)
                file[name].attrs["MATLAB_class"] = np.bytes_("char")
            elif value.dtype == object:
                refs = [[put(f"#refs#/{name}{i}", item).ref] for i, item in enumerate(value.ravel())]
                file.create_dataset(name, data=refs, dtype=h5py.ref_dtype)
            else:
                file[name] = np.atleast_2d(value).T
            return file[name]

        for name, value in variables.items():
            put(name, value)


def save_pickle(path, content):
    path.write_bytes(pickle.dumps(content, 2))


# The wanted image stands second, so that matching by position fails.
SPLIT = dict(images=cells("000009", "000007"), boxes=cells(MATLAB[:1], MATLAB), boxScores=cells(SCORES[:1], SCORES))
FILES = {
    "mcg": ("mcg/000007.mat", scipy.io.savemat, dict(boxes=MATLAB, scores=SCORES[:, None])),
    "mcg bboxes": ("mcg/000007.mat", scipy.io.savemat, dict(bboxes=MATLAB, bboxes_scores=SCORES[:, None])),
    "mcg v7.3": ("mcg/000007.mat", save_v73, dict(boxes=MATLAB, scores=SCORES[:, None])),
    "edge boxes": ("a.mat", scipy.io.savemat, SPLIT),
    "edge boxes v7.3": ("a.mat", save_v73, SPLIT),
    "selective search": (
        "a.mat",
        scipy.io.savemat,
        dict(images=SPLIT["images"], boxes=cells(np.empty((0, 4)), MATLAB[[3, 1, 2, 0]])),
    ),
    "detectron": ("a.pkl", save_pickle, dict(indexes=[9, 7], boxes=[XYXY[:1], DETECTRON], scores=[SCORES[:1], SCORES])),
    "detectron2": ("a.pkl", save_pickle, dict(ids=["000007"], boxes=[XYXY], objectness_logits=[SCORES])),
    "detectron2 xywh": ("a.pkl", save_pickle, dict(ids=[7], boxes=[XYWH], objectness_logits=[SCORES], bbox_mode=1)),
    "mmdet": ("a.pkl", save_pickle, {INFO["img_path"]: dict(bboxes=XYXY, scores=SCORES)}),
    "mmdet dump": ("a.pkl", save_pickle, {INFO["img_path"]: InstanceData(bboxes=XYXY, scores=SCORES)}),
    "no ids": ("a.pkl", save_pickle, dict(boxes=[DETECTRON], scores=[SCORES])),
}


def loader(tmp_path, name, save, content, **options):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    save(tmp_path / name, content)
    return LoadMCGProposals(path=str(tmp_path / name.partition("/")[0]), **options)


@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_the_same_boxes_best_first(tmp_path, kind):
    load = loader(tmp_path, *FILES[kind])
    load.prepare(Preparation(None, [INFO]))
    assert load(INFO)["proposals"].tolist() == XYXY[[3, 1, 0]].tolist()
    load.min_size = 21
    assert load(INFO)["proposals"].tolist() == [XYXY[1].tolist()]
    load.max_proposals, load.min_size = 1, 20
    assert load(INFO)["proposals"].tolist() == [XYXY[3].tolist()]


@given(seed=st.integers(0, 999), count=st.integers(2, 40), kind=st.sampled_from(["mat", "v7.3", "detectron", "mmdet"]))
def test_any_boxes_come_back_from_any_format(tmp_path_factory, seed, count, kind):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, (50, 30), (count, 2))
    boxes = np.unique([[0, 0, 100, 60], *np.hstack([corners, corners + rng.integers(1, (50, 30), (count, 2))])], axis=0)
    boxes, scores = boxes.astype(np.float32), rng.permutation(len(boxes)).astype(np.float32)
    matlab = dict(boxes=np.add(boxes, [1, 1, 0, 0])[:, [1, 0, 3, 2]], scores=scores[:, None])
    file = {
        "mat": ("mcg/000007.mat", scipy.io.savemat, matlab),
        "v7.3": ("mcg/000007.mat", save_v73, matlab),
        "detectron": ("a.pkl", save_pickle, dict(indexes=[7], boxes=[boxes - [0, 0, 1, 1]], scores=[scores])),
        "mmdet": ("a.pkl", save_pickle, {INFO["img_path"]: dict(bboxes=boxes, scores=scores)}),
    }[kind]
    found = loader(tmp_path_factory.mktemp("any"), *file, min_size=0)(INFO)["proposals"]
    assert found.tolist() == boxes[np.argsort(-scores)].tolist()


@pytest.mark.parametrize(
    ("boxes", "likely"), [(DETECTRON, "xyxy0"), (MATLAB[:, [1, 0, 3, 2]], "xyxy1"), (MATLAB - 1, "yxyx0")]
)
def test_swapped_axes_and_a_wrong_origin_stop_and_name_the_convention(tmp_path, boxes, likely):
    file = "mcg/000007_boxes.mat", scipy.io.savemat, dict(boxes=boxes)
    with pytest.raises(UserError, match=f"000007.jpg .* convention='{likely}'"):
        loader(tmp_path, *file)(INFO)
    assert loader(tmp_path, *file, convention=likely)(INFO)["proposals"].tolist() == XYXY[[0, 1, 3]].tolist()


@given(written=st.sampled_from(list(CONVENTIONS)), read=st.sampled_from(list(CONVENTIONS)), scale=st.integers(1, 9))
def test_a_misread_file_never_passes_silently(written, read, scale):
    boxes, convention = np.vstack([XYXY, [70, 40, 80, 55]]) * scale, CONVENTIONS[written]
    raw = (boxes - convention.shift)[:, convention.columns]
    raw[:, 2:] -= convention.sized * raw[:, :2]
    try:
        result = convert_checked(raw, read, (60 * scale, 100 * scale), trusted=False, source="")
    except UserError:
        assert written != read
    else:
        # detectron2's files are made both with and without the last pixel, so that difference is let through.
        assert (result + [0, 0, 1, 1] * np.array((written, read) == ("xyxy0", "xyxy"))).tolist() == boxes.tolist()


def test_a_slight_overhang_is_clipped_and_a_large_one_refused():
    boxes = np.array([[-2.0, 3, 102, 61]])
    assert convert_checked(boxes, "xyxy", (60, 100), trusted=False, source="").tolist() == [[0, 3, 100, 60]]
    with pytest.raises(UserError, match="resized or other images"):
        convert_checked(boxes * 2, "xyxy", (60, 100), trusted=True, source="")


def test_missing_images_are_named_and_a_file_without_ids_must_be_as_long_as_the_data_set(tmp_path):
    infos = [INFO, *(INFO | dict(img_path=f"{name}.jpg", img_id=name) for name in ("000001", "000002"))]
    with pytest.raises(UserError, match=r"000001.jpg\n.*000002.jpg"):
        loader(tmp_path, *FILES["detectron"]).prepare(Preparation(None, infos))
    with pytest.raises(UserError, match="no image ids"):
        loader(tmp_path, *FILES["no ids"]).prepare(Preparation(None, infos))


def test_a_pickle_that_names_a_callable_is_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UserError, match="could run code"):
        loader(tmp_path, "a.pkl", save_pickle, dict(boxes=[Payload()]))(INFO)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.pkl", "a.mat"])
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(UserError, match=f"Cannot read proposals from .*{name}"):
        loader(tmp_path, name, lambda path, content: path.write_bytes(content), b"\x80\x02}q")(INFO)


def test_a_worker_gets_no_copy_of_the_boxes(tmp_path):
    load = loader(tmp_path, "a.pkl", save_pickle, dict(ids=[7], boxes=[np.tile(DETECTRON, (50_000, 1))]))
    load.prepare(Preparation(None, [INFO]))
    copy = pickle.dumps(load)
    assert len(copy) < 2000
    assert len(pickle.loads(copy)(INFO)["proposals"]) == 3


@given(scale=st.integers(30, 300), direction=st.sampled_from(["horizontal", "vertical", "diagonal"]))
def test_proposals_follow_resizes_and_flips_as_mmdets_true_boxes_do(tmp_path, scale, direction):
    steps = [
        loader(tmp_path, *FILES["mcg"]),
        dict(type="mmdet.LoadAnnotations"),
        dict(type="mmdet.RandomFlip", prob=0.5),
        dict(type="mmicl.ResizeView", scales=[(scale, scale)], divisor=14),
        dict(type="mmdet.RandomFlip", prob=1.0, direction=direction),
        dict(type="mmicl.PackTaggedInputs"),
    ]
    instances = [dict(bbox=box, bbox_label=0, ignore_flag=0) for box in XYXY[[3, 1, 0]].tolist()]
    sample = Compose(steps)(INFO | dict(img=np.zeros((60, 100, 3), np.uint8), instances=instances))["data_samples"]
    np.testing.assert_allclose(sample.proposals.bboxes, sample.gt_instances.bboxes, atol=1e-3)
