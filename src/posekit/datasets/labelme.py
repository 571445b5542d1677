"""Reads LabelMe and X-AnyLabeling, which keep one JSON file for each photo."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import refusal
from posekit.datasets.folder import SPLIT_WORDS, folded, stem_and_suffix, walk
from posekit.datasets.named_skeletons import tidy_name
from posekit.datasets.reading import Reading, examples
from posekit.datasets.shapes import Box, Drawing, Point, drop_point, subjects_from_shapes
from posekit.datasets.subjects import build_from_subjects
from posekit.media.file_names import natural_order
from posekit.media.photos import PHOTO_SUFFIXES


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document and "imagePath" in document


def read_labelme(reading: Reading, documents: dict[Path, Any]) -> Dataset:
    reading.format = "labelme"
    photos_beside = _photos_by_stem({file.parent for file in documents})
    drawings = []
    for file in sorted(documents, key=lambda file: natural_order(str(file))):
        with reading.noting_faults(file):
            namesakes = photos_beside.get((file.parent, folded(file.stem)), [])
            drawings.append(_drawing(reading, file, documents[file], namesakes))
    if not any(isinstance(shape, Point) for drawing in drawings for shape in drawing.shapes):
        reading.raise_errors()
        raise refusal(
            reading.root, "Its LabelMe files have no points.", "Label each keypoint with a point shape."
        )
    shapes = (shape for drawing in drawings for shape in documents[drawing.entry.source]["shapes"])
    kinds = {str(shape.get("shape_type")) for shape in shapes}
    if others := sorted(kinds - {"point", "rectangle"}):
        reading.notes.append(f"Left out the shapes that are not points or rectangles: {examples(others)}.")
    if len(documents) > 1:
        drawings += _photos_without_file(reading, drawings, photos_beside)
    return build_from_subjects(reading, reading.root, subjects_from_shapes(reading, drawings), {})


def _photos_by_stem(folders: set[Path]) -> dict[tuple[Path, str], list[Path]]:
    photos: dict[tuple[Path, str], list[Path]] = {}
    for folder in sorted(folders):
        for _, names in walk(folder, depth=0):
            for name in sorted(names):
                stem, suffix = stem_and_suffix(name)
                if suffix in PHOTO_SUFFIXES:
                    photos.setdefault((folder, folded(stem)), []).append(folder / name)
    return photos


def _photos_without_file(
    reading: Reading, drawings: Sequence[Drawing], photos: dict[tuple[Path, str], list[Path]]
) -> Iterator[Drawing]:
    """Yields an empty drawing for each photo that has no label file, so that the user hears of it."""
    labelled = set()
    for entry in (drawing.entry for drawing in drawings):
        for name in (entry.source.name, folded(entry.name).rpartition("/")[2]):
            labelled.add((entry.source.parent, folded(Path(name).stem)))
    for key, (file, *_) in photos.items():
        if key not in labelled:
            split = _split_of(reading, file)
            entry = PhotoEntry(file.name, file, split, status=Status.PROBABLY_NOT_DONE, file=str(file))
            yield Drawing(entry, file.name, [])


def _split_of(reading: Reading, file: Path) -> str:
    """Reads a file's split from a whole folder name, since a photo or a session may be called test_3."""
    folders = reading.relative(file).lower().split("/")[:-1]
    return next((SPLIT_WORDS[name] for name in reversed(folders) if name in SPLIT_WORDS), "train")


def _drawing(reading: Reading, file: Path, document: dict[str, Any], namesakes: list[Path]) -> Drawing:
    name = str(document["imagePath"] or file.stem)
    size = (document.get("imageWidth") or 0, document.get("imageHeight") or 0)
    # The tools save a file for a photo that was only opened, too.
    entry = PhotoEntry(name, file, _split_of(reading, file), None, size, Status.UNKNOWN)
    if len(namesakes) == 1:  # `imagePath` goes stale when a photo and its labels are renamed together
        entry.file = str(namesakes[0])
    drawing = Drawing(entry, Path(name).name, [])
    for shape in document["shapes"]:
        label = tidy_name(str(shape.get("label") or ""))
        group_id = shape.get("group_id")
        group = None if group_id is None else str(group_id)
        corners = [(float(x), float(y)) for x, y in shape.get("points") or () if None not in (x, y)]
        if shape.get("shape_type") == "rectangle" and corners:
            xs, ys = zip(*corners, strict=True)  # LabelMe stores two corners, and X-AnyLabeling four
            drawing.shapes.append(Box(label, (min(xs), min(ys), max(xs), max(ys)), group))
        elif shape.get("shape_type") != "point":
            continue
        elif not label or not corners:
            drop_point(reading, drawing, "position" if label else "label")
        else:
            visibility = 1 if shape.get("difficult") else 2  # X-AnyLabeling's mark for an occluded point
            drawing.shapes.append(Point(label, *corners[0], visibility, group))
    return drawing
