import json

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

from posekit.datasets.annolist import parse_annolist
from posekit.datasets.label_files import read_mat
from posekit.datasets.load import load_dataset
from posekit.evaluation.boxes import label_boxes
from posekit.evaluation.cases import cases_of
from posekit.evaluation.mpii_files import write_groups, write_test_singles
from posekit.metrics.predictions import Predictions


def cells(values):
    column = np.empty((len(values), 1), object)
    for row, value in enumerate(values):
        column[row, 0] = value
    return column


def structs(*entries):
    """A 1xN struct array, whose omitted fields are empty, as in MATLAB."""
    names = list(dict.fromkeys(name for entry in entries for name in entry))
    array = np.empty((1, len(entries)), [(name, object) for name in names])
    for index, entry in enumerate(entries):
        array[0, index] = tuple(entry.get(name, np.zeros((0, 0))) for name in names)
    return array


def person(x, visible=1, **changes):
    points = structs(*({"id": joint, "x": x + joint, "y": 9.0, "is_visible": visible} for joint in (9, 0)))
    head = dict(zip(("x1", "y1", "x2", "y2"), np.uint8([10, 10, 40, 50]), strict=True))
    entry = head | {"scale": 1.2, "objpos": {"x": x, "y": 30}, "annopoints": {"point": points}} | changes
    return {name: value for name, value in entry.items() if value is not None}


def write_release(root, photos):
    """`photos` are (name, annorect, is training, single people, groups), with people counted from 1."""
    names, rects, training, single, groups = zip(*photos, strict=True)
    annolist = structs(
        *({"image": {"name": name}, "annorect": rect} for name, rect in zip(names, rects, strict=True))
    )
    release = {
        "annolist": annolist,
        "img_train": np.uint8([training]),
        "single_person": cells([np.uint8(own) for own in single]),
    }
    savemat(root / "mpii_human_pose_v1_u12_1.mat", {"RELEASE": release})
    savemat(
        root / "groups_v12.mat", {"groups": cells([cells([np.uint8(g) for g in own]).T for own in groups])}
    )
    (root / "images").mkdir()
    for name in names:
        Image.new("L", (8, 8)).save(root / "images" / name)
    return root


@pytest.fixture
def release(tmp_path):
    unlabelled = person(90, annopoints=None)
    return write_release(
        tmp_path,
        [
            ("a.jpg", structs(person(20, "0"), person(50, np.zeros(0)), unlabelled), 1, [], [[1, 2, 3]]),
            ("b.jpg", structs(person(20, "1", scale=None, objpos=None)), 1, [1], [[1]]),
            ("c.jpg", structs(person(20), person(70)), 1, [1, 2], [[1], [2]]),
            ("nobody.jpg", np.zeros((0, 0)), 1, [], []),
            ("test.jpg", structs({"scale": 2.0, "objpos": {"x": 5, "y": 6}}), 0, [1], [[1]]),
        ],
    )


def test_the_releases_quirks(release):
    dataset = load_dataset(release)
    train, test = dataset.splits.values()
    assert (dataset.metric, train.photo_ids.tolist()) == ("mpii-ap", ["a", "b", "c"])
    assert train.visibility[:, 0].tolist() == [1, 2, 0, 2, 2, 2]
    assert train.xy[0, [0, 9]].tolist() == [[19, 8], [28, 8]]
    assert train.head_sizes.tolist() == [30] * 6
    assert train.groups.tolist() == [0, 0, 0, -1, -1, -1]
    assert train.single.tolist() == [False] * 3 + [True] * 3
    assert train.centres[2:4].tolist() == [[89, 29], [23.5, 8]]
    assert (test.centres.tolist(), test.head_sizes.tolist(), test.posed.any()) == ([[4, 5]], [50], False)


def test_hrnets_validation_people_leave_training(release):
    (release / "groups_v12.mat").unlink()
    entry = {"image": "c.jpg", "joints": [[70, 9]] * 16, "joints_vis": [1] + [0] * 15}
    (release / "valid.json").write_text(json.dumps([entry]))
    dataset = load_dataset(release)
    assert (dataset.metric, dataset.splits["train"].photo_ids.tolist()) == ("pckh", ["a", "b"])
    assert (dataset.splits["val"].single.tolist(), dataset.splits["val"].groups) == ([False, True], None)


def test_the_published_validation_groups(tmp_path, reference_data):
    folder = reference_data / "mpii" / "multi_person"
    truth = loadmat(folder / "truth.mat")["annolist_test_multi"][0]
    published = json.loads((folder / "validation_groups.json").read_text())["root"]
    photos = [("other.jpg", structs(person(20), person(40)), 1, [], [[1, 2]])]
    for group, entry in zip(published, truth, strict=True):
        members = [dict(zip(rect.dtype.names, rect, strict=True)) for rect in entry["annorect"].ravel()]
        rects = structs(person(3), person(5), *members)  # a second group, which is not in the split
        photos.append((group["im_name"], rects, 1, [], [[1, 2], list(range(3, len(members) + 3))]))
    train, val = load_dataset(write_release(tmp_path, photos)).splits.values()
    assert train.photo_ids.tolist() == ["other"]
    grouped = val.groups >= 0
    assert (len(set(val.groups[grouped])), grouped.sum()) == (350, 902)
    people = [rect for entry in truth for rect in entry["annorect"].ravel()]
    np.testing.assert_allclose(val.head_sizes[grouped], [25 * rect["scale"].item() for rect in people])
    first = people[0]["annopoints"][0, 0]["point"][0, 0]
    assert val.xy[grouped][0, first["id"].item()].tolist() == [first["x"].item() - 1, first["y"].item() - 1]


def test_predictions_keep_their_scores(reference_data):
    file = reference_data / "mpii" / "multi_person" / "predictions.mat"
    entries = parse_annolist(*read_mat(file).values(), file)
    assert len(entries) == 350
    assert entries[0].scores[0, 9] == pytest.approx(0.87385063)
    np.testing.assert_array_equal(np.isfinite(entries[0].scores), entries[0].visibility > 0)


def test_the_hrnet_json(reference_data):
    dataset = load_dataset(reference_data / "mpii" / "sample")
    (split,) = dataset.splits.values()
    entries = json.loads((reference_data / "mpii" / "sample" / "test_mpii.json").read_text())
    assert (dataset.metric, len(split)) == ("pckh", 5)
    np.testing.assert_array_equal(split.xy[0], np.array(entries[0]["joints"]) - 1)
    np.testing.assert_array_equal(split.visibility > 0, [entry["joints_vis"] for entry in entries])
    np.testing.assert_allclose(split.head_sizes, [25 * entry["scale"] for entry in entries])
    np.testing.assert_array_equal(split.centres + 1, [entry["center"] for entry in entries])


def test_a_refiners_crop_comes_from_objpos_and_scale_alone(release):
    train, test = load_dataset(release).splits.values()
    # objpos (20, 30) counts from 1; the square has 200 x 1.2 px, and lies 15 x 1.2 px lower.
    assert train.crop_boxes[0].tolist() == pytest.approx([19 - 120, 47 - 120, 19 + 120, 47 + 120])
    assert label_boxes(test, everyone=True)[0].tolist() == [pytest.approx([-196, -165, 204, 235, 1])]


def test_a_test_submission_keeps_every_photo_and_person_in_place(tmp_path):
    def placed(x):
        return {"scale": 2.0, "objpos": {"x": x, "y": 6}}

    photos = [
        ("a.jpg", structs(person(20)), 1, [1], [[1]]),
        ("empty.jpg", np.zeros((0, 0)), 0, [], []),
        ("b.jpg", structs(placed(5), {"scale": np.zeros((0, 0))}, placed(7), placed(9)), 0, [3, 4], [[1]]),
    ]
    dataset = load_dataset(write_release(tmp_path, photos))
    xy = np.arange(64.0).reshape(2, 16, 2)
    found = Predictions(np.arange(2), xy, np.ones((2, 16)), np.ones(2), np.ones(16, bool))
    cases = cases_of(dataset.splits["test"], "pckh")
    write_test_singles(tmp_path / "out.mat", cases, found, dataset.mpii_release)

    empty, full = loadmat(tmp_path / "out.mat", simplify_cells=True)["pred"]
    assert (empty["image"]["name"], len(empty["annorect"])) == ("empty.jpg", 0)
    assert [len(rect["objpos"]) > 0 for rect in full["annorect"]] == [True, False, True, True]
    assert [len(rect["annopoints"]) > 0 for rect in full["annorect"]] == [False, False, True, True]
    point = full["annorect"][3]["annopoints"]["point"][15]
    assert (point["id"], point["x"], point["y"]) == (15, 63, 64)


def test_a_test_group_without_its_photo_keeps_its_place_in_the_submission(tmp_path):
    pair = structs(*({"scale": 2.0, "objpos": {"x": x, "y": 6}} for x in (3, 5)))
    photos = [("a.jpg", structs(person(20), person(40)), 1, [], [[1, 2]])]
    photos += [(name, pair, 0, [], [[1, 2]]) for name in ("b.jpg", "013401523.jpg", "c.jpg")]
    dataset = load_dataset(write_release(tmp_path, photos))
    found = Predictions(np.arange(2), np.ones((2, 16, 2)), np.ones((2, 16)), np.ones(2), np.ones(16, bool))
    write_groups(
        tmp_path / "out.mat", cases_of(dataset.splits["test"], "mpii-ap"), found, dataset.absent_test_groups
    )
    entries = loadmat(tmp_path / "out.mat", simplify_cells=True)["pred"]
    assert [(entry["image"]["name"], len(entry["annorect"])) for entry in entries] == [
        ("b.jpg", 1),
        ("013401523.jpg", 0),
        ("c.jpg", 1),
    ]
