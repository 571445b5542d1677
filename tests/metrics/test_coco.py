import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO as CocoIndex
from pycocotools.cocoeval import COCOeval

from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO, LSP
from posekit.metrics.coco import coco_ap
from posekit.metrics.measure import measure
from posekit.metrics.predictions import Predictions

COLUMNS = ["AP", "AP50", "AP75", "APM", "APL", "AR", "AR50", "AR75", "ARM", "ARL"]


def crowd_of(rng, count, joints=17):
    return rng.uniform(0, 500, (count, 1, 2)) + rng.uniform(0, 1, (count, joints, 2)) * rng.uniform(
        30, 250, (count, 1, 1)
    )


def plain_pycocotools(truth, predictions):
    ids = truth.photo_ids.tolist()
    index = CocoIndex()
    index.dataset = {"info": {}, "images": [{"id": i} for i in ids], "categories": [{"id": 1}]}
    index.dataset["annotations"] = [
        {
            "id": person + 1,
            "image_id": ids[photo],
            "category_id": 1,
            "keypoints": np.column_stack([truth.xy[person], truth.visibility[person]]).ravel().tolist(),
            "num_keypoints": int((truth.visibility[person] > 0).sum()),
            "bbox": [*truth.boxes[person, :2], *(truth.boxes[person, 2:] - truth.boxes[person, :2])],
            "area": truth.areas[person],
            "iscrowd": int(truth.crowd[person]),
        }
        for person, photo in enumerate(truth.photo_of_person)
    ]
    index.createIndex()
    rows = [
        {
            "image_id": ids[photo],
            "category_id": 1,
            "score": score,
            "keypoints": np.c_[xy, np.ones(17)].ravel().tolist(),
        }
        for photo, xy, score in zip(predictions.photo, predictions.xy, predictions.score, strict=True)
    ]
    evaluation = COCOeval(index, index.loadRes(rows), "keypoints")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return dict(zip(COLUMNS, 100 * evaluation.stats, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_equals_plain_pycocotools_with_crowds_ties_and_too_many_poses(labelled, predicted, seed):
    rng = np.random.default_rng(seed)
    people = [crowd_of(rng, rng.integers(5)) for _ in range(25)]
    truth = labelled(COCO, people, photo_ids=rng.permutation(100)[:25])
    count = len(truth.xy)
    hidden = (rng.random((count, 17)) < 0.3) | (rng.random((count, 1)) < 0.2)
    truth = replace(truth, visibility=np.where(hidden, 0, 2), crowd=rng.random(count) < 0.1)
    poses = [np.concatenate([near, near, crowd_of(rng, rng.choice([0, 2, 25]))]) for near in people]
    poses = [xy + rng.normal(0, 1, xy.shape) * rng.uniform(0, 12, (len(xy), 1, 1)) for xy in poses]
    predictions = predicted(COCO, poses, rng.random(sum(map(len, poses))).round(1))

    details = coco_ap(truth, predictions).details

    assert {name: details[name] for name in COLUMNS} == pytest.approx(plain_pycocotools(truth, predictions))


@pytest.mark.parametrize("seed", range(20))
def test_equals_plain_pycocotools_where_poses_compete_for_overlapping_people(labelled, predicted, seed):
    rng = np.random.default_rng(seed)
    # Each photo has near copies of one person, and some exact ones, whose OKS values tie.
    people = [
        crowd_of(rng, 1) + rng.normal(0, 3, (5, 17, 2)) * rng.integers(0, 3, (5, 1, 1)) for _ in range(8)
    ]
    truth = labelled(COCO, people, photo_ids=rng.permutation(8))
    truth = replace(
        truth,
        visibility=np.where(rng.random((40, 1)) < 0.15, 0, truth.visibility),
        crowd=rng.random(40) < 0.1,
        areas=rng.choice([30**2, 32**2, 70**2, 96**2, 150**2], 40).astype(float),
    )
    poses = [xy[rng.integers(0, 5, 7)] + rng.normal(0, 2, (7, 17, 2)) for xy in people]
    predictions = predicted(COCO, poses, rng.random(56).round(1))

    details = coco_ap(truth, predictions).details

    assert {name: details[name] for name in COLUMNS} == pytest.approx(plain_pycocotools(truth, predictions))


@pytest.mark.parametrize(("joints", "people"), [(1, 1), (2, 3), (133, 2), (17, 45)])
def test_truth_scores_100_on_any_skeleton_and_in_any_crowd(labelled, predicted, joints, people):
    skeleton = Skeleton.create([f"point {joint}" for joint in range(joints)])
    photos = [crowd_of(np.random.default_rng(photo), people, joints) for photo in range(3)]

    score = coco_ap(labelled(skeleton, photos), predicted(skeleton, photos))

    assert (score.value, score.details["PCK"], score.details["PixelError"]) == (100, 100, 0)
    assert score.details["per_joint"] == dict.fromkeys(skeleton.names, 100)
    assert "default sigma of 0.05" in score.protocol


def test_the_default_sigma_is_strict(labelled, predicted):
    skeleton = Skeleton.create(["tip", "base"])
    stick = np.array([[[0.0, 0], [100, 100]]])
    score = coco_ap(labelled(skeleton, [stick]), predicted(skeleton, [stick + np.array([20, 0])]))
    assert (score.value, score.details["PCK"], score.details["PixelError"]) == (0, 0, 20)


def test_no_predictions_score_0_as_plain_json(labelled, predicted):
    score = coco_ap(labelled(COCO, [crowd_of(np.random.default_rng(0), 2)]), predicted(COCO, [[]]), 0.3)
    assert score.value == score.details["Recall"] == 0
    assert json.loads(json.dumps(score.details, allow_nan=False)) == score.details


def test_no_labels_are_refused(labelled, predicted):
    with pytest.raises(PosekitError, match="labelled"):
        coco_ap(labelled(COCO, [[]]), predicted(COCO, [[]]))


def test_recall_and_false_alarms_count_only_poses_at_the_threshold(labelled, predicted):
    people = crowd_of(np.random.default_rng(0), 2)
    truth = labelled(COCO, [people, [], [], [], []])
    predictions = predicted(COCO, [people, people[:1], people[:1], [], []], [0.9, 0.2, 0.5, 0.1])
    details = coco_ap(truth, predictions, threshold=0.3).details
    assert (details["Recall"], details["FalseAlarms"], details["AR"]) == (50, 25, 100)


def test_another_skeleton_is_scored_by_joint_name(labelled):
    people = crowd_of(np.random.default_rng(0), 2)
    xy = np.array(
        [[p[COCO.names.index(n)] if n in COCO.names else (0, 0) for n in LSP.names] for p in people]
    )
    poses = Poses(LSP, xy, np.ones((2, 14)), np.ones(2), np.zeros((2, 4)))

    score = measure("coco", labelled(COCO, [people]), Predictions.from_poses([poses], COCO))

    assert score.value == 100
    assert score.protocol.endswith("lacks nose, left_eye, right_eye, left_ear, right_ear")
    assert set(score.details["per_joint"]) == set(COCO.names) & set(LSP.names)
    with pytest.raises(PosekitError, match="share no name"):
        Predictions.from_poses([poses], Skeleton.create(["tip"]))
