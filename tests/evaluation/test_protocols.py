import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import posekit
from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.datasets.load import load_dataset
from posekit.datasets.subsets import select_photos, with_skeleton
from posekit.evaluation.cases import choose_split, describe_cases
from posekit.evaluation.evaluate import evaluate, run, write_submission
from posekit.evaluation.protocols import evaluation_for
from posekit.evaluation.score_files import score_file
from posekit.methods.mpn.method import MpnRefiner


@pytest.fixture
def both(ppn, mpn):
    return replace(mpn, finder=ppn.finder)


@pytest.mark.parametrize("metric", ["coco", "mpii-ap", "pckh"])
@pytest.mark.parametrize(
    ("pairing", "named"),
    [("ppn", "PPN"), ("mpn", "crops from objpos and scale"), ("both", "boxes from the PPN")],
)
def test_a_perfect_model_scores_100_under_every_protocol(request, scenes, metric, pairing, named):
    score = posekit.evaluate(request.getfixturevalue(pairing), scenes, metric=metric)
    assert (score.metric, score.value) == (metric, 100)
    assert score.details["per_joint"]["left_wrist"] > 99
    assert all(words in score.protocol for words in (named, "squares, val split", "no flip test"))


def test_people_below_the_threshold_count_for_ap_but_not_for_recall(ppn, scenes):
    details = evaluate(ppn, scenes).details
    assert (details["AR"], details["Recall"], details["FalseAlarms"]) == (100, 0, 0)
    assert ppn.threshold == 0.3


@pytest.mark.parametrize(("metric", "scale"), [("mpii-ap", 1.43), ("pckh", 1.3)])
def test_mpii_crops_have_the_papers_scale(ppn, scenes, seen, metric, scale):
    evaluate(ppn, scenes, metric=metric)
    assert [sides.max() for _, _, sides in seen] == pytest.approx([200 * scale] * len(seen), abs=1.5)
    assert all(decoding.get("single_person", False) == (metric == "pckh") for decoding, _, _ in seen)


def test_a_fixed_input_still_holds_the_whole_group(ppn, scenes, seen):
    ppn.finder.spec = replace(ppn.finder.spec, fixed_size=True)
    assert evaluate(ppn, scenes, metric="mpii-ap").value == 100
    assert {side for _, side, _ in seen} == {384}


def test_somebody_outside_the_group_is_dropped(ppn, scenes, seen):
    split = replace(scenes.splits["val"], groups=np.array([0, -1, -1, -1, -1]), head_sizes=np.full(5, 40.0))
    protocol = evaluation_for(replace(scenes, splits={"val": split}), "val", ppn, "mpii-ap")
    assert [len(poses) for poses in protocol.predict(protocol.photos)] == [1]
    assert len(seen[0][2]) == 2


def test_shards_add_up_to_the_whole_and_a_part_says_so(mpn, scenes):
    protocol = evaluation_for(scenes, None, mpn)
    shards = [protocol.photos[rank::4] for rank in reversed(range(4))]
    results = {}
    for shard in shards:
        results.update(zip(shard, pickle.loads(pickle.dumps(protocol.predict(shard))), strict=True))
    assert protocol.score(results) == evaluate(mpn, scenes)
    part = protocol.score({2: results[2]})
    assert part.value == 100 and "1 photo, 2 subjects" in part.protocol


def test_boxes_from_a_file_are_chosen_by_photo_and_category(mpn, scenes, tmp_path):
    box = {"image_id": 10, "category_id": 1, "bbox": [30, 170, 60, 60], "score": 0.5}
    others = [box | {"image_id": 99}, box | {"category_id": 2, "bbox": [550, 190, 60, 60]}]
    (file := tmp_path / "found.json").write_text(json.dumps([*others, box]))
    score = evaluate(mpn, scenes, boxes=file)
    assert score.details["AR"] == 20 and "boxes from found.json" in score.protocol


def test_lsp_gives_an_mpn_the_whole_image(mpn, reference_data):
    protocol = evaluation_for(load_dataset(reference_data / "lsp", needs_photos=False), None, mpn)
    assert (protocol.split_name, protocol.metric, protocol.boxes) == ("test", "pck", None)


def test_the_flip_test_and_ablations_are_named(ppn, mpn, scenes, seen):
    flipped = MpnRefiner(replace(mpn.refiner.spec, decoding={"flip_test": True}), mpn.refiner.runtime)
    assert "; flip test" in evaluate(replace(mpn, refiner=flipped), scenes).protocol
    assert "ablation no_global" in evaluate(ppn, scenes, ablation="no_global").protocol
    assert seen[0][0] == {"use_global": False}


@pytest.mark.parametrize(
    ("pairing", "options", "message"),
    [
        ("ppn", {"boxes": "labels"}, "finds the people itself"),
        ("mpn", {"boxes": "lables"}, "no file lables"),
        ("mpn", {"ablation": "no_scale"}, "only model=ppn"),
        ("ppn", {"ablation": "none"}, "no_scale"),
        ("ppn", {"metric": "ap"}, "mpii-ap"),
        ("ppn", {"split": "test"}, "train, val"),
    ],
)
def test_mistakes_are_refused(request, scenes, pairing, options, message):
    with pytest.raises(PosekitError, match=message):
        evaluate(request.getfixturevalue(pairing), scenes, **options)


def test_a_model_without_a_shared_joint_is_refused_before_it_runs(ppn, scenes, seen):
    split = replace(scenes.splits["val"], skeleton=Skeleton.create(list("abcdefghijklmnop")))
    with pytest.raises(PosekitError, match="share no name"):
        evaluate(ppn, replace(scenes, splits={"val": split}))
    assert not seen


def test_the_default_split(scenes):
    choices = [("train", "val", "test"), ("train", "test"), ("train",)]
    chosen = [choose_split(replace(scenes, splits=dict.fromkeys(names)), None) for names in choices]
    assert chosen == ["val", "test", "train"]


def test_only_all_of_coco_is_called_coco_val(reference_data):
    dataset = load_dataset(
        reference_data / "coco/annotations/person_keypoints_val2017.json", needs_photos=False
    )
    subset = dataset.splits["val"]
    assert describe_cases(dataset, "val", subset, "coco") == "COCO subset, val split (264 photos, 609 people)"
    assert describe_cases(dataset, "val", select_photos(subset, np.zeros(5000, int)), "coco").startswith(
        "COCO val"
    )


@pytest.mark.parametrize("metric", ["mpii-ap", "pckh"])
def test_mpii_submissions_score_as_the_evaluation_did(ppn, scenes, tmp_path, monkeypatch, metric):
    split = scenes.splits["val"]
    noisy = replace(split, xy=split.xy + np.random.default_rng(0).normal(0, 3, split.xy.shape))
    scenes = replace(scenes, splits={"val": noisy}, metric="mpii-ap")
    protocol = evaluation_for(scenes, None, ppn, metric)
    results = run(protocol)
    results[0] = results[0][:0]
    write_submission(tmp_path / "predictions.mat", protocol, results)

    monkeypatch.setattr("posekit.evaluation.score_files.load_dataset", lambda *_, **__: scenes)
    again, score = score_file(tmp_path / "predictions.mat", "mpii"), protocol.score(results)

    assert 0 < score.value < 100
    assert (again.metric, again.value) == (metric, pytest.approx(score.value))
    assert again.columns == pytest.approx(score.columns)


def test_a_submission_has_the_datas_joints_in_the_datas_order(ppn, scenes, tmp_path):
    skeleton = Skeleton.create(["tail", "neck", "left_knee"])
    split = with_skeleton(scenes.splits["val"], skeleton)
    protocol = evaluation_for(replace(scenes, splits={"val": split}), None, ppn)
    write_submission(tmp_path / "rows.json", protocol, run(protocol))
    keypoints = np.array([row["keypoints"] for row in json.loads((tmp_path / "rows.json").read_text())])
    keypoints[:3] = keypoints[keypoints[:3, 0].argsort()]  # the labels go from left to right
    assert keypoints[:, 3:].reshape(5, 2, 3)[..., :2] == pytest.approx(split.xy[:, 1:], abs=1e-3)
    assert keypoints[:, :3] == pytest.approx(np.column_stack([split.centres, np.zeros(5)]))
