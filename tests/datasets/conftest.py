"""One made-up data set, and writers that save it as each labelling tool does."""

import json
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
import yaml
from PIL import Image

from posekit.core.errors import PosekitError
from posekit.datasets.load import load_dataset


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    folder = tmp_path.with_name(f"cache-{tmp_path.name}")
    monkeypatch.setattr("posekit.datasets.cache.user_cache_path", lambda *_, **__: folder)
    return folder


@dataclass
class Photo:
    id: int
    name: str
    pixels: np.ndarray
    points: np.ndarray  # (people, joints, 3)
    boxes: np.ndarray

    @property
    def size(self):
        return self.pixels.shape[1::-1]

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(self.pixels).save(folder / self.name)


class Labels:
    """Each writer takes a folder and gives it back."""

    FORMATS = (
        "coco",
        "cvat_coco",
        "roboflow_coco",
        "coco_annotator",
        "yolo",
        "cvat",
        "label_studio",
        "labelme",
    )

    def __init__(
        self,
        seed=0,
        names=("head", "left_paw", "right_paw", "tail"),
        counts=(4, 2),
        occlusion=False,
        subjects=None,
        complete=False,
    ):
        """`subjects` fixes how many each photo has, and `complete` labels all their joints."""
        rng = np.random.default_rng(seed)
        self.names, self.edges = list(names), [(0, joint) for joint in range(1, len(names))]
        self.splits, number = {}, 0
        for split, count in zip(("train", "val"), counts, strict=False):
            self.splits[split] = []
            for position in range(count):
                number += 1
                size, people = rng.integers(40, 120, 2), 2 if position == 0 else rng.integers(0, 4)
                people = people if subjects is None else subjects
                flags = rng.choice([0, 1 if occlusion else 2, 2], (people, len(names), 1))
                flags[:, 0] = 2
                flags[: None if complete else 1] = 2
                xy = rng.uniform(0.2, 0.8, (people, len(names), 2)) * size
                boxes = np.hstack([xy.min(axis=1) - 3, xy.max(axis=1) + 4])
                pixels = rng.integers(0, 256, (size[1], size[0], 3), np.uint8)
                points = np.concatenate([xy * (flags > 0), flags], axis=-1)
                self.splits[split].append(Photo(number, f"{number}.jpg", pixels, points, boxes))

    def document(self, split):
        photos = self.splits[split]
        images = [{"id": p.id, "file_name": p.name, "width": p.size[0], "height": p.size[1]} for p in photos]
        people = [
            {
                "id": 100 * photo.id + index,
                "image_id": photo.id,
                "category_id": 1,
                "keypoints": points.ravel().tolist(),
                "num_keypoints": int((points[:, 2] > 0).sum()),
                "bbox": [*box[:2], *(box[2:] - box[:2])],
                "area": 0.53 * (box[2:] - box[:2]).prod(),
                "iscrowd": 0,
            }
            for photo in photos
            for index, (points, box) in enumerate(zip(photo.points, photo.boxes, strict=True))
        ]
        edges = [[a + 1, b + 1] for a, b in self.edges]
        category = {"id": 1, "name": "cat", "keypoints": list(self.names), "skeleton": edges}
        return {"info": {}, "images": images, "annotations": people, "categories": [category]}

    def coco(self, root, edit=None, labels="annotations/person_keypoints_{}2017.json", photos="{}2017"):
        for split in self.splits:
            document = self.document(split)
            if edit:
                edit(document)
            self._save(root, split, photos, labels, json.dumps(document))
        return root

    def cvat_coco(self, root):
        def quirks(document):
            category = document["categories"][0]
            category |= {"id": 7, "skeleton": [list(edge) for edge in self.edges]}
            document["categories"].insert(0, {"id": 2, "name": "ball", "keypoints": [], "skeleton": []})
            for image in document["images"]:
                image["width"] = image["height"] = 0
            for person in document["annotations"]:
                points = np.reshape(person["keypoints"], (-1, 3))
                points[points[:, 2] == 0, :2] = 17
                person |= {"category_id": 7, "area": 0, "keypoints": points.ravel().tolist()}

        return self.coco(root, quirks, "annotations/person_keypoints_{}.json", "images/{}")

    def roboflow_coco(self, root):
        def quirks(document):
            document["categories"].insert(0, {"id": 0, "name": "cats", "supercategory": "none"})
            for number, person in enumerate(document["annotations"]):
                person |= {"id": number, "bbox": [str(value) for value in person["bbox"]]}

        self.coco(root, quirks, "{}/_annotations.coco.json", "{}")
        if "val" in self.splits:
            (root / "val").rename(root / "valid")
        return root

    def coco_annotator(self, root):
        def quirks(document):
            del document["info"]
            for image in document["images"]:
                image["path"] = f"/datasets/cats/{image['file_name']}"
            for person in document["annotations"]:
                person |= {"iscrowd": False, "area": 0}
            blank = {"id": 9, "image_id": document["images"][0]["id"], "category_id": 1, "bbox": [0, 0, 0, 0]}
            document["annotations"].append(blank)

        return self.coco(root, quirks, "cats-{}.json", "cats")

    def yolo(self, root, values=3, photos="images/{}", **settings):
        for split, own in self.splits.items():
            labels = root / photos.format(split).replace("images", "labels")
            labels.mkdir(parents=True)
            for photo in own:
                photo.save(root / photos.format(split))
                rows = []
                for points, box in zip(photo.points, photo.boxes, strict=True):
                    shape = np.r_[(box[:2] + box[2:]) / 2 / photo.size, (box[2:] - box[:2]) / photo.size]
                    shares = (points / [*photo.size, 1])[:, :values]
                    rows.append(" ".join(["0", *(f"{value:.6f}" for value in (*shape, *shares.ravel()))]))
                if rows or photo.id % 2:
                    (labels / photo.name).with_suffix(".txt").write_text("\n".join(rows))
        usual = {split: photos.format(split) for split in self.splits}
        usual |= {"kpt_shape": [len(self.names), values], "names": {0: "cat"}, "kpt_names": {0: self.names}}
        given = {key: value for key, value in (usual | settings).items() if value is not None}
        (root / "data.yaml").write_text(yaml.safe_dump(given))
        return root

    def cvat_meta(self, extra=""):
        lines = [f'<line data-node-from="{a + 5}" data-node-to="{b + 5}"></line>' for a, b in self.edges]
        circles = [
            f'<circle data-node-id="{k + 5}" data-label-name={quoteattr(n)}></circle>'
            for k, n in enumerate(self.names)
        ]
        labels = f"<label><name>cat</name><svg>{escape(''.join(lines + circles))}</svg></label>"
        labels += "".join(
            f"<label><name>{escape(name)}</name><parent>cat</parent></label>" for name in self.names
        )
        return f"<version>1.1</version><meta><task>{extra}<labels>{labels}</labels></task></meta>\n"

    def cvat_points(self, points):
        return "".join(
            f'<points label={quoteattr(name)} outside="{int(v == 0)}" occluded="{int(v == 1)}" '
            f'points="{x:.2f},{y:.2f}"/>\n'
            for name, (x, y, v) in reversed(list(zip(self.names, points, strict=True)))
        )

    def cvat(self, root):
        body = ""
        for split, photos in self.splits.items():
            for photo in photos:
                photo.save(root / "images" / split.title())
                width, height = photo.size
                body += f'<image id="{photo.id}" name="{photo.name}" subset="{split.title()}" '
                body += f'width="{width}" height="{height}">'
                for group, (points, box) in enumerate(zip(photo.points, photo.boxes, strict=True), start=1):
                    body += f'<skeleton label="cat" group_id="{group}">{self.cvat_points(points)}</skeleton>'
                    body += '<box label="body" xtl="{}" ytl="{}" xbr="{}" ybr="{}" group_id="{}"/>'.format(
                        *box, group
                    )
                body += "</image>\n"
        (root / "annotations.xml").write_text(f"<annotations>{self.cvat_meta()}{body}</annotations>", "utf-8")
        return root

    def label_studio(self, root, edit=None):
        for split, photos in self.splits.items():
            tasks = []
            for photo in photos:
                items, percent = [], 100 / np.array(photo.size)
                stated = {"original_width": photo.size[0], "original_height": photo.size[1]}
                for index, (points, box) in enumerate(zip(photo.points, photo.boxes, strict=True)):
                    for name, point in reversed(list(zip(self.names, points, strict=True))):
                        if point[2]:
                            value = dict(zip("xy", point[:2] * percent, strict=True), keypointlabels=[name])
                            item = {"id": f"{name}{index}", "type": "keypointlabels", "parentID": f"b{index}"}
                            items.append(item | {"value": value} | stated)
                    shape = [*box[:2] * percent, *(box[2:] - box[:2]) * percent]
                    value = dict(
                        zip(("x", "y", "width", "height"), shape, strict=True), rectanglelabels=["cat"]
                    )
                    items.append({"id": f"b{index}", "type": "rectanglelabels", "value": value} | stated)
                items.append({"type": "relation", "from_id": "b0", "to_id": "b1"})
                data = {"img": f"/data/upload/3/0a1b2c3d-{photo.name}"}
                tasks.append({"id": photo.id, "data": data, "annotations": [{"result": items}]})
            if edit:
                edit(tasks)
            self._save(root, split, "images", "project-3-{}.json", json.dumps(tasks))
        return root

    def labelme(self, root, edit=None):
        for split, photos in self.splits.items():
            for photo in photos:
                photo.save(root / split)
                shapes = []
                for group, (points, box) in enumerate(zip(photo.points, photo.boxes, strict=True)):
                    corners = box.reshape(2, 2)[::-1].tolist()
                    shapes.append(
                        {"label": "cat", "points": corners, "group_id": group, "shape_type": "rectangle"}
                    )
                    for name, (x, y, v) in reversed(list(zip(self.names, points.tolist(), strict=True))):
                        point = {"label": name, "points": [[x, y]], "group_id": group, "difficult": v == 1}
                        shapes += [point | {"shape_type": "point"}] if v else []
                document = {"shapes": shapes, "imagePath": photo.name, "imageData": None}
                document |= {"imageWidth": photo.size[0], "imageHeight": photo.size[1]}
                if edit:
                    edit(document)
                (root / split / photo.name).with_suffix(".json").write_text(json.dumps(document))
        return root

    def cvat_plain_points(self, root, in_one_shape=False, grouped=True):
        body = ""
        for photo in self.splits["train"]:
            photo.save(root / "images")
            body += f'<image id="{photo.id}" name="{photo.name}">'
            for group, points in enumerate(photo.points, start=1):
                shapes = [(name, f"{x},{y}") for name, (x, y, v) in zip(self.names, points, strict=True) if v]
                if in_one_shape:
                    shapes = [("cat", ";".join(position for _, position in shapes))]
                for label, positions in shapes:
                    body += f'<points label="{label}" points="{positions}" group_id="{group * grouped}"/>'
            body += "</image>"
        (root / "annotations.xml").write_text(f"<annotations>{body}</annotations>")
        return root

    def deeplabcut(self, root, video="test_video", animals=3):
        """With one animal, it has the older form: no `individuals` row, and the path in one cell."""
        folder = root / "labeled-data" / video
        columns = [(f"cat{n}", name, axis) for n in range(animals) for name in self.names for axis in "xy"]
        individuals, parts, axes = zip(*columns, strict=True)
        gap = ["", ""] if animals > 1 else []
        rows = [["scorer", *gap, *["Kim"] * len(columns)]]
        rows += [["individuals", *gap, *individuals]] if animals > 1 else []
        rows += [["bodyparts", *gap, *parts], ["coords", *gap, *axes]]
        for photo in self.splits["train"]:
            photo.save(folder)
            cells = [str(value) if v else "" for x, y, v in photo.points.reshape(-1, 3) for value in (x, y)]
            path = ["labeled-data", video, photo.name]
            rows.append([*(path if gap else ["\\".join(path)]), *cells, *[""] * (len(columns) - len(cells))])
        (folder / "CollectedData_Kim.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        config = {"scorer": "Kim", "skeleton": [[self.names[a], self.names[b]] for a, b in self.edges]}
        config |= (
            {"bodyparts": "MULTI!", "multianimalbodyparts": self.names} if gap else {"bodyparts": self.names}
        )
        (root / "config.yaml").write_text(yaml.safe_dump(config))
        return root

    def _save(self, root, split, photos, labels, text):
        for photo in self.splits[split]:
            photo.save(root / photos.format(split))
        (root / labels.format(split)).parent.mkdir(parents=True, exist_ok=True)
        (root / labels.format(split)).write_text(text)

    def assert_read_from(self, path, boxes=True, **options):
        dataset = load_dataset(path, **options)
        assert list(dataset.splits) == list(self.splits)
        assert list(dataset.skeleton.names) == self.names
        for name, photos in self.splits.items():
            split, points = dataset.splits[name], np.concatenate([photo.points for photo in photos])
            assert split.sizes.tolist() == [list(photo.size) for photo in photos]
            assert np.diff(split.first_person).tolist() == [len(photo.points) for photo in photos]
            np.testing.assert_allclose(split.xy, points[..., :2], atol=0.01)
            np.testing.assert_array_equal(split.visibility, points[..., 2])
            assert not split.crowd.any()
            if boxes:
                truth = np.concatenate([photo.boxes for photo in photos])
                np.testing.assert_allclose(split.boxes, truth, atol=0.01)
                np.testing.assert_allclose(
                    split.areas, 0.53 * (truth[:, 2:] - truth[:, :2]).prod(axis=1), rtol=1e-3
                )
        return dataset


@pytest.fixture
def make_labels():
    return Labels


@pytest.fixture
def labels():
    return Labels()


@pytest.fixture(params=Labels.FORMATS)
def any_format(request):
    return request.param


@pytest.fixture
def notes():
    """The notes and warnings with which a data set is read, as one text."""
    return lambda path, **options: "\n".join(load_dataset(path, **options).notes)


@pytest.fixture
def refusal():
    """The message with which a data set is refused."""

    def message(path, **options):
        with pytest.raises(PosekitError) as error:
            load_dataset(path, **options)
        return str(error.value)

    return message
