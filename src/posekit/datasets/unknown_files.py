"""Says what a file or folder is when no reader takes it, and what to do about it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from posekit.datasets.faults import DataError, refusal
from posekit.datasets.folder import walk
from posekit.datasets.label_files import read_json, read_xml
from posekit.media.photos import PHOTO_SUFFIXES

KNOWN_FORMATS = (
    "COCO keypoints, YOLO pose, CVAT XML, Label Studio JSON, LabelMe, DeepLabCut, SLEAP, MPII or LSP"
)

Advice = tuple[str, str]
"""A cause and its fix."""

_TO_LABEL = "To start labels from a model's poses, run `posekit label` on the photos or videos."
_ARCHIVE = ("It is an archive.", "Unpack it first.")
_MODEL = ("It is a model, not labels.", "Name the folder of labelled photos.")
_HDF5 = ("It is an HDF5 table, which posekit does not read.", "Name the DeepLabCut project or the .slp file.")
_MEDIA = ("It is a photo or a video, without labels.", _TO_LABEL)
_UNKNOWN = (
    "It holds no labels that posekit knows.",
    f"Name the top folder of an export in one of these formats: {KNOWN_FORMATS}.",
)
_BY_SUFFIX = {
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), _ARCHIVE),
    **dict.fromkeys((".ckpt", ".onnx", ".pt", ".pth"), _MODEL),
    **dict.fromkeys((".h5", ".hdf5"), _HDF5),
    **dict.fromkeys((*PHOTO_SUFFIXES, ".mp4", ".avi", ".mov", ".mkv"), _MEDIA),
    ".nwb": ("It is an NWB file.", "Convert it to .slp with SLEAP or sleap-io."),
    ".ndjson": ("It is newline-delimited JSON.", "Export the labels as COCO keypoints or YOLO pose."),
}
_FILES_TRIED = 50


def refusal_of(path: Path) -> DataError:
    """Makes the error for a path that no reader takes. For a folder, it describes the most telling file."""
    if not path.is_dir():
        if advice := _advice(path):
            return refusal(path, *advice)
        return refusal(path, *_UNKNOWN)
    files = [Path(folder, name) for folder, names in walk(path, depth=2) for name in sorted(names)]
    others = [file for file in files if _BY_SUFFIX.get(file.suffix.lower()) != _MEDIA]
    # A table of labels or predictions says more than an archive or a model beside it.
    for file in sorted(others, key=lambda file: file.suffix.lower() in _BY_SUFFIX)[:_FILES_TRIED]:
        if advice := _advice(file):
            return refusal(file, *advice)
    if files and not others:
        return refusal(
            path,
            "It holds photos or videos, but no labels.",
            f"If the labels are in the folder above, name that. {_TO_LABEL}",
        )
    return refusal(path, *_UNKNOWN)


def _advice(file: Path) -> Advice | None:
    suffix = file.suffix.lower()
    with suppress(DataError, OSError):
        if suffix == ".json":
            return next(_json_advice(read_json(file)), None)
        if suffix == ".xml" and read_xml(file).tag == "annotation":
            return "It is Pascal VOC XML, which holds boxes.", "Export the labels as COCO keypoints."
        if suffix in (".csv", ".tsv", ".txt"):
            with file.open(encoding="utf-8-sig", errors="replace") as text:
                return next(_table_advice(text.read(4096), suffix), None)
    return _BY_SUFFIX.get(suffix)


def _json_advice(document: Any) -> Iterator[Advice]:
    first = document[0] if isinstance(document, list) and document else document
    keys = set(first) if isinstance(first, dict) else set()
    if {"image_id", "score"} <= keys:
        maker = (
            "posekit's own predictions" if "keypoint_names" in keys else "a COCO results file of predictions"
        )
        yield f"It is {maker}, not labels.", f"To score it, use `posekit score`. {_TO_LABEL}"
    if "people" in keys:
        yield "It is OpenPose's output, which is predictions, not labels.", _TO_LABEL
    if {"items", "categories"} <= keys:
        yield "It is in Datumaro's format.", "Export as COCO Keypoints or 'CVAT for images'."
    if {"shapes", "tracks"} <= keys:
        yield (
            "It is part of a CVAT backup, not an export.",
            "Restore it in CVAT, and export as 'CVAT for images'.",
        )
    if "_via_img_metadata" in keys:
        yield "It is a VGG Image Annotator project.", "Convert its points to COCO keypoints."
    if "annotations" in keys and "images" not in keys:
        yield "It has `annotations`, but no `images` list to say what they label.", "Add one, as COCO has."


def _table_advice(start: str, suffix: str) -> Iterator[Advice]:
    first_line = start.partition("\n")[0]
    if first_line.startswith("source,frame,time"):
        yield "It is posekit's own predictions, not labels.", _TO_LABEL
    if first_line.startswith("scorer"):
        cause = "It is a DeepLabCut table, but no CollectedData file, so it holds predictions."
        yield cause, "Name the project's folder, with its config.yaml and labeled-data."
    if "annotation_id" in first_line:
        yield "It is Label Studio's CSV export.", "Export the project as JSON instead."
    words = first_line.split()
    if suffix == ".txt" and len(words) >= 5 and words[0].isdecimal():
        yield (
            "It is one YOLO label file.",
            "Name the data.yaml, or a folder that has `images` beside `labels`.",
        )
