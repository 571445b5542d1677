"""Finds the label files of a folder, and chooses their reader."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from posekit.datasets import deeplabcut
from posekit.datasets.coco import is_coco, is_photo_list, read_coco, read_photo_list
from posekit.datasets.cvat import is_cvat, read_cvat
from posekit.datasets.dataset import Dataset
from posekit.datasets.faults import DataError
from posekit.datasets.folder import entries, stem_and_suffix, walk
from posekit.datasets.label_files import read_json, read_mat, read_xml, read_yaml
from posekit.datasets.label_studio import is_label_studio, read_label_studio
from posekit.datasets.labelme import is_labelme, read_labelme
from posekit.datasets.lsp import read_lsp
from posekit.datasets.mpii import is_hrnet, read_hrnet, read_release
from posekit.datasets.reading import Reading, examples
from posekit.datasets.skeleton_file import SKELETON_FILE
from posekit.datasets.sleap import read_sleap
from posekit.datasets.unknown_files import refusal_of
from posekit.datasets.yolo import is_yolo, read_yolo
from posekit.datasets.yolo_layout import image_folders, locate
from posekit.media.photos import PHOTO_SUFFIXES

_YAML = (".yaml", ".yml")
_SUFFIXES = (".mat", *_YAML, ".json", ".xml", ".csv", ".h5", ".slp")
_SEARCH_DEPTH = 2
"""How many levels of subfolders are searched for label files."""
_JSON_READERS = ((is_coco, read_coco), (is_label_studio, read_label_studio), (is_hrnet, read_hrnet))


def read_any_format(reading: Reading, named: Path | None) -> Dataset:
    """Reads the `named` label file, or else what the reading's folder holds."""
    files = [named] if named else _label_files(reading.root)
    with reading.blaming(named or reading.root):
        dataset = _read_export(reading, files, named is not None)
        projects = _project_files(reading, files, named)
        if dataset is not None:
            _note_unread(reading, projects)
            return dataset
        if projects:
            return _read_project(reading, projects)
        return _read_loose_files(reading, files, named)


def holds_labels(folder: Path) -> bool:
    """Tells whether a folder has any file that may be labels, or is laid out as for YOLO."""
    return folder.is_dir() and bool(_label_files(folder) or image_folders(folder))


def _parsed(
    reading: Reading, files: Sequence[Path], read: Callable[[Path], Any], *suffixes: str
) -> dict[Path, Any]:
    """Parses the files that have one of the suffixes. One that fails is noted as a fault, and left out."""
    documents = {}
    for file in files:
        if file.suffix.lower() in suffixes:
            with reading.noting_faults(file):
                documents[file] = read(file)
    return documents


def _only(is_wanted: Callable[[Any], bool], documents: dict[Path, Any]) -> dict[Path, Any]:
    return {file: document for file, document in documents.items() if is_wanted(document)}


def _note_unread(reading: Reading, files: Sequence[Path]) -> None:
    if files:
        names = examples([reading.relative(file) for file in files])
        reading.notes.append(f"Left out labels in another format: {names}. Name such a file to read it.")


def _read_export(reading: Reading, files: list[Path], is_named: bool) -> Dataset | None:
    """Reads the formats that keep their labels in MATLAB, YAML, JSON or XML files, if the folder has one."""
    for file, variables in _parsed(reading, files, read_mat, ".mat").items():
        with reading.blaming(file):
            if "RELEASE" in variables:
                return read_release(reading, file, variables["RELEASE"])
            if "joints" in variables:
                return read_lsp(reading, file, variables["joints"])

    at_top = [file for file in files if is_named or file.parent == reading.root]
    yamls = _only(is_yolo, _parsed(reading, at_top, read_yaml, *_YAML))
    if any("kpt_shape" in settings for settings in yamls.values()):
        return _read_chosen_yaml(reading, yamls)

    documents = _parsed(reading, files, read_json, ".json")
    if is_named and is_photo_list(files[0], documents.get(files[0])):
        return read_photo_list(reading, files[0], documents[files[0]])
    recognisers = [*(recognises for recognises, _ in _JSON_READERS), is_labelme]
    labels = [file for file, document in documents.items() if any(test(document) for test in recognisers)]
    for recognises, read in _JSON_READERS:
        if own := _only(recognises, documents):
            _note_unread(reading, [file for file in labels if file not in own])
            documents.clear()  # so that the reader can free each document once it has read it
            return read(reading, own)

    if trees := _only(is_cvat, _parsed(reading, files, read_xml, ".xml")):
        _note_unread(reading, labels)
        return read_cvat(reading, trees)

    if not is_named:  # LabelMe's files lie beside their photos, however deep those are
        deeper = [
            file
            for file in _json_beside_photos(reading.root)
            if len(file.relative_to(reading.root).parent.parts) > _SEARCH_DEPTH
        ]
        documents |= _parsed(reading, deeper, read_json, ".json")
    if own := _only(is_labelme, documents):
        return read_labelme(reading, own)
    return _read_chosen_yaml(reading, yamls) if yamls else None


def _read_chosen_yaml(reading: Reading, yamls: dict[Path, Any]) -> Dataset:
    """Reads one of several YOLO YAMLs, preferring those for pose, and of those the one called data."""
    file = min(yamls, key=lambda file: ("kpt_shape" not in yamls[file], file.stem.lower() != "data", file))
    if len(yamls) > 1:
        reading.notes.append(
            f"Read {reading.relative(file)}, one of {len(yamls)} YAML files. Name another to read that."
        )
    with reading.blaming(file):
        return read_yolo(reading, file, yamls[file])


def _project_files(reading: Reading, files: list[Path], named: Path | None) -> list[Path]:
    """Lists the label files of a DeepLabCut project, or else those of a SLEAP project."""
    if named and named.suffix.lower() in _YAML and deeplabcut.is_config(_yaml_or_none(named)):
        files = _label_files(reading.root)
    tables = [file for file in files if file.suffix.lower() in (".csv", ".h5") and deeplabcut.is_labels(file)]
    # A project's training-datasets folder holds a merged copy of all its tables.
    if not named:
        tables = [file for file in tables if "training-datasets" not in reading.relative(file)]
    if tables:
        return tables
    # Below a SLEAP project lie its models' copies of the labels, and their predictions.
    packages = [file for file in files if file.suffix.lower() == ".slp"]
    top_level = min((len(file.parts) for file in packages), default=0)
    return [file for file in packages if len(file.parts) == top_level]


def _read_project(reading: Reading, files: list[Path]) -> Dataset:
    if files[0].suffix.lower() == ".slp":
        return read_sleap(reading, files)
    return deeplabcut.read_deeplabcut(reading, files)


def _read_loose_files(reading: Reading, files: list[Path], named: Path | None) -> Dataset:
    """Reads YOLO's folders with a YAML that lies elsewhere, or with none. Anything else is refused."""
    reading.raise_errors()
    if named is None:
        below = [file for file in files if file.suffix.lower() in _YAML]
        yamls = _pose_yamls(below) or _yamls_beside(reading)
        if yamls:
            return _read_chosen_yaml(reading, yamls)
        if image_folders(reading.root):
            return read_yolo(reading, None, {})
    raise refusal_of(named or reading.root)


def _pose_yamls(files: Sequence[Path]) -> dict[Path, Any]:
    yamls = {file: _yaml_or_none(file) for file in files}
    return {file: own for file, own in yamls.items() if is_yolo(own) and {"kpt_shape", "train"} <= own.keys()}


def _yamls_beside(reading: Reading) -> dict[Path, Any]:
    """Finds the pose YAMLs beside the data folder whose training photos are in it."""
    yamls = {}
    with suppress(OSError):
        beside = [file for file in entries(reading.root.parent) if file.suffix.lower() in _YAML]
        for file, settings in _pose_yamls(beside).items():
            place, _ = locate(file.parent, _path_text(settings.get("path")), _path_text(settings["train"]))
            if place and place.is_relative_to(reading.root):
                yamls[file] = settings
                reading.notes.append(f"Found {file} beside the data folder.")
    return yamls


def _path_text(value: Any) -> str:
    return value if isinstance(value, str) else "."


def _yaml_or_none(file: Path) -> Any:
    """Reads a YAML file that may have nothing to do with the labels, so that its faults don't count."""
    with suppress(DataError):
        return read_yaml(file)
    return None


def _json_beside_photos(root: Path) -> list[Path]:
    """Lists the JSON files that share their folder and stem with a photo."""
    files = []
    for folder, names in walk(root):
        split_names = [stem_and_suffix(name) for name in names]
        photo_stems = {stem for stem, suffix in split_names if suffix in PHOTO_SUFFIXES}
        for name, (stem, suffix) in zip(names, split_names, strict=True):
            if suffix == ".json" and stem in photo_stems:
                files.append(Path(folder, name))
    return files


def _label_files(root: Path) -> list[Path]:
    files = {
        Path(folder, name)
        for folder, names in walk(root, _SEARCH_DEPTH)
        for name in names
        if stem_and_suffix(name)[1] in _SUFFIXES
    }
    has_coco_keypoints = any(file.name.startswith("person_keypoints_") for file in files)
    return sorted(file for file in files if _may_hold_labels(file, root, files, has_coco_keypoints))


def _may_hold_labels(file: Path, root: Path, files: set[Path], has_coco_keypoints: bool) -> bool:
    name = file.name.lower()
    match file.suffix.lower():
        case ".mat":
            return name.startswith("mpii_human_pose") or (name == "joints.mat" and file.parent == root)
        case ".yaml" | ".yml":
            return name != SKELETON_FILE
        case ".csv" | ".h5":
            return deeplabcut.is_labels(file)
    # COCO's download holds a gigabyte of other labels, and its 2014 files repeat the photos of 2017.
    if name.startswith(("captions_", "instances_", "image_info_", "stuff_", "panoptic_")):
        return not has_coco_keypoints
    is_of_2014 = name.startswith("person_keypoints_") and "2014" in name
    return not is_of_2014 or file.with_name(file.name.replace("2014", "2017")) not in files
