"""`posekit check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from posekit.cli.data_options import Bystanders, Category, SkeletonFile
from posekit.core.errors import PosekitError
from posekit.core.words import counted

if TYPE_CHECKING:
    from posekit.datasets.dataset import Dataset


def check(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A data folder or a label file.")],
    category: Category = None,
    skeleton: SkeletonFile = None,
    bystanders: Bystanders = False,
    out: Annotated[
        Path | None,
        typer.Option(
            help="A picture file or folder for the contact sheet of labelled photos. [default: the cache]"
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what a data set holds, and every fault in it. Exits with 0 if training could go ahead."""
    from posekit.datasets.checks import find_faults
    from posekit.datasets.faults import listed
    from posekit.datasets.load import read_despite_faults

    dataset, reading = read_despite_faults(path, category, skeleton, bystanders)
    faults = list(reading.faults)
    if dataset:
        faults += find_faults(dataset)
    errors = [fault for fault in faults if fault.severity == "error"]
    warnings = [fault for fault in faults if fault.severity == "warning"]
    wants_sheet = out is not None or not as_json
    sheet = _write_sheet(dataset, out) if dataset and wants_sheet else None
    if as_json:
        problems = [asdict(fault) for fault in (*errors, *warnings)]
        report = {"format": reading.format, **_contents(dataset), "problems": problems}
        print(json.dumps(report | {"contact_sheet": str(sheet) if sheet else None}))
    else:
        lines = [*_description(dataset)] if dataset else []
        if sheet:
            lines.append(f"Sheet       {sheet}")
        lines += [f"warning: {line}" for line in listed(warnings)]
        lines += [f"error: {line}" for line in listed(errors)]
        print("\n".join([*lines, "Not ready to train." if errors else "Ready to train."]))
    raise typer.Exit(1 if errors else 0)


def _contents(dataset: Dataset | None) -> dict[str, Any]:
    """Describe the data set for the JSON report."""
    if dataset is None:
        return {"keypoints": [], "flip_pairs": [], "splits": {}, "notes": []}
    names = dataset.skeleton.names
    return {
        "keypoints": names,
        "flip_pairs": [[names[left], names[right]] for left, right in dataset.skeleton.flip_pairs],
        "splits": {
            name: {"images": len(split), "people": int(split.posed.sum())}
            for name, split in dataset.splits.items()
        },
        "notes": dataset.notes,
    }


def _description(dataset: Dataset) -> Iterator[str]:
    """Yield the lines that describe the data set to a reader."""
    import numpy as np

    from posekit.core.geometry import box_sizes

    skeleton = dataset.skeleton
    pairs = ", ".join(" <> ".join(pair) for pair in _contents(dataset)["flip_pairs"])
    if not pairs:
        pairs = "none" if skeleton.can_mirror else "unknown"
    elif not skeleton.can_mirror:
        pairs += "; others unknown"
    edges = counted(len(skeleton.edges), "edge")
    yield f"Format      {dataset.format}"
    yield f"Keypoints   {len(skeleton)}, with {edges}: {', '.join(skeleton.names)}"
    yield f"Flip pairs  {pairs}"
    for name, split in dataset.splits.items():
        width, height = np.median(split.sizes, axis=0)
        line = f"{name:<12}photos: {len(split):,} (about {width:.0f}x{height:.0f})"
        line += f", {dataset.subject or 'subjects'}: {split.posed.sum():,}"
        if split.posed.any():
            small, large = np.percentile(box_sizes(split.boxes[split.posed]).max(axis=1), [10, 90])
            line += f" (most {small:.0f} to {large:.0f} px long)"
        yield line
    yield from (f"note: {note}" for note in dataset.notes)


def _write_sheet(dataset: Dataset, out: Path | None) -> Path | None:
    """Write the contact sheet and return its path, or None if there can't be one."""
    from posekit.core.output_folder import OutputFolder, origin_of, require_free
    from posekit.datasets.cache import cache_folder
    from posekit.media.photos import PHOTO_SUFFIXES, write_photo
    from posekit.reports.contact_sheet import contact_sheet

    file = out or cache_folder() / "sheets"
    if file.suffix.lower() not in PHOTO_SUFFIXES:
        file /= f"{dataset.name}-labels.jpg"
    if _is_among_data(file, dataset):
        if out is None:
            return None
        raise PosekitError(
            f"{out} is inside the data folder, which posekit never changes. Choose another --out."
        )
    try:
        sheet = contact_sheet(dataset)
    except PosekitError:
        return None  # a damaged photo, which the faults name
    origin = origin_of("check", dataset.root or dataset.name)
    if file == out:
        require_free(file, origin)
    with OutputFolder(file.parent).create(file.stem, file.suffix, origin) as output:
        write_photo(output.draft, sheet)
    return output.path


def _is_among_data(file: Path, dataset: Dataset) -> bool:
    """Say whether the file would be inside the data set's folder, or a folder of its photos."""
    folders = {Path(photo).parent for split in dataset.splits.values() for photo in split.files.tolist()}
    if dataset.root:
        folders.add(dataset.root)
    return any(file.resolve().is_relative_to(folder.resolve()) for folder in folders)
