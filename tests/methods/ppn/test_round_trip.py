"""The output that the loss asks for, put through the real decoder."""

import numpy as np
import pytest
import torch

from posekit.core.geometry import bounding_boxes, box_centres, crop_matrix, invert, zoom_to_fit
from posekit.core.skeletons import COCO, MPII
from posekit.datasets.load import load_dataset
from posekit.evaluation.score_files import _toolkit_truth
from posekit.methods.ppn.loss import _limb_ends, _true_proposals
from posekit.methods.ppn.options import PpnLoss
from posekit.methods.ppn.parse import WindowDecoder
from posekit.methods.ppn.parts import parts_of
from posekit.methods.ppn.snap import VectorDecoder
from posekit.methods.ppn.targets import owners_of_cells
from posekit.metrics.measure import measure
from posekit.metrics.predictions import Predictions
from posekit.sampling.people import PeopleTable
from posekit.sampling.sample import LABELLED


def perfect_outputs(network, boxes):
    owners = owners_of_cells(boxes, radius=0)
    grid = torch.zeros(1, len(network.channels.labels), *owners.shape[-2:])
    fields = network.split(grid)
    fields["response"][:] = fields["iou"][:] = owners >= 0
    fields["offset"][:], fields["size"][:], _ = _true_proposals(fields, boxes, owners, 32)
    fields["limb"][:] = _limb_ends(fields["response"], owners, network.parents, 81)[2]
    return [output[0].numpy() for output in network.scored(grid)]


def reachable(boxes, parts):
    """(P, K): each step from the root is labelled, in the window, and clear of other people's."""
    centres, sizes, labelled = (values[0].numpy() for values in boxes[:3])
    cells = np.floor(centres)
    overlap = np.minimum(
        (sizes + sizes[:, None]) / 2 - abs(centres - centres[:, None]), np.minimum(sizes, sizes[:, None])
    )
    shared, areas = overlap.clip(0).prod(-1), sizes.prod(-1)
    clash = (shared > 0.3 * (areas + areas[:, None] - shared)) | (cells == cells[:, None]).all(-1)
    free = labelled & ((clash & labelled).sum(1) == 1)
    for part in parts.order:
        parent = parts.parents[part - 1]
        free[:, part] &= free[:, parent] & (abs(cells[:, part] - cells[:, parent]) <= 4).all(-1)
    return free[:, parts.to_joints].all(-1) & (parts.to_joints[:, 0] == parts.to_joints[:, 1])


@pytest.mark.parametrize(("metric", "least_share", "least_ap"), [("coco", 0.8, 60), ("mpii-ap", 0.85, 85)])
def test_perfect_targets_come_back(reference_data, small_ppn, batch_of, metric, least_share, least_ap):
    if metric == "coco":
        truth = load_dataset(reference_data / "coco").splits["val"]
    else:
        truth = _toolkit_truth(reference_data / "mpii/multi_person/truth.mat", None).cases
    network, parts = small_ppn(truth.skeleton), parts_of(truth.skeleton, "window")
    decoder, found, counts = WindowDecoder(network.spec), [], np.zeros(3)
    table = PeopleTable([truth])
    scored = [name not in ("pelvis", "thorax") for name in truth.skeleton.names]
    for photo in range(len(truth)):
        own = truth.people(photo)
        if truth.skeleton == MPII:
            view = bounding_boxes(truth.xy[own].reshape(-1, 2), truth.visibility[own].ravel() > 0)
        else:
            view = np.array([0.0, 0.0, *truth.sizes[photo]])
        matrix = crop_matrix(box_centres(view), zoom_to_fit(view, (384, 384), 1.02), (384, 384))
        rows = np.arange(own.start, own.stop)
        people = table.in_view(
            rows, np.tile(matrix, (len(rows), 1, 1)), np.tile([0, 0, 384, 384], (len(rows), 1)) - 0.5
        )
        labelled = (people.state == LABELLED) & truth.posed[own, None]
        padded = (
            np.pad(values, [(0, 1)] + [(0, 0)] * (values.ndim - 1))
            for values in (people.xy, labelled, people.boxes)
        )
        boxes = network.true_boxes(batch_of(*padded))
        found.append(decoder(*perfect_outputs(network, boxes), 0.0).transformed(invert(matrix)))
        errors = np.linalg.norm(found[-1].xy[:, None] - truth.xy[own], axis=-1)
        back = ((errors < 0.01) & (found[-1].confidence[:, None] > 0)).any(0)
        wanted = reachable(boxes, parts)[:-1]
        assert back[wanted].all(), photo
        counts += wanted.sum(), (back & labelled)[:, scored].sum(), labelled[:, scored].sum()
    ceiling = measure(metric, truth, Predictions.from_poses(found, truth.skeleton)).value
    print(
        f"{metric}: {counts[0] / counts[2]:.1%} reachable, {counts[1] / counts[2]:.1%} back, AP {ceiling:.1f}"
    )
    assert counts[1] / counts[2] > least_share and ceiling > least_ap


def test_vector_links_fit_a_tiny_person_and_a_close_up_with_a_missing_elbow(small_ppn, batch_of):
    rng = np.random.default_rng(0)
    xy = np.stack([rng.uniform(4, 28, (17, 2)), rng.uniform(50, 250, (17, 2))])
    labelled = np.ones((2, 17), bool)
    labelled[1, COCO.names.index("left_elbow")] = False
    batch = batch_of(xy, labelled, bounding_boxes(xy, labelled), 256)
    network = small_ppn(COCO, neck="pyramid", stride=8, depths=[0, 0], links="vector", loss="entropy")
    grid = torch.zeros(1, len(network.channels.labels), 32, 32)
    grid[:, :18] = -4
    optimizer = torch.optim.Rprop([grid.requires_grad_()], lr=0.05, step_sizes=(1e-5, 0.5))
    for _ in range(80):
        optimizer.zero_grad()
        sum(network.grid_losses(grid, batch, PpnLoss(focus=0)).values()).backward()
        optimizer.step()
    poses = VectorDecoder(network.spec)(*(output[0].numpy() for output in network.scored(grid.detach())), 0.3)
    poses = poses[np.argsort(poses.boxes[:, 0])]
    assert (poses.confidence > 0.5).tolist() == labelled.tolist()
    np.testing.assert_allclose(poses.xy[labelled], xy[labelled], atol=0.1)
    np.testing.assert_allclose(poses.boxes, batch.boxes[0], atol=0.5)


def test_150_people_fit_in_a_frame(small_ppn):
    network = small_ppn(COCO, neck="pyramid", stride=8, depths=[0, 0], links="vector", loss="entropy")
    grid = torch.zeros(1, len(network.channels.labels), 40, 60)
    fields = network.split(grid)
    fields["response"][:], fields["size"][:] = -9, -1.5
    fields["response"][..., ::4, ::4] = 3
    assert (
        len(VectorDecoder(network.spec)(*(output[0].numpy() for output in network.scored(grid)), 0.3)) == 150
    )


def test_a_wide_snap_stays_within_the_persons_box(small_ppn):
    architecture = {"neck": "pyramid", "stride": 8, "depths": [0, 0], "links": "vector", "loss": "entropy"}
    network = small_ppn(COCO, decoding={"snap_radius": 5.0, "half_pull": 0.01}, **architecture)
    grid = torch.zeros(1, len(network.channels.labels), 32, 32)
    response = network.split(grid)["response"][0]
    left, right = COCO.names.index("left_wrist"), COCO.names.index("right_wrist")
    response[:] = -9
    # The person's box is 12 cells wide, and it points all its joints at its own middle.
    response[0, 16, 16] = response[1 + left, 16, 21] = response[1 + right, 16, 7] = 3
    poses = VectorDecoder(network.spec)(*(output[0].numpy() for output in network.scored(grid)), 0.0)
    np.testing.assert_allclose(poses.xy[0, [left, right], 0], [171.5, 131.5], atol=2)
