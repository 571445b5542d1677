import math

import pytest
import torch

from posekit.core.errors import PosekitError
from posekit.methods.mpn.decode import decode
from posekit.methods.mpn.loss import heatmap_losses
from posekit.methods.mpn.options import MpnDecoding, MpnLoss
from posekit.methods.mpn.targets import build_targets
from posekit.sampling.sample import ABSENT, LABELLED, UNKNOWN, Sample


@pytest.fixture
def batch():
    """A person with a joint in each state, and a crop of nobody."""
    xy = torch.full((2, 1, 3, 2), math.nan)
    xy[0, 0, 0] = torch.tensor([20.3, 41.9])
    state = torch.tensor([[[LABELLED, ABSENT, UNKNOWN]], [[ABSENT, ABSENT, UNKNOWN]]], dtype=torch.uint8)
    return Sample(torch.zeros(2, 64, 48, 3, dtype=torch.uint8), xy, state, None, None, None)


def test_a_target_is_eq_2_and_decodes_to_its_label(batch):
    maps = build_targets(batch, MpnLoss()).maps
    # Cell (4, 11) covers the pixels 16 to 19 and 44 to 47.
    assert maps[0, 0, 11, 4] == pytest.approx(
        math.exp(-((17.5 - 20.3) ** 2 + (45.5 - 41.9) ** 2) / (2 * 8**2))
    )
    assert maps.flatten(0, 1)[1:].abs().sum() == 0
    assert decode(maps.numpy(), MpnDecoding())[0][0, 0] == pytest.approx([20.3, 41.9], abs=0.02)


@pytest.mark.parametrize("absent", [0.0, 0.25])
def test_weights_follow_the_joints_states(batch, absent):
    assert build_targets(batch, MpnLoss(absent_weight=absent)).weights.tolist() == [[1, absent, 0], [1, 1, 0]]


def test_a_teacher_fills_in_a_persons_joints_but_invents_nobody(batch):
    labels = build_targets(batch, MpnLoss()).maps
    maps, weights = build_targets(batch, MpnLoss(teacher_weight=0.25), torch.full((2, 3, 8, 6), 0.4))
    torch.testing.assert_close(maps[0, 0], 0.75 * labels[0, 0] + 0.1)
    torch.testing.assert_close(maps[0, 1:], torch.full((2, 16, 12), 0.4))
    assert maps[1].abs().sum() == 0
    assert weights.tolist() == [[1, 1, 1], [1, 1, 0]]


def test_the_squared_loss_is_eq_3_and_10(batch):
    torch.manual_seed(0)
    options, (final, *blocks) = MpnLoss(absent_weight=0), torch.rand(3, 1, 3, 16, 12)
    person = batch._replace(image=batch.image[:1], xy=batch.xy[:1], state=batch.state[:1])
    targets = build_targets(person, options)
    terms = heatmap_losses(final, blocks, targets, options, logits=False)
    errors = [((maps[0, 0] - targets.maps[0, 0]) ** 2).sum() / (8 * math.pi) for maps in (final, *blocks)]
    torch.testing.assert_close(terms["heat_maps"], errors[0] / 3)
    torch.testing.assert_close(terms["blocks"], (errors[1] + errors[2]) / (2 * 3))


@pytest.mark.parametrize("kind", ["cross_entropy", "squared"])
def test_logits_cost_nothing_only_when_right(batch, kind):
    options = MpnLoss(kind=kind)
    targets = build_targets(batch, options)
    right = torch.logit(targets.maps, eps=1e-7)
    terms = heatmap_losses(right, [right.roll(3, dims=2)], targets, options, logits=True)
    assert abs(terms["heat_maps"]) < 1e-4
    assert terms["blocks"] > 0.05


def test_cross_entropy_on_linear_heads_is_refused(batch):
    targets = build_targets(batch, MpnLoss())
    with pytest.raises(PosekitError, match="logits=true"):
        heatmap_losses(targets.maps, [targets.maps], targets, MpnLoss(kind="cross_entropy"), logits=False)
