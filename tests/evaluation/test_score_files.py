import json

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

from posekit.core.errors import PosekitError
from posekit.core.skeletons import MPII
from posekit.evaluation.score_files import score_file

TOOLKIT_AP = {
    0: 66.335465, 1: 73.481941, 2: 76.193967, 3: 76.407674, 4: 72.055422, 5: 67.522107, 10: 72.283684,
    11: 79.798625, 12: 90.148447, 13: 91.142490, 14: 82.302912, 15: 75.083054, 8: 95.045720, 9: 92.586944,
}  # fmt: skip


def test_multi_person_ap_equals_the_toolkits(reference_data):
    folder = reference_data / "mpii/multi_person"
    score = score_file(folder / "predictions.mat", folder / "truth.mat")
    assert (score.metric, score.value) == ("mpii-ap", pytest.approx(79.3134608254, abs=1e-9))
    assert score.details["per_joint"] == pytest.approx(
        {MPII.names[j]: ap for j, ap in TOOLKIT_AP.items()}, abs=1e-6
    )
    assert "350 groups, 902 people" in score.protocol


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0), (2, 1, 0)])
def test_pckh_equals_the_toolkits_in_every_layout(reference_data, tmp_path, axes):
    folder = reference_data / "mpii/single_person"
    savemat(
        tmp_path / "preds.MAT", {"preds": loadmat(folder / "predictions.mat")["preds"].transpose(axes)}, False
    )
    score = score_file(tmp_path / "preds.MAT", folder / "truth.mat")
    assert (score.value, score.details["U.Body"]) == pytest.approx((89.091855, 90.211460), abs=1e-6)
    assert score.details["Head"] == pytest.approx(97.44, abs=0.005)


def test_oks_ap_equals_pycocotools(reference_data):
    folder = reference_data / "samples/coco_detections"
    score = score_file(folder / "example_coco_preds.json", folder / "test_coco.json")
    found = (score.value, score.details["AP50"], score.details["AR"])
    assert found == pytest.approx((86.088961, 99.314547, 87.5), abs=1e-6)


@pytest.mark.parametrize(
    "file",
    [
        "mpii/multi_person/truth.mat",
        "mpii/single_person/truth.mat",
        "coco/annotations/person_keypoints_val2017.json",
        "samples/ap10k/test_ap10k.json",
        "samples/crowdpose/test_crowdpose.json",
    ],
)
def test_truth_against_itself_gives_100(reference_data, file):
    assert score_file(reference_data / file, reference_data / file).value == 100


def test_lsp_preds_are_1_based(reference_data, tmp_path):
    savemat(
        tmp_path / "lsp.mat", {"preds": loadmat(reference_data / "lsp/joints.mat")["joints"][:2, :, 1000:]}
    )
    score = score_file(tmp_path / "lsp.mat", reference_data / "lsp")
    assert (score.metric, score.value, score.details["PixelError"]) == ("pck", 100, 0)


@pytest.fixture
def rows(scenes):
    return [
        row | {"score": 0.5} for row in json.loads((scenes.root / "labels.json").read_text())["annotations"]
    ]


@pytest.fixture
def score_rows(scenes, tmp_path):
    def score(rows):
        (tmp_path / "results.json").write_text(json.dumps(rows), "utf-8-sig")
        return score_file(tmp_path / "results.json", scenes.root).value

    return score


def test_results_as_other_tools_write_them(score_rows, rows):
    assert score_rows([]) == 0
    assert score_rows([row | {"image_id": float(row["image_id"])} for row in rows]) == 100
    assert (
        score_rows([row | {"image_id": str(row["image_id"]), "category_id": 1} for row in rows[::-1]]) == 100
    )
    assert (
        score_rows([row | {"keypoints": np.reshape(row["keypoints"], (-1, 3)).tolist()} for row in rows])
        == 100
    )
    assert score_rows([{"image_id": 20, "category_id": 3, "score": 1, "keypoints": []}, *rows]) == 100
    names = {30: "photos\\a.png", 10: "c.png"}
    assert score_rows([row | {"image_id": 20, "file_name": names[row["image_id"]]} for row in rows]) == 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 11}, "image 11, which is not in the truth"),
        ({"file_name": "other.png"}, "other.png"),
        ({"keypoints": [1, 2, 3]}, "result 5 needs 48 numbers"),
        ({"score": None}, "result 5 needs a number"),
    ],
)
def test_a_bad_row_is_named(score_rows, rows, change, message):
    with pytest.raises(PosekitError, match=message):
        score_rows([*rows[:4], rows[4] | change])


def test_results_that_name_their_joints_may_reorder_respell_or_lack_some(score_rows, rows):
    order = [joint for joint in range(16) if joint != 3][::-1]
    changed = [row | {"keypoints": np.reshape(row["keypoints"], (-1, 3))[order].tolist()} for row in rows]
    changed[0]["keypoint_names"] = [MPII.names[joint].title().replace("_", "") for joint in order]
    assert score_rows(changed) == 100
    unlabelled = changed[0] | {"file_name": "frame_000009.jpg"}
    del changed[0]["keypoint_names"]
    assert score_rows([unlabelled, *changed]) == 100


def test_photos_of_one_name_are_told_apart_by_their_folders(scenes, score_rows, rows):
    document = json.loads((scenes.root / "labels.json").read_text())
    names = {30: "cam0/a.png", 20: "cam1/b.png", 10: "cam1/a.png"}
    document["images"] = [{"id": id, "file_name": f"shoot/{name}"} for id, name in names.items()]
    (scenes.root / "labels.json").write_text(json.dumps(document))
    for photo in scenes.root.glob("*.png"):
        photo.unlink()
    named = [row | {"image_id": 0, "file_name": names[row["image_id"]]} for row in rows]
    assert score_rows([*named, named[0] | {"file_name": "frame_000009.jpg"}]) == 100
    with pytest.raises(PosekitError, match="train/a"):
        score_rows([*named, named[0] | {"file_name": "train/a.png"}])
    Image.new("RGB", (8, 8)).save(scenes.root / "a.png")
    assert score_rows(rows) == 100


def test_labels_in_stored_pixels_turn_with_their_photo(scenes, score_rows, rows):
    document = json.loads((scenes.root / "labels.json").read_text())
    exif = Image.Exif()
    exif[0x0112] = 6
    for image in document["images"]:
        image.update(width=640, height=400)
        Image.new("RGB", (640, 400)).save(scenes.root / image["file_name"], exif=exif)
    (scenes.root / "labels.json").write_text(json.dumps(document))
    for row in rows:
        row["keypoints"] = [[399 - y, x, 1] for x, y, _ in np.reshape(row["keypoints"], (-1, 3)).tolist()]
    assert score_rows(rows) == 100


def test_mutated_results_never_crash(score_rows, rows):
    rng = np.random.default_rng(0)
    junk = [None, "x", [], {}, [[1], 2], 10**400, -1e308, float("nan"), True, [1e308] * 48, [None] * 48]
    refused = 0
    for _ in range(100):
        value = junk[rng.integers(len(junk))]
        broken = rng.choice([*rows[0], "file_name", "keypoint_names", "row", "file"])
        try:
            result = score_rows(
                {"file": value, "row": [value]}.get(broken, [rows[0] | {broken: value}, *rows])
            )
            assert 0 <= result <= 100
        except PosekitError as error:
            assert "results.json" in str(error)
            refused += 1
    assert 0 < refused < 100


@pytest.mark.parametrize(
    ("predictions", "truth", "message"),
    [
        ("multi_person/predictions.mat", "single_person/truth.mat", "350 entries and the truth has 2,958"),
        ("multi_person/groups_v12.mat", "single_person/truth.mat", "neither an annolist nor"),
        ("multi_person/truth.mat", "multi_person/predictions.mat", "no head box"),
        ("multi_person/validation_groups.json", "single_person/truth.mat", "in a .mat file"),
        ("absent.mat", "single_person/truth.mat", "absent.mat"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(reference_data, predictions, truth, message):
    with pytest.raises(PosekitError, match=message):
        score_file(reference_data / "mpii" / predictions, reference_data / "mpii" / truth)


def test_tied_scores_are_pointed_out(reference_data):
    folder = reference_data / "awkward/score-tied-rows"
    score = score_file(folder / "bad_first.json", folder / "truth.json")
    assert score.value == pytest.approx(50, abs=0.1) and "depends on their order" in score.protocol
