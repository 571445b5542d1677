"""Which label files a folder holds, and which reader they need."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from posekit.datasets.coco import is_coco, read_coco
from posekit.datasets.cvat import read_cvat
from posekit.datasets.dataset import Dataset
from posekit.datasets.faults import refusal
from posekit.datasets.folder import stem_and_suffix, walk
from posekit.datasets.label_files import read_json, read_mat, read_xml, read_yaml
from posekit.datasets.label_studio import is_label_studio, read_label_studio
from posekit.datasets.lsp import read_lsp
from posekit.datasets.mpii import is_hrnet, read_hrnet, read_release
from posekit.datasets.reading import Reading
from posekit.datasets.skeleton_file import SKELETON_FILE
from posekit.datasets.yolo import is_yolo, read_yolo
from posekit.datasets.yolo_layout import image_folders

_SUFFIXES = (".mat", ".yaml", ".yml", ".json", ".xml")
_JSON_READERS = ((is_coco, read_coco), (is_label_studio, read_label_studio), (is_hrnet, read_hrnet))
_KNOWN = "COCO keypoints, YOLO pose, CVAT XML, Label Studio JSON, MPII or LSP"


def read_any_format(reading: Reading, named: Path | None) -> Dataset:
    """Reads the `named` label file, or else what the reading's folder holds."""
    files = [named] if named else _label_files(reading.root)

    def parsed(read: Callable[[Path], Any], *suffixes: str) -> dict[Path, Any]:
        documents = {}
        for file in files:
            if file.suffix.lower() in suffixes:
                with reading.noting_faults(file):
                    documents[file] = read(file)
        return documents

    for file, variables in parsed(read_mat, ".mat").items():
        with reading.blaming(file):
            if "RELEASE" in variables:
                return read_release(reading, file, variables["RELEASE"])
            if "joints" in variables:
                return read_lsp(reading, file, variables["joints"])

    if yamls := {
        file: settings for file, settings in parsed(read_yaml, ".yaml", ".yml").items() if is_yolo(settings)
    }:
        file = next((file for file in yamls if file.stem.lower() == "data"), min(yamls))
        if len(yamls) > 1:
            reading.notes.append(
                f"Read {file.name}, one of {len(yamls)} YAML files. Name another to read that."
            )
        with reading.blaming(file):
            return read_yolo(reading, file, yamls[file])

    documents = parsed(read_json, ".json")
    is_openpose = any(isinstance(document, dict) and "people" in document for document in documents.values())
    for recognises, read in _JSON_READERS:
        if any(map(recognises, documents.values())):
            documents = {file: document for file, document in documents.items() if recognises(document)}
            return read(reading, documents)

    if trees := {file: root for file, root in parsed(read_xml, ".xml").items() if root.tag == "annotations"}:
        return read_cvat(reading, trees)

    reading.raise_faults()
    if not named and image_folders(reading.root):
        return read_yolo(reading, None, {})
    if is_openpose:
        raise refusal(
            named or reading.root,
            "It is OpenPose's output, which is predictions, not labels.",
            f"Give {_KNOWN}.",
        )
    zipped = named and named.suffix.lower() == ".zip"
    fix = "Unpack it first." if zipped else f"Name the export's top folder, of {_KNOWN}."
    raise refusal(named or reading.root, "It holds no labels that posekit knows.", fix)


def holds_labels(folder: Path) -> bool:
    return folder.is_dir() and bool(_label_files(folder) or image_folders(folder))


def _label_files(root: Path) -> list[Path]:
    files = [
        Path(folder, name)
        for folder, names in walk(root, depth=2)
        for name in names
        if stem_and_suffix(name)[1] in _SUFFIXES
    ]
    return sorted(file for file in files if _may_hold_labels(file, root, files))


def _may_hold_labels(file: Path, root: Path, files: list[Path]) -> bool:
    name = file.name.lower()
    match file.suffix.lower():
        case ".mat":
            return name.startswith("mpii_human_pose") or (name == "joints.mat" and file.parent == root)
        case ".yaml" | ".yml":
            return file.parent == root and name != SKELETON_FILE
    # COCO's download holds a gigabyte of other labels, and its 2014 files repeat the photos of 2017.
    if name.startswith(("captions_", "instances_", "image_info_", "stuff_", "panoptic_")):
        return not any(other.name.startswith("person_keypoints_") for other in files)
    return "2014" not in name or file.with_name(file.name.replace("2014", "2017")) not in files
