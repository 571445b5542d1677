import pytest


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


def test_points_without_rectangles_are_one_person_or_a_fault(tmp_path, labels, refusal):
    def unbox(tasks):
        for annotation in (task["annotations"][0] for task in tasks):
            annotation["result"] = [item for item in annotation["result"] if item["type"] == "keypointlabels"]

    assert "task 1: Nothing says whose point" in refusal(labels.label_studio(tmp_path, unbox))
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
        "Left out 2 tasks that nobody labelled."
        in labels.assert_read_from(labels.label_studio(tmp_path, add)).notes
    )


def test_its_coco_export_points_to_the_json_export(tmp_path, labels, refusal):
    labels.coco(tmp_path, lambda document: document["info"].update(contributor="Label Studio"))
    assert "Export the project as JSON" in refusal(tmp_path)
