"""Which photo of the truth a result belongs to."""

import json

import pytest

from posekit.core.errors import PosekitError
from posekit.evaluation.score_files import score_file


def pose(frame):
    """A subject that moves far in each frame, so that a wrong pairing scores 0."""
    return [10 + 100 * frame, 10, 2, 40 + 100 * frame, 50, 2]


def label_file(names, labelled, first_id=1):
    images = [{"id": first_id + frame, "file_name": name} for frame, name in names.items()]
    people = [{"image_id": first_id + frame, "keypoints": pose(frame)} for frame in labelled]
    return {"images": images, "annotations": people}


def video_rows(frames):
    return [
        {"image_id": frame, "time": frame / 10, "keypoints": pose(frame), "score": 0.9} for frame in frames
    ]


@pytest.fixture
def score(tmp_path):
    def value(results, truth):
        (tmp_path / "results.json").write_text(json.dumps(results))
        (tmp_path / "truth.json").write_text(json.dumps(truth))
        return score_file(tmp_path / "results.json", tmp_path / "truth.json").value

    return value


@pytest.mark.parametrize(
    "name",
    ["frame_{:06}", "frame_{:06}.PNG", "clip2/img{}.png", "a_mp4-{:04}_jpg.rf.9f3.jpg", "a_{}_cam1.jpg"],
)
@pytest.mark.parametrize("labelled", [range(6), [2, 5]])
def test_a_videos_results_are_paired_by_frame(score, name, labelled):
    truth = label_file({frame: name.format(frame) for frame in labelled}, labelled)
    assert score(video_rows(range(8)), truth) == 100
    assert score([row | {"image_id": row["image_id"] + 1} for row in video_rows(range(8))], truth) == 0


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a/frame_0.png", "b/frame_1.png"], "frames of several: a/frame_, b/frame_"),
        (["start.png", "end.png"], "no frame numbers"),
        (["frame_50.png", "frame_51.png"], "no result for any frame"),
    ],
)
def test_frames_that_cannot_be_told_are_refused(score, names, cause):
    with pytest.raises(PosekitError, match=cause):
        score(video_rows(range(2)), label_file(dict(enumerate(names)), range(2)))


def test_names_that_may_count_from_1_are_a_warning(score):
    with pytest.warns(UserWarning, match="counting from 0"):
        assert score(video_rows(range(3)), label_file({1: "1.png", 2: "2.png"}, [1, 2])) == 100


def test_a_label_file_is_paired_by_its_names_and_not_its_ids(score):
    names = {frame: f"{frame}.jpg" for frame in range(3)}
    assert score(label_file(names, names, first_id=0), label_file(names, names)) == 100


def test_results_for_photos_that_nobody_labelled_are_not_scored(score):
    truth = label_file({frame: f"{frame}.jpg" for frame in range(8)}, range(3))
    rows = [{"image_id": frame + 1, "keypoints": pose(frame), "score": frame} for frame in range(8)]
    assert score(rows, truth) == 100
    assert score([row | {"file_name": f"{row['score']}.jpg", "image_id": 0} for row in rows], truth) == 100


def test_an_id_decides_only_between_namesakes(score):
    truth = label_file({0: "a/1.jpg", 1: "b/1.jpg", 2: "b/2.jpg"}, range(2))
    rows = [
        {"image_id": frame + 1, "file_name": "1.jpg", "keypoints": pose(frame), "score": 1}
        for frame in (0, 1)
    ]
    assert score(rows, truth) == 100
    with pytest.raises(PosekitError, match="several such photos"):
        score([rows[0] | {"image_id": 3}], truth)
