import shutil
import sys

import av
import numpy as np
import pytest
from PIL import Image

from posekit.datasets.load import load_dataset

sio = pytest.importorskip("sleap_io")

NAMES = ["head", "a", "b", "left_ear", "right_ear"]
POINTS = np.array([[10, 5], [20.25, 15], [30, 25], [np.nan, np.nan], [12, 8]])


def pixels_of(frame):
    return np.random.default_rng(frame).integers(0, 256, (32, 48, 3), np.uint8)


@pytest.fixture
def project(tmp_path):
    """Labels on frames 2 and 7 of a lossless video, with one and two animals."""
    with av.open(str(tmp_path / "arena.avi"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=48, height=32, pix_fmt="bgr0")
        for frame in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels_of(frame), "rgb24")))
        container.mux(stream.encode())
    skeleton = sio.Skeleton(NAMES, edges=[("head", "a")], symmetries=[("a", "b")], name="fly")
    video = sio.Video.from_filename(str(tmp_path / "arena.avi"), grayscale=False)
    frames = [
        sio.LabeledFrame(
            video, frame, [sio.Instance.from_numpy(POINTS + shift, skeleton) for shift in shifts]
        )
        for frame, shifts in ((7, [1, 2]), (2, [0]))
    ]
    return sio.Labels(frames)


def predicted(project, shift):
    return sio.PredictedInstance.from_numpy(POINTS + shift, project.skeleton, np.ones(len(NAMES)), 0.9)


@pytest.mark.parametrize("embed", [False, True])
def test_labels_lie_on_their_own_frames_after_a_move(tmp_path, project, own_cache, embed):
    root = tmp_path / "moved"
    (root / "videos").mkdir(parents=True)
    sio.save_slp(project, str(root / "labels.slp"), embed=embed, verbose=False)
    (tmp_path / "arena.avi").rename(tmp_path / "gone" if embed else root / "videos" / "arena.avi")
    before = sorted(root.rglob("*"))
    dataset = load_dataset(root)
    split = dataset.splits["train"]
    assert (dataset.subject, dataset.skeleton.edges) == ("fly", ((0, 1),))
    assert dataset.skeleton.flip_pairs == ((1, 2), (3, 4))
    assert split.first_person.tolist() == [0, 1, 3]
    np.testing.assert_array_equal(split.xy, np.nan_to_num([POINTS, POINTS + 1, POINTS + 2]))
    assert split.visibility[0].tolist() == [2, 2, 2, 0, 2]
    for photo, frame in enumerate([2, 7]):
        np.testing.assert_array_equal(split.read(photo), pixels_of(frame))
        assert split.files[photo].startswith(str(own_cache))
    assert sorted(root.rglob("*")) == before


def test_predictions_are_no_labels_and_negative_frames_are_empty(tmp_path, project, refusal):
    project[1].instances.append(predicted(project, 9))
    project.append(sio.LabeledFrame(project.video, 8, [predicted(project, 0)]))
    project.append(sio.LabeledFrame(project.video, 9, [], is_negative=True))
    sio.save_slp(project, str(tmp_path / "labels.slp"))
    split = load_dataset(tmp_path).splits["train"]
    assert split.photo_ids.tolist() == ["frame_000002", "frame_000007", "frame_000009"]
    assert split.posed_counts.tolist() == [1, 2, 0]
    sio.save_slp(sio.Labels([project[2]]), str(tmp_path / "labels.slp"))
    assert "only a model's predictions" in refusal(tmp_path)


def test_only_the_latest_version_is_read(tmp_path, project):
    sio.save_slp(project, str(tmp_path / "labels.v009.slp"))
    sio.save_slp(sio.Labels([project[0]]), str(tmp_path / "labels.v010.slp"))
    (tmp_path / "models").mkdir()
    shutil.copy(tmp_path / "labels.v009.slp", tmp_path / "models" / "labels_gt.val.slp")
    dataset = load_dataset(tmp_path)
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": 1}
    assert "left out the other versions: labels.v009.slp" in dataset.notes[0]


def test_a_video_made_of_photos(tmp_path, project):
    files = [str(tmp_path / f"{name}.png") for name in "abc"]
    for frame, file in enumerate(files):
        Image.fromarray(pixels_of(frame)).save(file)
    frame = sio.LabeledFrame(sio.Video.from_filename(files), 1, project[1].instances)
    sio.save_slp(sio.Labels([frame]), str(tmp_path / "labels.slp"))
    assert load_dataset(tmp_path).splits["train"].files.tolist() == [files[1]]


def test_what_is_lacking_is_named(tmp_path, project, refusal, monkeypatch):
    file = tmp_path / "labels.slp"
    project[0].frame_idx = 70
    sio.save_slp(project, str(file))
    assert "a video with a frame 70" in refusal(tmp_path)
    (tmp_path / "arena.avi").unlink()
    assert "arena.avi' is missing. Put it beside the labels" in refusal(tmp_path)
    assert len(load_dataset(tmp_path, needs_photos=False).splits["train"]) == 2
    file.write_bytes(file.read_bytes()[:2000])
    assert "Can't read it as a SLEAP file" in refusal(tmp_path)
    monkeypatch.setitem(sys.modules, "sleap_io", None)
    assert "pip install '.[sleap]'" in refusal(tmp_path)
