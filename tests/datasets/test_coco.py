import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO as Reference

from posekit.core.skeleton import DEFAULT_SIGMA
from posekit.core.skeletons import COCO
from posekit.datasets.load import load_dataset
from posekit.metrics.coco import coco_ap


def test_official_labels_equal_those_of_pycocotools(reference_data):
    file = reference_data / "coco" / "annotations" / "person_keypoints_val2017.json"
    split, reference = load_dataset(file).splits["val"], Reference(file)
    assert split.skeleton == COCO
    assert split.photo_ids.tolist() == list(reference.imgs)
    people = [person for photo in reference.imgs for person in reference.imgToAnns[photo]]
    points, boxes = (np.array([person[key] for person in people]) for key in ("keypoints", "bbox"))
    np.testing.assert_array_equal(np.dstack([split.xy, split.visibility]).reshape(points.shape), points)
    np.testing.assert_allclose(split.boxes, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
    assert split.areas.tolist() == [person["area"] for person in people]
    assert split.crowd.tolist() == [person["iscrowd"] for person in people]


def test_truth_is_read_without_photos_and_keeps_the_users_ids(tmp_path, labels):
    document = labels.document("val")
    document["categories"][0]["id"] = 7
    for person in document["annotations"]:
        person["category_id"] = 7
    (tmp_path / "truth.json").write_text(json.dumps(document))
    dataset = load_dataset(tmp_path / "truth.json", needs_photos=False)
    assert (dataset.splits["train"].photo_ids.tolist(), dataset.category_ids) == ([5, 6], (7,))


@pytest.mark.parametrize("zeros", [False, True])
def test_missing_fields_are_derived_and_truth_scores_100(tmp_path, labels, predicted, zeros):
    def strip(document):
        del document["info"]
        for person in document["annotations"]:
            for key, zero in {"area": 0, "bbox": [0] * 4, "num_keypoints": 0, "iscrowd": 0, "id": 0}.items():
                person.update({key: zero}) if zeros else person.pop(key)

    split = labels.assert_read_from(labels.coco(tmp_path, strip), boxes=False).splits["train"]
    inside = (split.xy > split.boxes[:, None, :2]) & (split.xy < split.boxes[:, None, 2:])
    assert inside[split.visibility > 0].all()
    truth = predicted(split.skeleton, [split.xy[split.people(photo)] for photo in range(len(split))])
    assert coco_ap(split, truth).value == pytest.approx(100)


def test_a_box_that_hugs_the_points_is_grown(tmp_path, labels):
    def hug(document):
        document["annotations"][0] |= {"keypoints": [9, 9, 2, 19, 29, 2] + [0] * 6, "bbox": [9, 9, 10, 20]}

    box = load_dataset(labels.coco(tmp_path, hug)).splits["train"].boxes[0]
    np.testing.assert_allclose(box, [7.4, 7.4, 20.6, 30.6])


@pytest.mark.parametrize("renamed", [lambda n: n - 1, lambda n: 1000 * n, lambda n: f"id-{n}", str])
def test_any_ids(tmp_path, labels, renamed):
    def rename(document):
        for image in document["images"]:
            image["id"] = renamed(image["id"])
        for person in document["annotations"]:
            person["image_id"] = renamed(person["image_id"])

    dataset = labels.assert_read_from(labels.coco(tmp_path, rename))
    assert dataset.splits["val"].photo_ids.tolist() == [renamed(5), renamed(6)]


@pytest.mark.parametrize("new_id", [False, True])
def test_an_image_listed_twice(tmp_path, labels, new_id):
    def repeat(document):
        first = document["images"][0]
        document["images"].append(first | {"id": 99} if new_id else first)
        own = [person for person in document["annotations"] if person["image_id"] == first["id"]]
        document["annotations"] += [person | {"image_id": document["images"][-1]["id"]} for person in own]

    labels.assert_read_from(labels.coco(tmp_path, repeat))


@pytest.mark.parametrize("nothing", [float("nan"), None])
def test_points_outside_are_kept_and_nan_is_cleared(tmp_path, labels, nothing):
    labels.splits["train"][0].points[0, :2] = [[-3, 125, 2], [0, 0, 0]]

    def spoil(document):
        if document["images"][0]["id"] == 1:
            document["annotations"][0]["keypoints"][3:5] = nothing, nothing

    labels.assert_read_from(labels.coco(tmp_path, spoil))


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("labelled_on", ["stored", "upright"])
def test_labels_stay_on_their_mark_under_exif(tmp_path, orientation, labelled_on):
    stored = np.zeros((20, 30, 3), np.uint8)
    stored[4, 7] = 255
    images, people = [], []
    for number, tag in enumerate([orientation, 6]):  # the second shows how the tool treated EXIF
        exif = Image.Exif()
        exif[0x0112] = tag
        Image.fromarray(stored).save(tmp_path / f"{number}.png", exif=exif)
        seen = (
            stored
            if labelled_on == "stored"
            else np.array(ImageOps.exif_transpose(Image.open(tmp_path / f"{number}.png")))
        )
        y, x = np.argwhere(seen[..., 0])[0].tolist()
        images.append(
            {"id": number, "file_name": f"{number}.png", "width": seen.shape[1], "height": seen.shape[0]}
        )
        people.append({"image_id": number, "keypoints": [x, y, 2], "bbox": [x - 1, y - 1, 2, 2]})
    (tmp_path / "labels.json").write_text(json.dumps({"images": images, "annotations": people}))
    split = load_dataset(tmp_path).splits["train"]
    mark = np.argwhere(split.read(0)[..., 0])[0, ::-1]
    assert split.xy[0, 0].tolist() == mark.tolist()
    assert split.boxes[0].tolist() == [*mark - 1, *mark + 1]


def test_a_photo_resized_after_labelling_is_a_fault(tmp_path, labels, refusal):
    Image.new("RGB", (20, 10)).save(labels.coco(tmp_path) / "train2017" / "2.jpg")
    assert "2.jpg is 20x10, but was labelled at" in refusal(tmp_path)


@pytest.mark.parametrize("prefix", ["..\\photos\\", "C:\\Users\\me\\cats\\", "/home/me/cats/", "./"])
def test_paths_of_another_machine(tmp_path, labels, prefix):
    def move(document):
        for image in document["images"]:
            image["file_name"] = prefix + image["file_name"]

    labels.assert_read_from(labels.coco(tmp_path, move))


def test_a_namesake_in_another_split_never_stands_in(tmp_path, labels, refusal):
    labels.splits["val"][0].name = "1.jpg"
    labels.assert_read_from(labels.coco(tmp_path))
    (tmp_path / "val2017" / "1.jpg").unlink()
    assert "'1.jpg' is missing" in refusal(tmp_path)


def test_different_skeletons_need_a_choice(tmp_path, labels, refusal):
    def add_bird(document):
        document["categories"].append({"id": 4, "name": "bird", "keypoints": ["beak"]})
        document["annotations"].append(
            {"image_id": document["images"][0]["id"], "category_id": 4, "keypoints": [5, 6, 2]}
        )

    assert "--category: cat (4 keypoints), bird (1 keypoints)" in refusal(labels.coco(tmp_path, add_bird))
    labels.assert_read_from(tmp_path, category="Cat")
    birds = load_dataset(tmp_path, category="4")
    assert (birds.splits["val"].xy.tolist(), birds.category_ids) == ([[[5, 6]]], (4,))
    assert "is called 'dog'" in refusal(tmp_path, category="dog")


def test_all_bad_annotations_are_listed_with_their_places(tmp_path, make_labels, refusal):
    def spoil(document):
        first, second = document["annotations"][:2]
        del first["keypoints"][-1]
        second["image_id"] = 404
        document["images"].append({"id": 1, "file_name": "2.jpg"})

    message = refusal(make_labels(counts=[3]).coco(tmp_path, spoil))
    assert "annotations[0]: It has 11 keypoint values, and needs 12 for 4 keypoints" in message
    assert "annotations[1]: No photo has its image_id 404" in message
    assert "images[3]: The id 1 belongs to another photo" in message


def test_cvats_default_split_and_unlabelled_frames(tmp_path, make_labels):
    labels = make_labels(counts=[5])
    for photo in labels.splits["train"]:
        photo.name = f"frame_{photo.id:06}.PNG"
    empty = labels.splits["train"][1]
    empty.points, empty.boxes = empty.points[:0], empty.boxes[:0]
    labels.coco(tmp_path, None, "annotations/person_keypoints_default.json", "images/default")
    labels.splits["train"] = [photo for photo in labels.splits["train"] if len(photo.points)]
    notes = labels.assert_read_from(tmp_path).notes
    assert f"Left out {5 - len(labels.splits['train'])} train photos that nobody labelled." in notes


def test_a_backup_counts_once_and_must_agree(tmp_path, labels, refusal):
    labels.coco_annotator(tmp_path)
    backup = shutil.copy(tmp_path / "cats-train.json", tmp_path / "cats-train (backup).json")
    labels.assert_read_from(tmp_path)
    document = json.loads(backup.read_text())
    document["annotations"][0]["keypoints"][0] += 1
    backup.write_text(json.dumps(document))
    assert "1.jpg differently from cats-train (backup).json" in refusal(tmp_path)


def test_exports_side_by_side_keep_their_own_photos_and_joint_order(tmp_path, make_labels, refusal):
    first, second = make_labels(0, counts=[2], subjects=1), make_labels(1, counts=[2], subjects=1)
    first.cvat_coco(tmp_path / "task_a")
    second.names.reverse()
    second.cvat_coco(tmp_path / "task_b")
    for photo in second.splits["train"]:
        photo.points = photo.points[:, ::-1]
    first.splits["train"] += second.splits["train"]
    assert len(set(first.assert_read_from(tmp_path).splits["train"].photo_ids)) == 4
    (tmp_path / "task_b/images/train/1.jpg").unlink()
    assert "'1.jpg' is missing" in refusal(tmp_path)
    make_labels(names=["beak"], counts=[1]).cvat_coco(tmp_path / "task_c")
    assert "differs from the other label files in the keypoints beak" in refusal(tmp_path)


@pytest.mark.parametrize("prefix", ["", "D:/shoot/"])
@pytest.mark.parametrize("gone", ["day2/images/4.png", "day2"])
@pytest.mark.parametrize("is_labelled_on_day_1", [True, False])
def test_a_namesake_of_another_day_never_stands_in(tmp_path, refusal, prefix, gone, is_labelled_on_day_1):
    names = ["day1/images/3.png", "day1/images/4.png", "day2/images/4.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 9)).save(tmp_path / name)
    listed = [prefix + name for name in names if is_labelled_on_day_1 or name != names[1]]
    images = [{"id": name, "file_name": name} for name in listed]
    people = [{"image_id": name, "keypoints": [4, 4, 2]} for name in listed]
    (tmp_path / "labels.json").write_text(json.dumps({"images": images, "annotations": people}))
    assert load_dataset(tmp_path).splits["train"].files[-1] == str(tmp_path / names[2])
    (tmp_path / gone).rename(tmp_path / ".gone")
    assert "day2/images/4.png' is missing" in refusal(tmp_path)


def test_two_paths_that_fit_one_file_equally_get_neither(tmp_path, make_labels, refusal):
    def rename(document):
        document["images"][0]["file_name"], document["images"][1]["file_name"] = "a/1.jpg", "b/1.jpg"

    assert "could be 'a/1.jpg' or 'b/1.jpg'" in refusal(
        make_labels(counts=[2], subjects=1).coco(tmp_path, rename)
    )


def test_nested_triplets(tmp_path, labels):
    def nest(document):
        for person in document["annotations"]:
            person["keypoints"] = np.reshape(person["keypoints"], (-1, 3)).tolist()

    labels.assert_read_from(labels.coco(tmp_path, nest))


def test_points_and_their_separate_box_are_one_subject(tmp_path, make_labels):
    def part(document):
        boxes = [person | {"keypoints": []} for person in document["annotations"]]
        document["annotations"] = [
            person | {"bbox": None, "area": 0} for person in document["annotations"]
        ] + boxes

    labels = make_labels(subjects=1)
    labels.assert_read_from(labels.coco(tmp_path, part))


def test_a_category_of_boxes_makes_no_ignored_regions(tmp_path, labels):
    def add_pitch(document):
        document["categories"].append(document["categories"][0] | {"id": 2, "name": "pitch"})
        pitch = {"category_id": 2, "bbox": [0, 0, 40, 40], "keypoints": [0] * 12}
        document["annotations"] += [pitch | {"image_id": image["id"]} for image in document["images"]]

    dataset = labels.assert_read_from(labels.coco(tmp_path, add_pitch))
    assert (dataset.subject, dataset.notes[0]) == ("cat", "Left out the categories without keypoints: pitch.")


def test_a_models_labels(tmp_path, make_labels):
    labels = make_labels(counts=[8, 1], subjects=1)
    labels.splits["train"][0].points[0, 2] = 0

    def mark(document):
        document["info"]["model_labelled"] = True
        if len(document["images"]) > 1:
            document["annotations"][0]["unsure"] = [1, 2]  # 1 has been labelled since
            document["images"][1]["labelled"] = False
            del document["annotations"][2:]

    dataset = load_dataset(labels.coco(tmp_path, mark))
    train = dataset.splits["train"]
    assert dataset.model_labelled
    assert train.photo_ids.tolist() == [1, 3, 4, 5, 6, 7, 8]
    assert (train.unsure.tolist(), dataset.splits["val"].unsure) == ([[False, False, True, False]], None)
    assert "A model made the labels" in dataset.notes[0]
    assert "Left out 1 train photo that nobody labelled." in dataset.notes


@pytest.mark.parametrize("unsure", [[4], [-1], [True], "0"])
def test_unsure_must_name_joints(tmp_path, labels, refusal, unsure):
    labels.coco(tmp_path, lambda document: document["annotations"][0].update(unsure=unsure))
    assert "Give indices from 0 to 3" in refusal(tmp_path)


def test_the_rest_of_cocos_download_is_not_opened(tmp_path, labels):
    folder = labels.coco(tmp_path) / "annotations"
    for name in ("instances_train2017", "captions_val2017", "person_keypoints_val2014"):
        (folder / f"{name}.json").write_text("never parsed")
    labels.assert_read_from(tmp_path)


@pytest.mark.parametrize("left", ["left_ankle", "L_ANKLE", "ankleLeft", "Lankle", "l-ankle"])
def test_flip_pairs_come_from_names(tmp_path, make_labels, left):
    right = (
        left.replace("left", "right").replace("Left", "Right")
        if "eft" in left
        else {"L": "R", "l": "r"}[left[0]] + left[1:]
    )
    assert load_dataset(make_labels(names=["leg", right, left]).coco(tmp_path)).skeleton.flip_pairs == (
        (2, 1),
    )


def test_without_sides_or_sigmas_the_run_is_told(tmp_path, make_labels):
    dataset = load_dataset(make_labels(names=["1", "2"], subjects=1).coco(tmp_path))
    assert (dataset.skeleton.can_mirror, dataset.skeleton.sigmas) == (False, (DEFAULT_SIGMA,) * 2)
    assert "Mirroring is off" in dataset.notes[0]
    assert "default sigma of 0.05" in dataset.notes[1]


def test_a_side_without_a_partner_is_named(tmp_path, make_labels, notes):
    make_labels(names=["leftEar", "right_ear", "left_paw", "rigth_paw"]).coco(tmp_path)
    assert "Mirroring is off, since there is no partner on the other side for left_paw" in notes(tmp_path)
    (tmp_path / "skeleton.yaml").write_text("names: [left_ear, right_ear, left_paw, right_paw]")
    assert load_dataset(tmp_path).skeleton.flip_pairs == ((0, 1), (2, 3))
    assert "Mirroring" not in notes(tmp_path)


def test_cocos_joints_bring_their_sigmas_in_any_order_and_spelling(tmp_path, make_labels):
    names = [name.replace("_", " ").title() for name in reversed(COCO.names)]
    assert load_dataset(make_labels(names=names).coco(tmp_path)).skeleton.sigmas == COCO.sigmas[::-1]


def test_posetracks_folders_name_the_split(tmp_path, labels):
    labels.assert_read_from(labels.coco(tmp_path, labels="annotations/{}/012834_mpii_test.json"))


@pytest.mark.parametrize("name", ["1.jpg", "default/1.jpg", "C:/old/task{}/images/default/1.jpg"])
def test_many_exports_with_the_same_names(tmp_path, make_labels, refusal, name):
    tasks = [make_labels(task, counts=[1]) for task in range(10)]
    for task, labels in enumerate(tasks):

        def rename(document, task=task):
            document["images"][0]["file_name"] = name.format(task)

        labels.coco(tmp_path / f"task{task}", rename, "annotations/default.json", "images/default")
    tasks[0].splits["train"] = [labels.splits["train"][0] for labels in tasks]
    tasks[0].assert_read_from(tmp_path)
    (tmp_path / "task3/images/default/1.jpg").rename(tmp_path / "task3/images/default/2.jpg")
    assert "task3/annotations/default.json: The photo" in refusal(tmp_path)
