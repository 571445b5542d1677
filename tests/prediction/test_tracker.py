"""`posekit.Tracker` with the bundled models, on clips made by moving and turning a training photo."""

import re
from pathlib import Path

import numpy as np
import pytest

import posekit
from posekit.core.geometry import crop_matrix, transform
from posekit.media.photos import read_photo
from posekit.media.video_writer import VideoWriter
from posekit.media.warp import warp

SIZE = (480, 360)


@pytest.fixture(scope="module")
def estimator():
    return posekit.load(threads=1)


@pytest.fixture
def athlete(reference_data, estimator):
    """Gives a frame of a photo that is turned and moved, and where that takes the upright photo's pose."""
    photo = read_photo(reference_data / "lsp" / "images" / "im0004.jpg")
    centre = (np.array(photo.shape[1::-1]) - 1) / 2
    pose = estimator(warp(photo, crop_matrix(centre, 1.5, SIZE), SIZE))[0]

    def moved(degrees=0.0, right=0.0):
        shift = np.array([[0, 0, right], [0, 0, 0]])
        turn = crop_matrix((np.array(SIZE) - 1) / 2, 1, SIZE, degrees) + shift
        return warp(photo, crop_matrix(centre, 1.5, SIZE, degrees) + shift, SIZE), transform(turn, pose.xy[0])

    return moved


def test_a_cartwheel_keeps_one_id_and_its_joints_while_the_finder_rests(estimator, athlete, monkeypatch):
    find, calls = type(estimator.finder).__call__, []
    monkeypatch.setattr(type(estimator.finder), "__call__", lambda *given: calls.append(1) or find(*given))
    tracker, ids, errors = posekit.Tracker(estimator), [], []
    for frame in range(73):
        image, truth = athlete(degrees=5 * frame, right=2 * frame - 70)
        poses = tracker(image, frame / 30)
        ids.append(poses.track_ids[:1].tolist())
        errors.append(np.median(np.linalg.norm(poses.xy[0] - truth, axis=-1)))
    assert ids[2:] == [[1]] * 71 and max(errors) < 10 and len(calls) < 25


def test_a_person_who_is_gone_is_let_go(estimator, athlete):
    tracker, (image, _) = posekit.Tracker(estimator), athlete()
    frames = [image] * 5 + [np.full_like(image, 90)] * 15 + [image] * 2
    counts = [len(tracker(frame, number / 30)) for number, frame in enumerate(frames)]
    assert counts == [1] * 5 + [0] * 15 + [1] * 2


@pytest.mark.parametrize("model", ["default", "ppn_fast", "mpn_fast"])
def test_max_subjects_and_frames_of_any_size(athlete, model):
    tracker = posekit.Tracker(posekit.load(model, threshold=0.15, threads=1), max_subjects=1, smooth=True)
    pair = np.hstack([athlete()[0][:, 120:360]] * 2)
    found = [tracker(frame) for frame in [pair] * 4 + [pair[:1, :1], pair[:40]]]
    assert max(map(len, found)) == 1 and all(np.isfinite(poses.xy).all() for poses in found)
    assert {track for poses in found for track in poses.track_ids} <= {-1, 1}


@pytest.mark.parametrize("time", [1.0, 0.5, float("nan"), "2"])
def test_time_must_advance(estimator, time):
    tracker, frame = posekit.Tracker(estimator), np.zeros((32, 32, 3), np.uint8)
    tracker(frame, 1.0)
    with pytest.raises(posekit.PosekitError, match="later than the frame before"):
        tracker(frame, time)
    assert not len(tracker(frame, 2))


def test_angles_by_the_law_of_cosines():
    rng, skeleton = np.random.default_rng(0), posekit.Skeleton.create(["hip", "left_knee", "ankle"])
    xy, confidence = rng.normal(0, 100, (50, 3, 2)), np.ones((50, 3))
    confidence[0, 2], xy[1, 0] = 0, xy[1, 1]
    angles = posekit.Poses(skeleton, xy, confidence, np.ones(50), np.zeros((50, 4))).angle(
        "hip", "LeftKnee", "ankle"
    )
    a, b, c = (np.linalg.norm(xy[2:, one] - xy[2:, other], axis=1) for one, other in ((0, 1), (1, 2), (0, 2)))
    assert np.isnan(angles[:2]).all()
    assert angles[2:] == pytest.approx(np.degrees(np.arccos((a * a + b * b - c * c) / (2 * a * b))))
    with pytest.raises(posekit.PosekitError, match=r"no joint 'knee'\. The joints are: hip"):
        posekit.Poses.empty(skeleton).angle("hip", "knee", "ankle")


def test_the_examples_in_the_docs(reference_data, tmp_path, monkeypatch, athlete):
    page = (Path(__file__).parents[2] / "docs" / "video.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    frames = [(athlete(right=3 * frame)[0], frame / 30) for frame in range(8)]
    writer = VideoWriter(Path("run.mp4"))
    for frame in frames:
        writer.write(*frame)
    writer.close()
    names = {"my_camera": lambda: frames}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert len(names["angles"]) == 8 and np.ptp(names["angles"]) < 20 and Path("knee.png").exists()
    assert names["keypoints"].xy.shape == (1, 17, 2) and names["detections"].tracker_id.tolist() == [1]
