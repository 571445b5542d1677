"""`posekit label`, with a stand-in for the networks that knows the generated figures' true poses."""

import json
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from typer.testing import CliRunner

import posekit
from posekit import Estimator, PosekitError, Poses
from posekit.cli.main import app
from posekit.core.geometry import box_overlaps
from posekit.core.skeletons import COCO, LSP
from posekit.core.spec import ModelSpec
from posekit.datasets.figures import write_figures
from posekit.datasets.subsets import with_skeleton
from posekit.labelling.picking import pick
from posekit.media.photos import write_photo
from posekit.methods.finder import Finder
from posekit.methods.refiner import Refiner
from posekit.sampling.people import PeopleTable
from posekit.sampling.sample import ABSENT, UNKNOWN

UNSURE_JOINT, HIDDEN_JOINT = 9, 10


class Oracle:
    def __init__(self, split):
        self.by_pixels, self.calls = {split.read(photo).tobytes(): photo for photo in range(len(split))}, 0
        self.split = split

    def __call__(self, image):
        self.calls += 1
        photo = self.by_pixels.get(image.tobytes())
        people = slice(0) if photo is None else self.split.people(photo)
        confidence = 0.9 * (self.split.visibility[people] > 0)
        confidence[:, UNSURE_JOINT] *= 0.2
        confidence[:, HIDDEN_JOINT] *= 0.01
        return Poses(
            COCO, self.split.xy[people], confidence, np.full(len(confidence), 0.9), self.split.boxes[people]
        )


class KnowingFinder(Finder):
    def __call__(self, images, threshold):
        return [self.runtime(image) for image in images]


class KnowingRefiner(Refiner):
    def __call__(self, images, boxes):
        poses, (given,) = self.runtime(images[0]), boxes
        if not len(poses):
            return [
                Poses(
                    COCO,
                    np.zeros((len(given), 17, 2)),
                    np.zeros((len(given), 17)),
                    0 * given[:, 4],
                    given[:, :4],
                )
            ]
        return [replace(poses[box_overlaps(given[:, :4], poses.boxes).argmax(axis=1)], boxes=given[:, :4])]


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    folder = write_figures(tmp_path_factory.mktemp("data") / "figures", train=10, val=1, side=128)
    return posekit.load_dataset(folder).splits["train"]


@pytest.fixture
def estimator(truth):
    spec, oracle = ModelSpec("oracle", None, {}, {}, COCO, (64, 64), 0.5), Oracle(truth)
    return Estimator(KnowingFinder(spec, oracle), KnowingRefiner(spec, oracle), 0.25)


@pytest.fixture
def photos(truth):
    return Path(truth.files[0]).parent


def only_split(folder):
    (split,) = posekit.load_dataset(folder).splits.values()
    return with_skeleton(split, COCO)


@pytest.mark.parametrize("form", ["coco", "cvat", "label-studio"])
def test_labels_come_back_from_each_format(truth, photos, estimator, tmp_path, form):
    done = posekit.label(photos, tmp_path / "out", estimator, format=form)
    again, sure = only_split(tmp_path / "out"), truth.visibility > 0
    sure[:, [UNSURE_JOINT, HIDDEN_JOINT]] = False
    assert (done.photos, done.subjects, len(again)) == (10, len(truth.xy), 10)
    np.testing.assert_array_equal(again.visibility > 0, sure)
    np.testing.assert_allclose(again.xy[sure], truth.xy[sure], atol=0.01)
    np.testing.assert_allclose(again.boxes, truth.boxes, atol=0.01)
    assert posekit.load_dataset(tmp_path / "out").model_labelled


def test_training_masks_an_unsure_joint_and_learns_a_hidden_one_as_absent(truth, photos, estimator, tmp_path):
    posekit.label(photos, tmp_path, estimator)
    state = PeopleTable([only_split(tmp_path)]).state
    assert (state[truth.visibility[:, UNSURE_JOINT] > 0, UNSURE_JOINT] == UNKNOWN).all()
    assert (state[:, HIDDEN_JOINT] == ABSENT).all()


def test_a_stopped_command_goes_on_and_corrected_labels_are_kept(photos, estimator, tmp_path, monkeypatch):
    oracle = estimator.finder.runtime
    posekit.label(photos, tmp_path / "whole", estimator)
    whole_calls, oracle.calls = oracle.calls, 0
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("posekit.labelling.label.Project", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        posekit.label(photos, tmp_path / "out", estimator)
    (file,) = posekit.label(photos, tmp_path / "out", estimator).files
    assert oracle.calls < whole_calls + 3 and not list(tmp_path.glob("out/.labelling*"))
    assert file.read_bytes() == (tmp_path / "whole" / file.relative_to(tmp_path / "out")).read_bytes()
    file.write_text("corrected")
    assert (
        posekit.label(photos, tmp_path / "out", estimator).files != [file] and file.read_text() == "corrected"
    )
    assert (
        len(
            list(
                posekit.predict(
                    tmp_path / "out", replace(estimator, refiner=None, finder=_batched(estimator))
                )
            )
        )
        == 10
    )


def _batched(estimator):
    estimator.finder.runtime.batch_size = 1
    return estimator.finder


def test_known_boxes_replace_the_finders(truth, photos, estimator, tmp_path):
    photo = int(truth.posed_counts.argmax())
    x1, y1, x2, y2 = truth.boxes[truth.people(photo)][0].tolist()
    images = [{"id": at, "file_name": Path(file).name} for at, file in enumerate(truth.files.tolist())]
    box = {"image_id": photo, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "dog"}]
    boxes = {"images": images, "annotations": [box, box | {"category_id": 2}], "categories": categories}
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    assert posekit.label(photos, tmp_path / "out", estimator, boxes=tmp_path / "boxes.json").subjects == 1


def test_complete_keeps_labels_and_adds_the_missing_joints_and_people(truth, estimator, tmp_path):
    photo = int(truth.posed_counts.argmax())
    first, limbs = truth.people(photo).start, with_skeleton(truth, LSP)
    shared = [name for name in LSP.names if name in COCO.names]
    points = np.column_stack([limbs.xy[first] + 0.25, 2 * (limbs.visibility[first] > 0)])[: len(shared)]
    (tmp_path / "one").mkdir()
    (tmp_path / "one/a.jpg").write_bytes(Path(truth.files[photo]).read_bytes())
    labels = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 1, "category_id": 1, "keypoints": points.ravel().tolist()}],
        "categories": [{"id": 1, "name": "person", "keypoints": shared}],
    }
    (tmp_path / "one/labels.json").write_text(json.dumps(labels))
    posekit.label(tmp_path / "one", tmp_path / "out", estimator, complete=True)
    done, known = only_split(tmp_path / "out"), truth.visibility[first] > 0
    assert len(done.xy) == truth.posed_counts[photo] > 1
    shift = np.where(np.isin(COCO.names, shared), 0.25, 0)[:, None]
    np.testing.assert_allclose(done.xy[0, known], (truth.xy[first] + shift)[known], atol=0.01)


def three_scenes(path):
    """60 frames of one view, 20 of a second and 10 of a third, each with a little movement."""
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 10, width=96, height=64)
        for number in range(90):
            pixels = np.full((64, 96, 3), 40, np.uint8)
            left = 5 + 30 * (number >= 60) + 30 * (number >= 80)
            pixels[number % 10 : 40 + number % 10, left : left + 20 + number // 10] = 220
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode(None))


def test_without_a_model_for_the_subject_varied_frames_are_left_blank(tmp_path):
    three_scenes(tmp_path / "cage.mp4")
    for model in ("none", "default"):
        arguments = [
            "label",
            str(tmp_path / "cage.mp4"),
            "--out",
            str(tmp_path / model),
            "--pick",
            "3",
            "--model",
            model,
        ]
        assert "3 photos" in (output := CliRunner().invoke(app, arguments, catch_exceptions=False).output)
        numbers = sorted(int(file.stem[-6:]) for file in (tmp_path / model).glob("images/default/cage/*.png"))
        assert "left blank" in output and numbers[0] < 60 <= numbers[1] < 80 <= numbers[2]


def test_labelled_pictures_are_not_picked_again(truth, photos, estimator, tmp_path):
    posekit.label(photos, tmp_path / "first", estimator, pick=6)
    with pytest.warns(UserWarning, match="Only 4 of the pictures"):
        posekit.label(photos, tmp_path / "second", estimator, pick=6, labelled=[tmp_path / "first"])
    names = [file.name for file in tmp_path.glob("*/images/default/*.jpg")]
    assert sorted(names) == sorted(Path(file).name for file in truth.files)


def test_picks_are_distinct_whatever_the_pictures():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        thumbnails = rng.integers(0, 1 + seed % 3, (12, 4)) * 100.0
        chosen = pick(5, thumbnails, np.zeros((0, 4)), None, np.full(12, -1))
        assert len(set(chosen)) == 5


def test_a_bad_photo_is_named_and_the_others_are_labelled(estimator, tmp_path):
    write_photo(tmp_path / "in/good.tif", np.zeros((20, 20, 3), np.uint8))
    (tmp_path / "in/bad.jpg").write_text("no photo")
    for own in (estimator, None):
        errors = []
        assert posekit.label(tmp_path / "in", tmp_path / "out", own, on_error=errors.append).photos == 1
        assert "bad.jpg" in str(errors[0])
    with pytest.raises(PosekitError, match="is a camera"):
        posekit.label("0", tmp_path / "out", None)
