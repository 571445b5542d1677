"""Parses label files. No parser here runs code, and a broken file becomes a DataError."""

import csv
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import yaml
from defusedxml import ElementTree

from posekit.datasets.faults import refusal

MAX_BYTES = 4 << 30
MAX_YAML_BYTES = 4 << 20


def read_json(file: Path) -> Any:
    # Not orjson, which refuses the NaN that Python's own exporters write.
    with parsing(file, "JSON"):
        return json.loads(file.read_bytes(), object_hook=_without_bulk)


def read_yaml(file: Path) -> Any:
    """Gives lists, dicts and strings only, so that a keypoint called `no` or `01` keeps its name."""
    with parsing(file, "YAML", MAX_YAML_BYTES):
        return yaml.load(file.read_bytes(), yaml.BaseLoader)


def read_xml(file: Path) -> Element:
    with parsing(file, "XML"):
        return ElementTree.parse(file).getroot()


def read_lines(file: Path) -> list[str]:
    with parsing(file, "UTF-8 text"):
        return file.read_text(encoding="utf-8-sig").splitlines()


def read_csv(file: Path, delimiter: str) -> list[list[str]]:
    with parsing(file, "CSV"), file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.reader(text, delimiter=delimiter))


def read_mat(file: Path) -> dict[str, Any]:
    """Reads a MATLAB file's variables. No axis is squeezed, so a list of one looks like any other list."""
    from scipy.io import loadmat

    with parsing(file, "a MATLAB file"), file.open("rb") as stream:
        if _crashes_scipy(file, file.stat().st_mtime_ns):
            raise ValueError("it is damaged")
        return {name: value for name, value in loadmat(stream).items() if not name.startswith("__")}


@cache
def _crashes_scipy(file: Path, _version: int) -> bool:
    """Tries a file in a child process, since one wrong byte can make SciPy's parser end the process.

    `_version` only keys the cache, so that a changed file is tried again.
    """
    trial = "import sys, scipy.io; scipy.io.loadmat(sys.stdin.buffer)"
    with file.open("rb") as stream:
        child = subprocess.run([sys.executable, "-P", "-c", trial], stdin=stream, capture_output=True)
    return child.returncode not in (0, 1)  # 1 is an ordinary exception, which is better raised here


def _without_bulk(entry: dict[str, Any]) -> dict[str, Any]:
    """Drops COCO's outlines and LabelMe's copy of the photo, which are most of those files."""
    entry.pop("segmentation", None)
    entry.pop("imageData", None)
    return entry


@contextmanager
def parsing(file: Path, kind: str, limit: int = MAX_BYTES) -> Iterator[None]:
    """Turns whatever a parser raises in the block into a DataError that names the file."""
    try:
        size = file.stat().st_size
        if size <= limit:
            yield
            return
    except Exception as error:  # on damaged bytes, parsers raise nearly every kind
        if isinstance(error, OSError) and error.strerror:
            raise refusal(file, f"{error.strerror}.", "Check its path and permissions.") from None
        one_line = " ".join(str(error).split())
        cause = f"Can't read it as {kind}: {one_line[:300]}."
        raise refusal(file, cause, "Repair it there, or export the labels again.") from None
    raise refusal(file, f"It has {size:,} bytes, and the limit is {limit:,}.", "Split it into smaller files.")
