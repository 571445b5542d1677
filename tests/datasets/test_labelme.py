import json

from posekit.datasets.load import load_dataset


def test_x_anylabeling_without_groups(tmp_path, make_labels):
    def restyle(document):
        for shape in document["shapes"]:
            shape["group_id"] = None
        (right, bottom), (left, top) = document["shapes"][0]["points"]
        document["shapes"][0]["points"] = [[left, top], [right, top], [right, bottom], [left, bottom]]

    labels = make_labels(subjects=1)
    labels.assert_read_from(labels.labelme(tmp_path, restyle))


def test_groups_need_no_rectangles(tmp_path, labels):
    def unbox(document):
        document["shapes"] = [shape for shape in document["shapes"] if shape["shape_type"] == "point"]

    assert labels.assert_read_from(labels.labelme(tmp_path, unbox), boxes=False).subject is None


def test_a_rectangle_outside_the_group_is_no_second_subject(tmp_path, make_labels):
    labels = make_labels(subjects=1)
    labels.assert_read_from(labels.labelme(tmp_path, lambda document: document["shapes"][0].pop("group_id")))


def test_renamed_photos_and_retyped_labels(tmp_path, labels):
    def retype(document):
        if document["imagePath"] == "1.jpg":
            document["shapes"][2]["label"] = "Right Paw"
        document["imagePath"] = "..\\old\\IMG.jpg"

    dataset = labels.assert_read_from(labels.labelme(tmp_path, retype))
    assert "Read the labels 'Right Paw' as 'right_paw'." in dataset.notes


def test_deep_folders_and_photos_without_a_file(tmp_path, make_labels):
    labels = make_labels(counts=[4], subjects=1)
    labels.labelme(tmp_path / "2024" / "may" / "test_day")
    (tmp_path / "README.md").touch()
    next(tmp_path.rglob("4.json")).unlink()
    del labels.splits["train"][3]
    assert "Left out 1 train photo that nobody labelled." in labels.assert_read_from(tmp_path).notes


def test_a_namesake_of_another_session_never_stands_in(tmp_path, make_labels, refusal):
    for day in ("day1", "day2"):
        make_labels(counts=[2]).labelme(tmp_path / day)
    assert len(load_dataset(tmp_path).splits["train"]) == 4
    (tmp_path / "day2/train/1.jpg").unlink()
    assert "day2/train/1.json: The photo '1.jpg' is missing" in refusal(tmp_path)


def test_files_without_points_are_refused(tmp_path, refusal):
    shape = {"label": "cat", "shape_type": "polygon", "points": [[0, 0], [1, 1], [0, 1]]}
    (tmp_path / "a.json").write_text(json.dumps({"shapes": [shape], "imagePath": "a.jpg"}))
    assert "have no points" in refusal(tmp_path)
