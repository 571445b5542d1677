import numpy as np
import pytest

from posekit.core.skeleton import ROOT
from posekit.core.skeletons import COCO
from posekit.datasets.load import load_dataset


def test_everything_can_be_overridden(tmp_path, labels):
    (tmp_path / "mine.yaml").write_text(
        "names: [no, '01', b, c]\nedges: [[no, b], [2, 3]]\nflip_pairs: [[b, c]]\n"
        "sigmas: {c: 0.2}\nparents: {c: b, b: no}"
    )
    labels.coco(tmp_path / "data")
    labels.names = ["no", "01", "b", "c"]
    dataset = labels.assert_read_from(tmp_path / "data", skeleton_file=tmp_path / "mine.yaml")
    skeleton = dataset.splits["val"].skeleton
    assert (skeleton.edges, skeleton.flip_pairs) == (((0, 2), (2, 3)), ((2, 3),))
    assert (skeleton.sigmas, skeleton.parents) == ((0.05, 0.05, 0.05, 0.2), (ROOT, ROOT, 0, 2))


def test_the_datas_own_file_is_found_and_may_name_a_benchmark(tmp_path, make_labels):
    make_labels(names=COCO.names).yolo(tmp_path, kpt_names=None)
    assert load_dataset(tmp_path, skeleton_file="coco").skeleton == COCO
    (tmp_path / "skeleton.yaml").write_text("names: coco")
    assert load_dataset(tmp_path).skeleton == COCO


def test_new_names_bring_flip_pairs(tmp_path, labels):
    (labels.yolo(tmp_path, kpt_names=None) / "skeleton.yaml").write_text("names: [l_ear, r_ear, a, b]")
    dataset = load_dataset(tmp_path)
    assert dataset.skeleton.flip_pairs == ((0, 1),)
    assert not any("Mirroring" in note for note in dataset.notes)


def test_the_datas_names_in_another_order_keep_their_points(tmp_path, labels):
    before = load_dataset(labels.coco(tmp_path)).splits["train"]
    (tmp_path / "skeleton.yaml").write_text("names: [tail, right_paw, left_paw, head]")
    after = load_dataset(tmp_path).splits["train"]
    np.testing.assert_array_equal(after.xy, before.xy[:, ::-1])
    assert after.skeleton.flip_pairs == ((2, 1),)


@pytest.mark.parametrize("gap", [" ", ""])
def test_a_benchmarks_names_in_another_spelling_and_order_keep_their_points(tmp_path, make_labels, gap):
    order = np.argsort(COCO.names)
    make_labels(names=[COCO.names[joint].title().replace("_", gap) for joint in order]).coco(tmp_path)
    before, after = (load_dataset(tmp_path, skeleton_file=file).splits["train"] for file in (None, "coco"))
    np.testing.assert_array_equal(after.xy[:, order], before.xy)
    assert after.skeleton.names == COCO.names and list(after.skeleton.flip_index) == list(COCO.flip_index)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("flips: []", "The key 'flips' is unknown"),
        ("names: [a, b]", "each of its 4 keypoints"),
        ("names: [tail, a, b, c]", "gives 'tail' to another point"),
        ("edges: [[head, wing]]", "no keypoint 'wing'"),
        ("flip_pairs: [0, 2, 1, 3]", "not a list of pairs"),
        ("subject: [a]", "`subject` is not a name"),
        ("unlabelled_photos: no", "Write empty or skip"),
        ("sigmas: -1", "positive sigmas"),
        ("parents: {head: tail, tail: head}", "must form a tree"),
    ],
)
def test_mistakes_are_named(tmp_path, labels, refusal, text, cause):
    (labels.coco(tmp_path) / "skeleton.yaml").write_text(text)
    message = refusal(tmp_path)
    assert "skeleton.yaml: " in message
    assert cause in message


def test_every_key_takes_any_spelling(tmp_path, labels):
    (labels.coco(tmp_path) / "skeleton.yaml").write_text(
        "edges: [[HEAD, leftPaw]]\nFlip-Pairs: [[Left Paw, rightpaw]]\n"
        "sigmas: {Tail: 0.2}\nparents: {Right-Paw: Head}\nsubject: lynx"
    )
    dataset = load_dataset(tmp_path)
    assert (dataset.skeleton.edges, dataset.skeleton.flip_pairs) == (((0, 1),), ((1, 2),))
    assert (dataset.skeleton.sigmas[3], dataset.skeleton.parents[2], dataset.subject) == (0.2, 0, "lynx")
