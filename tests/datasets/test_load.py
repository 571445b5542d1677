"""What holds for every format."""

import json
import os
import re
import unicodedata

import numpy as np
import pytest

from posekit.core.errors import PosekitError
from posekit.core.skeletons import COCO
from posekit.datasets import label_files
from posekit.datasets.checks import find_faults
from posekit.datasets.load import load_dataset, read_despite_faults

LABEL_SUFFIXES = (".json", ".xml", ".yaml", ".txt", ".csv")


def label_files_in(root):
    return sorted(file for file in root.rglob("*") if file.suffix in LABEL_SUFFIXES)


@pytest.mark.parametrize(("seed", "joints"), list(enumerate([1, 2, 5, 17, 133])))
def test_one_data_set_reads_the_same_from_every_format(tmp_path, make_labels, any_format, seed, joints):
    names = COCO.names if joints == 17 else [str(joint + 1) for joint in range(joints)]
    labels = make_labels(seed, names, occlusion=any_format != "label_studio")
    dataset = labels.assert_read_from(getattr(labels, any_format)(tmp_path))
    assert dataset.splits["train"].photo_ids.tolist() == [1, 2, 3, 4]
    assert (dataset.subject, dataset.benchmark, dataset.splits["train"].unsure) == ("cat", None, None)
    if joints == 17:
        assert dataset.skeleton == COCO
    elif any_format not in ("yolo", "label_studio", "labelme"):  # these store no edges
        assert list(dataset.skeleton.edges) == labels.edges


def test_files_as_windows_and_macos_leave_them(tmp_path, make_labels, any_format):
    labels = make_labels(names=["côté_left", "côté_right", "tête"])
    for photo in labels.splits["train"]:
        photo.name = f"été à {photo.id}.jpg"
    root = getattr(labels, any_format)(tmp_path / "mes données [1]" / "export")
    for file in label_files_in(root):
        text = file.read_text("utf-8")
        if file.suffix == ".json":
            text = json.dumps(json.loads(text), sort_keys=True, indent="\t", ensure_ascii=False)
        elif file.suffix == ".txt":
            text = "\n" + text.replace(" ", "\t").replace("\n", " \n\n")
        file.write_text(unicodedata.normalize("NFD", text), "utf-8-sig", newline="\r\n")
    for photo in list(root.rglob("*.jpg")):
        photo.rename(photo.with_name(photo.stem + ".JPG"))
    for file in [file for file in root.rglob("*") if file.is_file()]:
        for shadow in (file.with_name(f"._{file.name}"), root / "__MACOSX" / file.relative_to(root)):
            shadow.parent.mkdir(parents=True, exist_ok=True)
            shadow.write_bytes(b"\0\5\26\7")
    labels.assert_read_from(root.parent)


def test_every_missing_photo_is_named_at_once(tmp_path, labels, any_format, refusal):
    root = getattr(labels, any_format)(tmp_path)
    for name in ("1.jpg", "5.jpg"):
        next(root.rglob(name)).unlink()
    message = refusal(root)
    assert "2 faults" in message
    assert len(re.findall(r"[15]\.(jpg|txt).* missing .* Restore it", message)) == 2


def test_a_truncated_file_is_named_with_the_place(tmp_path, labels, any_format, refusal):
    file = next(
        file for file in label_files_in(getattr(labels, any_format)(tmp_path)) if file.suffix != ".yaml"
    )
    file.write_bytes(file.read_bytes()[:-40])
    assert re.search(rf"{re.escape(str(file))}: .*line \d", refusal(tmp_path))


def test_checking_changes_nothing_in_the_data_folder(tmp_path, labels, any_format):
    root = getattr(labels, any_format)(tmp_path)
    before = {file: file.stat().st_mtime_ns for file in root.rglob("*")}
    assert find_faults(load_dataset(root)) == []
    assert {file: file.stat().st_mtime_ns for file in root.rglob("*")} == before


def test_a_label_file_may_be_named(tmp_path, labels):
    dataset = load_dataset(labels.coco(tmp_path / "a") / "annotations" / "person_keypoints_val2017.json")
    assert {name: len(split) for name, split in dataset.splits.items()} == {"val": 2}
    labels.assert_read_from(labels.yolo(tmp_path / "b") / "data.yaml")
    labels.assert_read_from(labels.cvat(tmp_path / "c") / "annotations.xml")


def test_bystanders(tmp_path, labels):
    assert load_dataset(labels.coco(tmp_path)).splits["train"].everyone_labelled
    assert not load_dataset(tmp_path, bystanders=True).splits["train"].everyone_labelled


def test_linked_folders_are_followed_but_not_in_circles(tmp_path, labels):
    root = labels.coco(tmp_path / "data")
    (root / "train2017").rename(tmp_path / "elsewhere")
    (root / "train2017").symlink_to(tmp_path / "elsewhere")
    (root / "val2017" / "again").symlink_to(root)
    labels.assert_read_from(root)


def test_what_is_not_labels_is_refused_with_the_cause(tmp_path, refusal):
    assert "does not exist" in refusal(tmp_path / "nothing")
    assert "no labels that posekit knows" in refusal(tmp_path)
    (tmp_path / "export.zip").write_bytes(b"PK")
    assert "Unpack it" in refusal(tmp_path / "export.zip")
    frame = {"version": 1.3, "people": [{"person_id": [-1], "pose_keypoints_2d": [0] * 54}]}
    (tmp_path / "clip_000000000000_keypoints.json").write_text(json.dumps(frame))
    assert "OpenPose's output" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "what", "advice"),
    [
        (
            "poses.json",
            '[{"image_id": 1, "score": 1, "keypoint_names": []}]',
            "posekit's own pred",
            "posekit label",
        ),
        ("results.json", '[{"image_id": 1, "score": 1}]', "COCO results file", "posekit score"),
        ("poses.csv", "source,frame,time,person\n", "posekit's own pred", "posekit label"),
        ("clipDLC_resnet50.csv", "scorer,DLC\n", "holds predictions", "labeled-data"),
        ("project-1.csv", "annotation_id,annotator\n", "Label Studio's CSV", "as JSON"),
        ("default.json", '{"items": [], "categories": {}}', "Datumaro", "COCO Keypoints"),
        ("annotations.json", '[{"shapes": [], "tracks": []}]', "CVAT backup", "CVAT for images"),
        ("1.xml", "<annotation/>", "Pascal VOC", "COCO keypoints"),
        ("1.txt", "0 0.5 0.5 0.1 0.1 0.5 0.5", "one YOLO label file", "data.yaml"),
        ("export.tar.gz", "", "archive", "Unpack"),
        ("clip.mp4", "", "labels.", "posekit label"),
    ],
)
def test_an_unreadable_file_is_named_for_what_it_is(tmp_path, refusal, name, content, what, advice):
    (tmp_path / name).write_text(content)
    for message in (refusal(tmp_path / name), refusal(tmp_path)):
        assert what in message
        assert advice in message


def test_labels_in_a_second_format_are_named(tmp_path, labels):
    labels.deeplabcut(labels.coco(tmp_path))
    assert "another format: labeled-data" in " ".join(load_dataset(tmp_path).notes)


@pytest.mark.parametrize(
    ("name", "width", "benchmark"),
    [
        ("{:012}.jpg", 640, "COCO"),
        ("{:06}.jpg", 640, None),
        ("{:011}7.jpg", 640, None),
        ("{:012}.jpg", 700, None),
    ],
)
def test_only_coco_is_called_coco(tmp_path, make_labels, name, width, benchmark):
    labels = make_labels(names=COCO.names, counts=[2])
    for photo in labels.splits["train"]:
        photo.name, photo.pixels = name.format(photo.id), np.zeros((120, width, 3), np.uint8)
    assert load_dataset(labels.coco(tmp_path / "gym.v1i.coco")).benchmark == benchmark


@pytest.mark.parametrize(
    ("folder", "benchmark"), [("coco_more", "COCO"), ("lsp", "LSP"), ("mpii/sample", "MPII")]
)
def test_real_benchmarks_are_known(reference_data, folder, benchmark):
    dataset = load_dataset(reference_data / folder)
    assert (dataset.benchmark, dataset.subject) == (benchmark, "person")


@pytest.mark.parametrize("name", ["data.yaml", "skeleton.yaml"])
def test_yaml_runs_no_code(tmp_path, labels, refusal, name):
    root, mark = labels.yolo(tmp_path / "data"), tmp_path / "ran"
    key = "kpt_shape" if name == "data.yaml" else "names"
    (root / name).write_text(f"{key}: !!python/object/apply:os.mkdir ['{mark}']")
    assert name in refusal(root)
    assert not mark.exists()


@pytest.mark.parametrize(
    "key", ["train", "path", "names", "kpt_names", "flip_idx", "kpt_oks_sigmas", "kpt_shape"]
)
def test_yaml_aliases_do_not_blow_up(tmp_path, labels, refusal, key):
    file = labels.yolo(tmp_path) / "data.yaml"
    levels = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(40))
    value = "{0: *a40}" if key == "kpt_names" else "*a40"
    file.write_text(f"{file.read_text()}a0: &a0 [x]\n{levels}{key}: {value}\n")
    assert len(refusal(tmp_path)) < 1000


def test_xml_entities_are_refused(tmp_path, labels, refusal):
    file = labels.cvat(tmp_path) / "annotations.xml"
    (tmp_path / "secret").write_text("hidden words")
    entity = f'<!DOCTYPE a [<!ENTITY s SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    file.write_text(entity + file.read_text().replace("<name>head", "<name>&s;"))
    message = refusal(tmp_path)
    assert "EntitiesForbidden" in message
    assert "hidden words" not in message


def test_limits(tmp_path, make_labels, refusal):
    root = make_labels(names=[f"p{joint}" for joint in range(1001)]).coco(tmp_path)
    assert "1 to 1000 keypoints" in refusal(root)
    file = root / "annotations" / "person_keypoints_val2017.json"
    os.truncate(file, label_files.MAX_BYTES + 1)  # sparse, so it takes no room
    assert "the limit is" in refusal(file)


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    float("inf"),
    float("nan"),
    10**30,
    "",
    "x",
    "\0",
    "\ud800",
    [],
    {},
    [[]],
    [None],
]
ODD_WORDS = [
    b"",
    b"-1",
    b"1e999",
    b"nan",
    b"99999999999999999999",
    b"x",
    b"[",
    b'"',
    b"\xff",
    b"\0",
    b"[[1]]",
    b"{a: b}",
]


def mutated(content, rng):
    """A changed value where the file is JSON, or else a changed word, a cut, or a changed byte."""
    if content[:1] in b"[{" and rng.random() < 0.8:
        document = json.loads(content)
        parent, key = [document], 0
        while isinstance(node := parent[key], list | dict) and node and rng.random() < 0.88:
            keys = list(node) if isinstance(node, dict) else range(len(node))
            parent, key = node, keys[rng.integers(len(keys))]
        if rng.random() < 0.3:
            del parent[key]
        else:
            parent[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        return json.dumps(document).encode()
    words = list(re.finditer(rb"[\w.]+", content))
    if words and rng.random() < 0.8:
        word = words[rng.integers(len(words))]
        return content[: word.start()] + ODD_WORDS[rng.integers(len(ODD_WORDS))] + content[word.end() :]
    place = rng.integers(len(content) + 1)
    return content[:place] + (b"" if rng.random() < 0.5 else rng.bytes(1) + content[place + 1 :])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "writer",
    ["coco", "cvat_coco", "yolo", "cvat", "cvat_plain_points", "label_studio", "labelme", "deeplabcut"],
)
def test_damaged_files_are_read_soundly_or_refused(tmp_path, make_labels, writer):
    root = getattr(make_labels(counts=(2, 1)), writer)(tmp_path)
    (root / "skeleton.yaml").write_text("flip_pairs: [[1, 2]]\nsigmas: {head: 0.1}\nparents: {tail: head}")
    files, rng, refused = label_files_in(root), np.random.default_rng(0), 0
    rounds = int(os.environ.get("POSEKIT_FUZZ_ROUNDS", 40))
    for _ in range(rounds):
        file = files[rng.integers(len(files))]
        clean = file.read_bytes()
        file.write_bytes(mutated(clean, rng))
        dataset, reading = read_despite_faults(root, None, None, False)
        assert dataset or reading.faults
        refused += bool(reading.faults)
        if dataset:
            find_faults(dataset)
            for split in dataset.splits.values():
                assert all(np.isfinite(values).all() for values in (split.xy, split.boxes, split.areas))
                assert (split.areas[split.posed] > 0).all()
                assert split.first_person[-1] == len(split.xy)
        file.write_bytes(clean)
    assert 0 < refused < rounds


@pytest.mark.parametrize(
    ("folder", "kind", "joints", "pairs", "counts"),
    [
        ("ap10k", "coco", 17, 7, {"test": (2, 2)}),
        ("coco_detections", "coco", 17, 8, {"test": (4, 12)}),
        ("crowdpose", "coco", 14, 6, {"test": (2, 4)}),
        ("roboflow_glue_stick", "yolo", 2, 0, {"train": (3, 3), "val": (1, 1), "test": (1, 2)}),
        ("yolo_coco8", "yolo", 17, 0, {"train": (4, 7), "val": (4, 14)}),
    ],
)
def test_real_exports(reference_data, folder, kind, joints, pairs, counts):
    dataset = load_dataset(reference_data / "samples" / folder)
    assert (dataset.format, len(dataset.skeleton), len(dataset.skeleton.flip_pairs)) == (kind, joints, pairs)
    assert {name: (len(split), split.posed.sum()) for name, split in dataset.splits.items()} == counts
    assert all(fault.severity == "warning" for fault in find_faults(dataset))


def test_a_real_export_without_skeletons(reference_data):
    with pytest.raises(PosekitError, match=r"person_keypoints_train\.json: It has no keypoints"):
        load_dataset(reference_data / "samples" / "cvat_unlabelled")
