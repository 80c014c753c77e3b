import torch
import torch.nn.functional as F

from mmicl.engine.prototypes import recurring_direction


def test_a_small_recurring_patch_wins_over_large_shared_and_unique_ones():
    thing, sky = torch.eye(64)[:2]

    def image(*extra):
        scene = torch.stack([*[F.normalize(torch.randn(64), dim=0)] * 100, *[sky] * 100, *extra])
        return F.normalize(scene + 0.02 * torch.randn_like(scene))

    positives, negatives = [image(*[thing] * 4) for _ in range(16)], [image() for _ in range(16)]
    direction = recurring_direction(positives, negatives)
    assert all((each @ direction).argmax() >= 200 for each in positives)
