"""What stored models say of one photo, in float32. The values are those of the release that wrote the files."""

import pytest
import torch
from helpers import STORED

from mmicl.apis import Detector, Retriever

PHOTO = STORED / "astronaut.jpg"  # NASA's, in the public domain
FORMAT_1 = [
    (7, 0.0484, 0, 0, 187.8, 256),
    (2, 0.0483, 127.9, 358.4, 204.8, 409.6),
    (8, 0.0482, 0, 208.3, 512, 512),
]
FORMAT_2 = [(0, 0.047, 148.6, 355.8, 364.3, 512), (0, 0.046, 352.1, 353.1, 512, 512)]
DETECTIONS = {
    "mmicl_dinov2-s_voc07": [
        (14, 0.9933, 19.0, 19.9, 366.6, 512.0),
        (14, 0.4258, 66.1, 159.0, 457.3, 512.0),
        (0, 0.3343, 320.5, 2.3, 492.0, 370.2),
        (14, 0.3255, 150.8, 1.6, 316.0, 217.5),
    ],
    "icl_dinov2-s_voc07": [
        (14, 0.9986, 50.2, 11.0, 363.4, 512.0),
        (0, 0.8966, 353.2, 6.8, 474.8, 314.7),
        (14, 0.6306, 123.2, 0.0, 334.6, 307.3),
        (19, 0.4770, 293.2, 348.1, 497.3, 512.0),
    ],
    "icl_dinov2-s_no-memory_voc07": [
        (14, 0.9963, 42.1, 16.6, 365.7, 512.0),
        (0, 0.9465, 343.3, 0.0, 490.5, 332.3),
        (14, 0.6162, 121.1, 0.0, 328.5, 303.3),
        (4, 0.6074, 313.3, 375.4, 435.8, 505.2),
    ],
    "format-1-model.pth": FORMAT_1,
    "format-1-epoch.pth": FORMAT_1,
    "format-2-model.pth": FORMAT_2,
    "format-2-epoch.pth": FORMAT_2,
}


@pytest.fixture
def two_threads():
    """As when the values were taken. Rounding depends on the number of threads, and decides near ties in grouping."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("name", DETECTIONS)
def test_a_stored_detector_finds_what_it_found(name, float32, two_threads):
    detector = Detector(STORED / name if name.endswith(".pth") else name, device="cpu")
    found = detector(PHOTO).pred_instances[:6]
    for label, score, *box in DETECTIONS[name]:
        same = (found.labels == label) & ((found.bboxes - torch.tensor(box)).abs().amax(1) < 4)
        assert found.scores[same].tolist() == pytest.approx([score], rel=0.01)


def test_the_stored_retriever_scores_as_it_did(float32, own_cache):
    retriever = Retriever("brivl_dinov2-s_flickr8k", device="cpu")
    texts = retriever.embed_texts(["a smiling woman in an orange suit", "a flag", "a dog catches a frisbee"])
    assert (texts @ retriever.embed_photo(PHOTO)).tolist() == pytest.approx([0.2661, 0.1902, 0.0135], abs=0.002)
