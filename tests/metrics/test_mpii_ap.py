import numpy as np
import pytest

from posekit.core.skeletons import MPII
from posekit.metrics.mpii_ap import mpii_ap

PERSON = np.arange(32.0).reshape(16, 2)
FAR = PERSON + 500
SCORED = [joint for joint in range(16) if joint not in (6, 7)]


@pytest.fixture
def score(labelled, predicted):
    def of(groups, poses, scores=None):
        truth = labelled(MPII, groups, head_sizes=np.full(sum(map(len, groups)), 20.0))
        return mpii_ap(truth, predicted(MPII, poses, scores))

    return of


def literal_ap(groups, poses, scores):
    """The toolkit's rules, one loop for each."""
    scores, detections = iter(scores), {joint: [] for joint in SCORED}
    for people, guesses in zip(groups, poses, strict=True):
        near = [[{j for j in SCORED if np.hypot(*(g[j] - p[j])) <= 10} for p in people] for g in guesses]
        known = [max(np.isfinite(p[SCORED, 0]).sum(), 1) for p in people]
        values = [[len(joints) / count for joints, count in zip(row, known, strict=True)] for row in near]
        true = [set() for _ in guesses]
        for person in range(len(people)):
            suitors = [g for g, row in enumerate(values) if row.index(max(row)) == person]
            if suitors:
                best = max(suitors, key=lambda g, person=person: values[g][person])
                true[best] = near[best][person]
        for guess, joints in zip(guesses, true, strict=True):
            confidence = next(scores)
            for joint in SCORED:
                if np.isfinite(guess[joint, 0]):
                    detections[joint].append((confidence, joint in joints))
    result = {}
    for joint, found in detections.items():
        hits = [hit for _, hit in sorted(found, key=lambda detection: -detection[0])]
        precision = [sum(hits[: at + 1]) / (at + 1) for at in range(len(hits))]
        total = sum(np.isfinite(person[joint, 0]) for people in groups for person in people)
        result[MPII.names[joint]] = (
            100 * sum(max(precision[at:]) for at, hit in enumerate(hits) if hit) / total
        )
    return result


@pytest.mark.parametrize("seed", range(5))
def test_equals_the_literal_rules_on_overlapping_people(score, seed):
    rng = np.random.default_rng(seed)

    def some():
        xy = rng.integers(0, 25, (rng.integers(4), 16, 2)).astype(float)
        return np.where(rng.random((len(xy), 16, 1)) < rng.choice([0.2, 0.9, 1], (len(xy), 1, 1)), np.nan, xy)

    groups, poses = [some() for _ in range(40)], [some() for _ in range(40)]
    scores = rng.random(sum(map(len, poses))).round(1)
    assert score(groups, poses, scores).details["per_joint"] == pytest.approx(
        literal_ap(groups, poses, scores)
    )


def test_of_two_equal_poses_the_first_is_assigned_whatever_its_score(score):
    assert score([[PERSON]], [[PERSON, PERSON]], [0.9, 0.1]).value == 100
    assert score([[PERSON]], [[PERSON, PERSON]], [0.1, 0.9]).value == 50


def test_there_is_no_second_round(score):
    assert score([[PERSON, PERSON + 1]], [[PERSON, PERSON + 1]]).value == 50


def test_equal_scores_keep_the_order_of_the_file(score):
    assert score([[PERSON]], [[PERSON, FAR]]).value == 100
    assert score([[PERSON]], [[FAR, PERSON]]).value == 50


def test_a_group_without_predictions_counts(score):
    result = score([[PERSON], [PERSON]], [[PERSON], []])
    assert (result.value, result.details["ToolkitAP"]) == (50, 100)
    assert "ToolkitAP" not in score([[PERSON]], [[PERSON]]).details
    assert score([[PERSON]], [[]]).value == 0


def test_poses_in_a_group_of_nobody_are_false(score):
    assert score([[], [PERSON]], [[PERSON], [PERSON]]).value == 50
