import itertools
import math

import numpy as np
import pytest
import torch

from posekit.core.geometry import bounding_boxes
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO, MPII
from posekit.core.spec import ModelSpec
from posekit.methods.ppn.network import PpnNetwork
from posekit.methods.ppn.options import PpnLoss
from posekit.methods.ppn.parts import parts_of
from posekit.sampling.sample import LABELLED, UNKNOWN

VECTOR = {
    "neck": "pyramid",
    "stride": 8,
    "widths": [8, 8, 8],
    "depths": [1, 0, 1],
    "links": "vector",
    "loss": "entropy",
}
VARIANTS = [{}, {"loss": "entropy"}, {"loss": "entropy", "stride": 16, "reach": 48}, VECTOR]


def test_resnet18_on_mpii_has_the_papers_size():
    with torch.device("meta"):
        network = PpnNetwork(ModelSpec("ppn", "resnet18", {}, {}, MPII, (384, 384))).eval()
        assert network.grid(torch.zeros(1, 384, 384, 3, dtype=torch.uint8)).shape == (1, 1311, 12, 12)
    assert sum(weight.numel() for weight in network.parameters()) == 16_569_183


@pytest.mark.parametrize(
    "backbone", ["resnet50", "resnet101", "swin_tiny_patch4_window7_224", "vit_tiny_patch16_224"]
)
def test_other_backbones_give_the_same_grid(backbone):
    with torch.device("meta"):
        network = PpnNetwork(ModelSpec("ppn", backbone, {}, {}, MPII, (224, 224))).eval()
        assert network.grid(torch.zeros(2, 224, 224, 3, dtype=torch.uint8)).shape == (2, 1311, 7, 7)


def iou(a, b):
    overlap = [
        max(0, min(a[i] + a[i + 2] / 2, b[i] + b[i + 2] / 2) - max(a[i] - a[i + 2] / 2, b[i] - b[i + 2] / 2))
        for i in (0, 1)
    ]
    return math.prod(overlap) / (a[2] * a[3] + b[2] * b[3] - math.prod(overlap))


def responsible_cells(xy, labelled, names):
    """(target, row, column) -> (person, true box), from section 4.2, with the picture's corner at 0."""
    claims = {}
    for person, (points, given) in enumerate(zip(xy + 0.5, labelled, strict=True)):
        at = {name: point for name, point, ok in zip(MPII.names, points, given, strict=True) if ok}
        segment = np.linalg.norm(at["head_top"] - at["neck"])
        at["<person>"] = (at["head_top"] + at["neck"]) / 2
        if "pelvis" in at and "thorax" in at:
            at["centre"] = (at["pelvis"] + at["thorax"]) / 2
        for k, name in enumerate(names):
            if name in at:
                side = 2 * segment if k == 0 else segment / 2
                column, row = at[name] // 32
                distance = np.linalg.norm(at[name] % 32 - 16)
                claims.setdefault((k, int(row), int(column)), []).append(
                    (distance, person, (*at[name], side, side))
                )
    return {cell: min(rivals)[1:] for cell, rivals in claims.items()}


@pytest.mark.parametrize("seed", range(3))
def test_the_squared_loss_is_equation_4(small_ppn, batch_of, seed):
    rng = np.random.default_rng(seed)
    cells, parts = 6, parts_of(MPII, "window")
    xy, labelled = rng.uniform(0, 32 * cells - 1, (5, 16, 2)), rng.random((5, 16)) < 0.8
    labelled[:, 8:10] = True
    grid = rng.uniform(0, 0.7, (1311, cells, cells))
    response, offset, fit, root, limb = np.split(grid, [16, 48, 64, 96])
    delta = responsible_cells(xy, labelled, parts.names)
    expected = dict.fromkeys(["response", "iou", "offset", "size", "limb"], 0.0)
    for k, row, column in itertools.product(range(16), range(cells), range(cells)):
        here = (k, row, column)
        expected["response"] += 0.25 * ((here in delta) - response[here]) ** 2
        if here in delta:
            true = delta[here][1]
            ox, oy = offset[[k, 16 + k], row, column] + 0.5
            w, h = root[[k, 16 + k], row, column] ** 2
            predicted = (32 * (column + ox), 32 * (row + oy), 384 * w, 384 * h)
            expected["iou"] += (iou(true, predicted) - fit[here]) ** 2
            expected["offset"] += 5 * ((true[0] / 32 - column - ox) ** 2 + (true[1] / 32 - row - oy) ** 2)
            expected["size"] += 5 * sum((math.sqrt(true[2] / 384) - math.sqrt(side)) ** 2 for side in (w, h))
        for dy, dx in itertools.product(range(-4, 5), repeat=2) if k else ():
            first, second = (
                delta.get((parts.parents[k - 1], row, column)),
                delta.get((k, row + dy, column + dx)),
            )
            if first or second:
                joined = bool(first and second and first[0] == second[0])
                expected["limb"] += (
                    0.5 * (joined - limb[(k - 1) * 81 + (dy + 4) * 9 + dx + 4, row, column]) ** 2
                )
    batch = batch_of(xy, labelled, bounding_boxes(xy, labelled), 32 * cells)
    terms = small_ppn(MPII).grid_losses(torch.tensor(grid, dtype=torch.float32)[None], batch, PpnLoss())
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("architecture", VARIANTS)
@pytest.mark.parametrize(
    "skeleton", [COCO, MPII, Skeleton.create(["tip"])], ids=["coco", "mpii", "one joint"]
)
@pytest.mark.parametrize("anybody", [True, False])
def test_every_weight_gets_a_finite_gradient(small_ppn, batch_of, architecture, skeleton, anybody):
    xy = np.random.default_rng(0).uniform(0, 63, (3, len(skeleton), 2))
    labelled = np.array([anybody, anybody, False])[:, None].repeat(len(skeleton), 1)
    network = small_ppn(skeleton, 64, **architecture)
    sum(network.losses(batch_of(xy, labelled, bounding_boxes(xy, labelled), 64), {}).values()).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("architecture", VARIANTS)
def test_unlabelled_is_not_background(small_ppn, batch_of, architecture):
    xy = np.random.default_rng(0).uniform(10, 60, (1, 17, 2))
    batch = batch_of(xy, np.ones((1, 17), bool), [[10, 10, 60, 60]], 256)
    batch.state[..., 0] = UNKNOWN
    batch.trusted[:, :, 24:] = 0
    network = small_ppn(COCO, 256, **architecture)
    stride = network.options.stride
    grid = torch.full(
        (1, len(network.channels.labels), 256 // stride, 256 // stride), 0.3, requires_grad=True
    )
    sum(network.grid_losses(grid, batch, PpnLoss()).values()).backward()
    response = network.split(grid.grad)["response"][0]
    assert (batch.state[..., 1] == LABELLED).all() and response[2, : 64 // stride, : 64 // stride].all()
    assert not response[1, : 64 // stride, : 64 // stride].any()  # the nose, which this set never labels
    assert not response[..., 192 // stride :].any()  # a crowd
    assert response[:, 128 // stride :, : 192 // stride].all()
