"""Reads a DeepLabCut project, of one animal or several, from its CollectedData CSV files."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from posekit.core.errors import PosekitError
from posekit.core.joint_names import positions_by_name
from posekit.core.skeleton import Skeleton
from posekit.core.words import counted
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import Fault, refusal
from posekit.datasets.label_files import read_csv, read_lines, read_yaml
from posekit.datasets.named_skeletons import skeleton_named, tidy_name
from posekit.datasets.reading import Reading, examples
from posekit.datasets.subjects import LabelledPhoto, Slip, Subject, build_from_subjects, report_slips

FRAMES_FOLDER = "labeled-data"
UNIQUE = "single"
"""The name under which a project of several animals keeps the points that occur only once in a frame."""

_HEADER = ("scorer", "individuals", "bodyparts", "coords")


class _Table(NamedTuple):
    """One CollectedData CSV file, which has a row for each photo."""

    file: Path
    columns: dict[str, dict[str, dict[str, int]]]
    """The column numbers, by individual, body part and axis ("x" or "y")."""
    name_cells: int
    """How many cells at the start of a row make up the photo's path."""
    width: int
    """How many cells a row needs to reach the last coordinate."""
    rows: list[tuple[int, list[str]]]
    """The line number and the cells of each row after the header."""


def is_labels(file: Path) -> bool:
    return file.name.lower().startswith("collecteddata")


def is_config(settings: Any) -> bool:
    return isinstance(settings, dict) and "scorer" in settings and "bodyparts" in settings


def read_deeplabcut(reading: Reading, files: Sequence[Path]) -> Dataset:
    reading.format = "deeplabcut"
    config = _config(reading, files[0])
    tables = []
    for file in _one_file_a_folder(reading, files, str(config.get("scorer"))):
        with reading.noting_faults(file):
            tables.append(_table(file))
    reading.raise_errors()

    animal_parts = _body_parts(tables, unique=False)
    unique_parts = _body_parts(tables, unique=True)
    category, parts = _chosen_parts(reading, config, animal_parts, unique_parts)
    photos = _labelled_photos(reading, tables, category, parts)
    skeletons = {category: _skeleton(reading, parts, config, [*animal_parts, *unique_parts])} if parts else {}
    return build_from_subjects(reading, files[0], photos, skeletons)


def _chosen_parts(
    reading: Reading, config: dict[str, Any], animal_parts: list[str], unique_parts: list[str]
) -> tuple[str, list[str]]:
    """Chooses between the animals and the unique body parts. Returns the category and its body parts."""
    wants_unique = (reading.category or "").lower() == UNIQUE
    if wants_unique or not animal_parts:
        return UNIQUE, _in_config_order(reading, unique_parts, config.get("uniquebodyparts"))
    listed = config.get("bodyparts")
    if not isinstance(listed, list) or not listed:  # a project of several animals lists them elsewhere
        listed = config.get("multianimalbodyparts")
    parts = _in_config_order(reading, animal_parts, listed)
    if unique_parts:
        reading.notes.append(
            f"Left out the unique body parts {examples(unique_parts)}, which belong to no animal. "
            f"To read them in place of the animals, add --category {UNIQUE}."
        )
    return "", parts


def _labelled_photos(
    reading: Reading, tables: Sequence[_Table], category: str, parts: list[str]
) -> list[LabelledPhoto]:
    photos: list[LabelledPhoto] = []
    slips: list[Slip] = []
    for table in tables:
        for line, cells in table.rows:
            entry = _entry(reading, table, cells)
            try:
                subjects = _subjects(table, cells, category, parts)
            except PosekitError as error:
                subjects = []
                slips.append(Slip(entry, Fault.of(table.file, error, f"line {line}")))
            if any(cell[-1:].isdecimal() for cell in cells[table.name_cells :]):
                entry.status = Status.DONE  # any point shows that somebody looked at it
            photos.append(LabelledPhoto(entry, subjects))
    report_slips(reading, slips, len(photos))
    return photos


def _config(reading: Reading, file: Path) -> dict[str, Any]:
    in_project = file.parent.parent.name == FRAMES_FOLDER
    project = file.parents[2] if in_project else file.parent
    path = project / "config.yaml"
    if path.is_file():
        settings = read_yaml(path)
        if is_config(settings):
            return settings
    reading.notes.append("Found no config.yaml of the DeepLabCut project, so the skeleton has no edges.")
    return {}


def _one_file_a_folder(reading: Reading, files: Sequence[Path], scorer: str) -> list[Path]:
    """Chooses the project's own scorer where several have labelled a folder, and the CSV over its HDF5."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    chosen = []
    for own in by_folder.values():
        tables = [file for file in own if file.suffix.lower() == ".csv"]
        by_scorer = [file for file in tables if file.stem == f"CollectedData_{scorer}"]
        if not tables:  # pandas stores parts of an HDF5 table as pickles, which could run code
            cause = "It has no CSV beside it, and posekit reads only DeepLabCut's CSV."
            reading.fail(
                own[0], cause, "Open the folder in DeepLabCut's labelling window and save, which writes both."
            )
        elif by_scorer and len(tables) > 1:
            others = [reading.relative(file) for file in tables if file not in by_scorer]
            reading.notes.append(f"Left out {examples(others)}, since the project's scorer is {scorer}.")
        chosen += by_scorer or tables
    return chosen


def _delimiter(file: Path) -> str:
    """Finds the character after the header's first word, since a spreadsheet saves with its locale's."""
    for line in read_lines(file):
        if match := re.match(r'(?i)[ "]*scorer[ "]*([,;\t])', line):
            return match[1]
    return ","


def _table(file: Path) -> _Table:
    header: dict[str, list[str]] = {}
    rows: list[tuple[int, list[str]]] = []
    for line, row in enumerate(read_csv(file, _delimiter(file)), start=1):
        cells = [cell.strip() for cell in row]
        if cells and cells[0].lower() in _HEADER and not rows:
            header[cells[0].lower()] = cells
        elif header and any(cells):
            rows.append((line, cells))
    if not {"bodyparts", "coords"} <= header.keys() or "x" not in header["coords"]:
        raise refusal(
            file,
            "It does not start with DeepLabCut's rows scorer, bodyparts and coords.",
            "Save the labels again from DeepLabCut.",
        )
    columns = _columns(header)
    used = [column for column, axis in enumerate(header["coords"]) if axis in ("x", "y")]
    return _Table(file, columns, min(used), max(used) + 1, rows)


def _columns(header: dict[str, list[str]]) -> dict[str, dict[str, dict[str, int]]]:
    """Reads the coordinates' column numbers from the header, by individual, body part and axis."""
    columns: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for column, axis in enumerate(header["coords"]):
        if axis in ("x", "y"):
            individual = header["individuals"][column] if "individuals" in header else ""
            part = tidy_name(header["bodyparts"][column])
            if axis in columns[individual][part]:
                raise PosekitError(f"It has two {axis} columns for {part!r}.", "Remove one.")
            columns[individual][part][axis] = column
    for parts in columns.values():
        for part, axes in parts.items():
            if len(axes) != 2:
                raise PosekitError(
                    f"The body part {part!r} lacks its x or y column.", "Save the labels again."
                )
    return columns


def _body_parts(tables: Sequence[_Table], unique: bool) -> list[str]:
    """Lists the tables' unique body parts, or else those of the animals, each once."""
    parts: list[str] = []
    for table in tables:
        for individual, own in table.columns.items():
            if (individual == UNIQUE) == unique:
                parts.extend(own)
    return list(dict.fromkeys(parts))


def _in_config_order(reading: Reading, parts: list[str], listed: Any) -> list[str]:
    """Keeps the body parts that config.yaml lists, as DeepLabCut does, so that a user can drop one there."""
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    positions = positions_by_name([tidy_name(name) for name in dict.fromkeys(names)], parts)
    kept = [parts[position] for position in positions if position >= 0]
    if not kept:
        return parts
    if others := [part for part in parts if part not in kept]:
        reading.notes.append(f"Left out the body parts that config.yaml does not list: {examples(others)}.")
    return kept


def _skeleton(reading: Reading, parts: list[str], config: dict[str, Any], all_parts: list[str]) -> Skeleton:
    links = config["skeleton"] if isinstance(config.get("skeleton"), list) else []
    edges = []
    unknown_edges = []
    for link in links:
        ends = [tidy_name(end) for end in link if isinstance(end, str)]
        joints = positions_by_name(ends, parts)
        if len(joints) == 2 and min(joints) >= 0:
            edges.append(joints)
        elif not set(ends) <= set(all_parts):
            unknown_edges.append("-".join(ends))
    if unknown_edges:
        reading.notes.append(
            f"Ignored the edges of config.yaml that join no body parts: {examples(unknown_edges)}."
        )
    return skeleton_named(parts, edges)


def _entry(reading: Reading, table: _Table, cells: list[str]) -> PhotoEntry:
    name = "/".join(filter(None, cells[: table.name_cells])).replace("\\", "/")
    # The row's own path goes stale if the folder is renamed.
    if table.file.parent.parent.name == FRAMES_FOLDER:
        name = reading.relative(table.file.parent / name.rpartition("/")[2])
    # All photos are for training, since a folder called test_1 is named after a video and not a split.
    # DeepLabCut gives an extracted frame its row before anybody labels it.
    return PhotoEntry(name, table.file, "train", status=Status.PROBABLY_NOT_DONE)


def _subjects(table: _Table, cells: list[str], category: str, parts: list[str]) -> list[Subject]:
    if len(cells) < table.width or any(cells[table.width + 1 :]):
        raise PosekitError(
            f"It has {counted(len(cells), 'cell')}, and the header {table.width}.", "Save the labels again."
        )
    subjects = []
    for individual, columns in table.columns.items():
        if (individual == UNIQUE) != (category == UNIQUE):
            continue
        subject = Subject(category, unsure=set(parts) - columns.keys())
        for part in columns.keys() & parts:
            x, y = _number(cells[columns[part]["x"]]), _number(cells[columns[part]["y"]])
            if not math.isnan(x + y):
                subject.points[part] = (x, y, 2)
        if subject.points:
            subjects.append(subject)
    return subjects


def _number(cell: str) -> float:
    try:
        # No coordinate has a thousands separator, so a comma is a decimal one.
        return float(cell.replace(",", ".")) if cell else math.nan
    except ValueError:
        raise PosekitError(f"{cell[:40]!r} is not a number.", "Correct the cell, or empty it.") from None
