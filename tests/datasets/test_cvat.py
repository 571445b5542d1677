import re

import pytest

from posekit.datasets.load import load_dataset


def test_a_video_task(tmp_path, make_labels):
    labels = make_labels(counts=[2], occlusion=True)
    first, second = labels.splits["train"]
    second.points, second.pixels = first.points[:1], first.pixels
    for frame, photo in enumerate([first, second, first, first]):
        photo.name = f"frame_{frame:06}.PNG"
        photo.save(tmp_path / "images")
    seen = [labels.cvat_points(points) for points in first.points]
    gone = labels.cvat_points(first.points[0] * [1, 1, 0])
    tracks = "".join(
        '<track label="cat">'
        + "".join(f'<skeleton frame="{n}">{points}</skeleton>' for n, points in enumerate(track))
        + "</track>"
        for track in ([seen[0], seen[0], gone], [seen[1], gone])
    )
    meta = labels.cvat_meta("<size>4</size><mode>interpolation</mode>")
    (tmp_path / "annotations.xml").write_text(f"<annotations>{meta}{tracks}</annotations>")
    dataset = labels.assert_read_from(tmp_path, boxes=False)
    assert dataset.splits["train"].photo_ids.tolist() == [0, 1]
    assert sum("that nobody labelled" in note for note in dataset.notes) == 2


def test_markup_in_a_name_stays_text(tmp_path, make_labels):
    labels = make_labels(names=["<b>&amp;", "=SUM(A1)"])
    assert labels.assert_read_from(labels.cvat(tmp_path)).skeleton.edges == ((0, 1),)


def test_without_meta_the_points_name_themselves(tmp_path, labels):
    file = labels.cvat(tmp_path) / "annotations.xml"
    file.write_text(file.read_text().replace(labels.cvat_meta(), ""))
    assert labels.assert_read_from(tmp_path).skeleton.edges == ()


def test_an_export_without_images_or_skeletons(tmp_path, labels, refusal):
    file = labels.cvat(tmp_path) / "annotations.xml"
    (tmp_path / "images").rename(tmp_path / ".gone")
    assert "export with the images" in refusal(tmp_path)
    assert len(load_dataset(tmp_path, needs_photos=False).splits["train"]) == 4
    file.write_text(file.read_text().replace("skeleton", "polygon"))
    assert "no skeletons" in refusal(tmp_path)


@pytest.mark.parametrize(("subjects", "grouped"), [(1, False), (3, True)])
def test_plain_points_named_one_by_one(tmp_path, make_labels, subjects, grouped):
    labels = make_labels(counts=[4], subjects=subjects)
    labels.assert_read_from(labels.cvat_plain_points(tmp_path, grouped=grouped), boxes=False)


def test_plain_points_in_one_shape_go_by_their_order(tmp_path, make_labels):
    labels = make_labels(names=["point_0", "point_1", "point_2"], counts=[4], subjects=2, complete=True)
    labels.splits["train"][3].points[1, 1] = 0
    labels.cvat_plain_points(tmp_path, in_one_shape=True, grouped=False)
    del labels.splits["train"][3]
    dataset = labels.assert_read_from(tmp_path, boxes=False)
    assert dataset.subject == "cat"
    assert "4.jpg: One subject has 2 points and most have 3" in dataset.notes[0]


def test_a_track_that_was_never_ended_is_not_learnt(tmp_path, make_labels):
    labels = make_labels(counts=[4], subjects=2)
    for frame, photo in enumerate(labels.splits["train"]):
        photo.name = f"frame_{frame:06}.PNG"
        photo.save(tmp_path / "images")
    tracks = ""
    for subject, last_keyframe in enumerate([0, 2]):
        tracks += '<track label="cat">'
        for frame in range(4):
            points = labels.cvat_points(labels.splits["train"][min(frame, last_keyframe)].points[subject])
            tracks += (
                f'<skeleton frame="{frame}" keyframe="{int(frame <= last_keyframe)}">{points}</skeleton>'
            )
        tracks += "</track>"
    (tmp_path / "annotations.xml").write_text(f"<annotations>{labels.cvat_meta()}{tracks}</annotations>")
    dataset = load_dataset(tmp_path)
    assert dataset.splits["train"].posed.tolist() == [True, True, False, True, False, True]
    assert "In 3 of 4 frames a track only repeats its last keyframe" in dataset.notes[0]


def test_several_tasks_are_joined(tmp_path, make_labels):
    first, second = make_labels(0, counts=[2]), make_labels(1, counts=[3])
    for name, labels in (("a", first), ("b", second)):
        labels.cvat(tmp_path / name)
    first.splits["train"] += second.splits["train"]
    first.assert_read_from(tmp_path)


def test_a_plain_point_without_a_position_is_left_out(tmp_path, make_labels):
    labels = make_labels(counts=[2], subjects=1)
    file = labels.cvat_plain_points(tmp_path) / "annotations.xml"
    file.write_text(re.sub(r'points="[^"]*"', 'points=""', file.read_text(), count=1))
    labels.splits["train"][0].points[0, 0] = 0
    assert "1.jpg: A point has no position" in labels.assert_read_from(tmp_path, boxes=False).notes[0]
