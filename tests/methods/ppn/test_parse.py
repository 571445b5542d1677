import itertools
import math

import numpy as np
import pytest

from posekit.core.skeleton import Skeleton
from posekit.core.spec import ModelSpec
from posekit.methods.ppn.parse import WindowDecoder

CHAIN = Skeleton.create(["shoulder", "elbow", "wrist", "head"], parents=[-1, 0, 1, -1])
PARENTS = [None, 0, 1, 2, 0]
SIDE = 6


def decode(response, limbs, roots=0.1, fit=1.0, **decoding):
    """Five targets on a 6x6 grid, each proposal in the middle of its cell."""
    ones = np.ones_like(response)
    fields = [
        response,
        0 * ones,
        0 * ones,
        fit * ones,
        roots * ones,
        roots * ones,
        limbs.reshape(-1, SIDE, SIDE),
    ]
    decoder = WindowDecoder(ModelSpec("ppn", "resnet18", {}, decoding, CHAIN, (192, 192)))
    poses = decoder(np.float32(response * fit), np.float32(np.concatenate(fields)), 0.0)

    def cell(point):
        return int(point[1] // 32), int(point[0] // 32)

    return {
        cell((box[:2] + box[2:]) / 2): [
            cell(point) if found else None for point, found in zip(xy, confidence, strict=True)
        ]
        for xy, confidence, box in zip(poses.xy, poses.confidence, poses.boxes, strict=True)
    }


def after_nms(scores, roots):
    kept = []
    for cell in sorted(zip(*np.nonzero(scores > 0.1), strict=True), key=lambda cell: -scores[cell]):
        for other in kept:
            a, b = 12 * roots[cell] ** 2, 12 * roots[other] ** 2
            shared = math.prod(max(0, min(a, b, (a + b) / 2 - abs(cell[i] - other[i]))) for i in (0, 1))
            if shared / (a * a + b * b - shared) > 0.3:
                break
        else:
            kept.append(cell)
    return kept


def literal_parse(scores, limbs, roots, use_global):
    """Eq. 12-14, by trying every assignment."""
    proposals = [after_nms(scores[k], roots[k]) for k in range(5)]
    people = {cell: {0: (cell, scores[0][cell])} for cell in proposals[0]}
    for k in range(1, 5):
        pairs = {}
        for person, found in people.items():
            for cell in proposals[k] if PARENTS[k] in found else ():
                start, path = found[PARENTS[k]]
                dy, dx = cell[0] - start[0], cell[1] - start[1]
                if max(abs(dy), abs(dx)) <= 4 and (limb := limbs[k - 1, dy + 4, dx + 4][start]) > 0.02:
                    pairs[person, cell] = (
                        (path if use_global else scores[PARENTS[k]][start]) * limb * scores[k][cell]
                    )
        choices = [[None, *(pair for pair in pairs if pair[0] == person)] for person in people]
        matchings = ([pair for pair in choice if pair] for choice in itertools.product(*choices))
        allowed = (matching for matching in matchings if len({cell for _, cell in matching}) == len(matching))
        for person, cell in max(allowed, key=lambda m: (len(m), math.prod(pairs[pair] for pair in m))):
            people[person][k] = (cell, pairs[person, cell])
    return {
        person: [found[k][0] if k in found else None for k in range(1, 5)]
        for person, found in people.items()
        if len(found) > 1
    }


@pytest.mark.parametrize("use_global", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_the_parse_is_equation_14(seed, use_global):
    rng = np.random.default_rng(seed)
    response = np.zeros((5, SIDE * SIDE))
    for target in response:
        cells = rng.choice(SIDE * SIDE, rng.integers(1, 6), replace=False)
        target[cells] = rng.uniform(0.05, 1, len(cells))
    response = response.reshape(5, SIDE, SIDE)
    limbs, roots = rng.random((4, 9, 9, SIDE, SIDE)) ** 4, rng.uniform(0.3, 0.55, response.shape)
    assert decode(response, limbs, roots, use_global=use_global) == literal_parse(
        response, limbs, roots, use_global
    )


def test_global_context_keeps_a_wrist_from_a_phantom():
    response, limbs = np.zeros((5, SIDE, SIDE)), np.zeros((4, 9, 9, SIDE, SIDE))
    for row, instance, to_wrist in [(1, 0.9, 0.6), (3, 0.15, 0.7)]:
        response[:3, row, 0] = instance, 0.9, 0.9
        limbs[:2, 4, 4, row, 0] = 0.9
        limbs[2, 4 + 2 - row, 5, row, 0] = to_wrist
    response[3, 2, 1] = 0.9
    assert decode(response, limbs)[1, 0][2] == (2, 1)
    assert decode(response, limbs, use_global=False)[1, 0][2] is None


def test_without_scale_neighbours_merge_and_the_iou_is_ignored():
    response, limbs = np.zeros((5, SIDE, SIDE)), np.zeros((4, 9, 9, SIDE, SIDE))
    response[:2, 2, 2:4], limbs[0, 4, 4] = (0.9, 0.8), 1
    assert set(decode(response, limbs)) == {(2, 2), (2, 3)}
    assert set(decode(response, limbs, fit=0.01, use_scale=False)) == {(2, 2)}
    assert not decode(response, limbs, fit=0.01)


def test_single_person_mode_takes_each_parts_best_cell_without_limbs():
    response = np.random.default_rng(0).random((5, SIDE, SIDE))
    best = [np.unravel_index(target.argmax(), target.shape) for target in response]
    assert decode(response, np.zeros((4, 81, SIDE, SIDE)), single_person=True) == {best[0]: best[1:]}


def test_reaching_the_cap_is_reported():
    with pytest.warns(UserWarning, match="over 10 proposals"):
        decode(np.full((5, SIDE, SIDE), 0.9), np.ones((4, 81, SIDE, SIDE)), max_proposals=10)
