import copy

import numpy as np
import pytest

from posekit.datasets.load import load_dataset


def regions(task):
    return task["annotations"][0]["result"]


def without_links(tasks):
    for task in tasks:
        regions(task)[:] = [item for item in regions(task) if item["type"] != "relation"]
        for item in regions(task):
            item.pop("parentID", None)


@pytest.mark.parametrize(
    "address",
    ["/data/local-files/?d=my%20cats/{}", "https://example.com/cats/{}?token=1", "s3://cats/{}", "{}"],
)
def test_photos_are_found_locally_whatever_their_address(tmp_path, labels, address):
    def move(tasks):
        for task in tasks:
            task["data"] = {"caption": "a cat", "image": address.format(f"{task['id']}.jpg")}

    labels.assert_read_from(labels.label_studio(tmp_path, move))


def test_relations_join_points_to_rectangles_too(tmp_path, labels):
    def relate(tasks):
        for items in (task["annotations"][0]["result"] for task in tasks):
            points = [item for item in items if "parentID" in item]
            items += [
                {"type": "relation", "from_id": item["id"], "to_id": item.pop("parentID")} for item in points
            ]

    labels.assert_read_from(labels.label_studio(tmp_path, relate))


def test_points_without_rectangles_are_one_person_or_a_fault(tmp_path, make_labels, refusal):
    def unbox(tasks):
        for annotation in (task["annotations"][0] for task in tasks):
            annotation["result"] = [item for item in annotation["result"] if item["type"] == "keypointlabels"]

    labels = make_labels(subjects=2)
    assert "task 1: One subject has the point" in refusal(labels.label_studio(tmp_path, unbox))
    for photo in (*labels.splits["train"], *labels.splits["val"]):
        photo.points, photo.boxes = photo.points[:1], photo.boxes[:1]
    labels.assert_read_from(labels.label_studio(tmp_path, unbox), boxes=False)


def test_skipped_tasks_and_older_annotations_are_left_out(tmp_path, labels):
    def add(tasks):
        tasks[0]["annotations"].insert(0, {"result": []})
        tasks.append(
            {"id": 70, "data": {"img": "70.jpg"}, "annotations": [{"result": [], "was_cancelled": True}]}
        )
        tasks.append({"id": 71, "data": {"img": "71.jpg"}, "annotations": []})

    assert (
        "Left out 2 train photos that nobody labelled."
        in labels.assert_read_from(labels.label_studio(tmp_path, add)).notes
    )


def test_its_coco_export_points_to_the_json_export(tmp_path, labels, refusal):
    labels.coco(tmp_path, lambda document: document["info"].update(contributor="Label Studio"))
    assert "Export the project as JSON" in refusal(tmp_path)


def test_json_min(tmp_path, make_labels):
    def flatten(tasks):
        rows = []
        for task in tasks:
            row = task["data"] | {"id": task["id"], "annotation_id": task["id"]}
            for item in regions(task)[:-1]:
                sizes = {key: item[key] for key in ("original_width", "original_height")}
                row.setdefault(item["type"], []).append(item["value"] | sizes)
            rows.append(row)
        outdated = rows[0] | {"keypointlabels": rows[0]["keypointlabels"][:1]}
        tasks[:] = [outdated, *rows, {"id": 70, "img": "70.jpg"}]

    labels = make_labels(subjects=1)
    labels.assert_read_from(labels.label_studio(tmp_path, flatten))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("box_first", [False, True])
def test_points_named_by_click_order_go_to_the_rectangle_drawn_with_them(
    tmp_path, make_labels, seed, box_first
):
    def in_click_order(tasks):
        without_links(tasks)
        for task in tasks:
            subjects = [regions(task)[start : start + 4] for start in range(0, 12, 4)]
            regions(task).clear()
            for *points, box in subjects:
                for point in points:
                    point["value"]["keypointlabels"] = ["body"]
                regions(task).extend([box, *points[::-1]] if box_first else [*points[::-1], box])

    labels = make_labels(seed, ["point_0", "point_1", "point_2"], subjects=3, complete=True)
    labels.assert_read_from(labels.label_studio(tmp_path, in_click_order))


def test_labels_in_a_tag_of_their_own(tmp_path, labels):
    def separate(tasks):
        for task in tasks:
            for item in [item for item in regions(task) if item["type"] == "keypointlabels"]:
                value = {"labels": item["value"].pop("keypointlabels")}
                regions(task).append({"id": item["id"], "type": "labels", "value": value})
                item["type"] = "keypoint"

    labels.assert_read_from(labels.label_studio(tmp_path, separate))


def test_a_few_bad_items_are_left_out_with_a_warning(tmp_path, make_labels):
    def spoil(tasks):
        regions(tasks[0])[0]["value"]["keypointlabels"] = []
        regions(tasks[1])[0]["value"]["x"] = None
        regions(tasks[3]).append(copy.deepcopy(regions(tasks[3])[0]))

    labels = make_labels(counts=[4], subjects=1)
    labels.label_studio(tmp_path, spoil)
    photos = labels.splits["train"]
    photos[0].points[0, 3] = photos[1].points[0, 3] = 0
    del photos[3]
    notes = labels.assert_read_from(tmp_path).notes
    assert "task 1: A point has no label, and is left out" in notes[0]
    assert "lists 1 more like it" in notes[0]
    assert "task 4: One subject has the point 'tail' twice. The photo is left out." in notes[1]


def test_a_photo_uploaded_twice_has_its_last_labels(tmp_path, make_labels):
    def upload_again(tasks):
        earlier = copy.deepcopy(tasks[0]) | {"id": 90, "data": {"img": "/data/upload/3/ffffffff-1.jpg"}}
        regions(earlier)[0]["value"]["x"] += 1
        tasks.insert(0, earlier)

    labels = make_labels(counts=[3])
    assert (
        "only the last is used"
        in labels.assert_read_from(labels.label_studio(tmp_path, upload_again)).notes[0]
    )


def test_a_tail_may_stick_out_of_its_rectangle(tmp_path, make_labels):
    labels = make_labels(counts=[2], subjects=1)
    photo = labels.splits["train"][0]
    photo.points[0, 3, 0] = photo.boxes[0, 2] + 2
    split = load_dataset(labels.label_studio(tmp_path, without_links)).splits["train"]
    np.testing.assert_allclose(split.xy[0], photo.points[0, :, :2])


def test_tasks_with_only_predictions_are_read_as_a_models(tmp_path, labels):
    def unsubmit(tasks):
        for task in tasks:
            task["predictions"] = task.pop("annotations")

    dataset = load_dataset(labels.label_studio(tmp_path, unsubmit))
    assert dataset.model_labelled and "a model's predictions" in " ".join(dataset.notes)
