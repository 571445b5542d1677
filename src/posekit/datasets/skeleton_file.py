"""Reads the small YAML file that overrides what was worked out about a data set's skeleton."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.joint_names import names_without_partner, pairs_from_names, positions_by_name, spelling_key
from posekit.core.skeleton import ROOT, Pairs, Skeleton
from posekit.datasets.dataset import Dataset
from posekit.datasets.label_files import read_yaml
from posekit.datasets.named_skeletons import BENCHMARKS, benchmark_like, skeleton_named, tidy_name
from posekit.datasets.reading import Reading
from posekit.datasets.subsets import with_skeleton

SKELETON_FILE = "skeleton.yaml"
_DATA_KEYS = ("subject", "unlabelled_photos")
"""The keys that describe the photos, and not the skeleton."""
KEYS = ("names", "edges", "flip_pairs", "sigmas", "parents", *_DATA_KEYS)

Settings = dict[str, Any]


def read_settings(reading: Reading, own_file: Path | None, chosen_file: Path | None) -> Settings:
    """Reads the skeleton file that the user chose, or else the one in the data folder.

    With both, the data folder's file still supplies the keys that describe the photos.
    """
    settings: Settings = {}
    if own_file:
        with reading.noting_faults(own_file):
            settings = _read(own_file)
    if chosen_file:
        settings = {key: value for key, value in settings.items() if key in _DATA_KEYS}
        with reading.noting_faults(chosen_file):
            settings |= _read(Path(chosen_file))
    return settings


def _read(file: Path) -> Settings:
    if str(file) in BENCHMARKS and not file.is_file():
        return {"names": str(file)}
    document = read_yaml(file) or {}
    if not isinstance(document, dict):
        raise PosekitError("It has no keys.", f"Use any of {', '.join(KEYS)}.")
    known_keys = {spelling_key(key): key for key in KEYS}
    settings = {}
    for key, value in document.items():
        if spelling_key(key) not in known_keys:
            raise PosekitError(f"The key {key!r} is unknown.", f"Use any of {', '.join(KEYS)}.")
        settings[known_keys[spelling_key(key)]] = value
    if settings.get("unlabelled_photos", "skip") not in ("empty", "skip"):
        raise PosekitError("`unlabelled_photos` has an unknown value.", "Write empty or skip.")
    if "subject" in settings and not (isinstance(settings["subject"], str) and settings["subject"].strip()):
        raise PosekitError("`subject` is not a name.", "Write what is labelled, as in `subject: mouse`.")
    return settings


def with_settings(dataset: Dataset, settings: Settings) -> Dataset:
    """Applies a skeleton file's settings to a data set."""
    splits = dataset.splits
    found = dataset.skeleton
    names = _names(settings["names"], found) if "names" in settings else found.names
    if names == found.names:
        base = found
    elif _moved(names, found):  # every point keeps its name, wherever the list puts it
        base = _reordered(found, names)
    else:
        base = _renamed(found, names)
        splits = {name: replace(split, skeleton=base) for name, split in splits.items()}
    skeleton = _overridden(base, settings)
    return replace(
        dataset,
        skeleton=skeleton,
        splits={name: with_skeleton(split, skeleton) for name, split in splits.items()},
        subject=settings.get("subject", dataset.subject),
    )


def _names(given: Any, found: Skeleton) -> tuple[str, ...]:
    """Checks `names`, which must either rename the joints in place or reorder them, but not both."""
    if isinstance(given, str) and given.lower() in BENCHMARKS:
        given = list(BENCHMARKS[given.lower()].names)
    is_list_of_names = isinstance(given, list) and all(isinstance(name, str) for name in given)
    if not is_list_of_names or len(given) != len(found):
        raise PosekitError(
            "`names` does not fit the data.", f"List a name for each of its {len(found)} keypoints."
        )
    given = [tidy_name(name) for name in given]
    moved = _moved(given, found)
    if moved and sorted(positions_by_name(given, found.names)) != list(range(len(found))):
        raise PosekitError(
            f"`names` gives {moved[0]!r} to another point than the data does.",
            f"To rename, follow the data's order: {', '.join(found.names)}.",
        )
    return tuple(given)


def _moved(names: Sequence[str], found: Skeleton) -> list[str]:
    """Lists the names that the data gives, in any spelling, to another point."""
    positions = positions_by_name(names, found.names)
    return [names[new] for new, old in enumerate(positions) if old not in (new, -1)]


def _renamed(found: Skeleton, names: tuple[str, ...]) -> Skeleton:
    """Renames the joints, keeping the data's flip pairs and adding those that the new names show."""
    pairs: Pairs | None = None
    if found.can_mirror:
        taken = {joint for pair in found.flip_pairs for joint in pair}
        added = [pair for pair in pairs_from_names(names) if taken.isdisjoint(pair)]
        pairs = (*found.flip_pairs, *added)
        if names_without_partner(names, pairs):
            pairs = None
    sigmas = None if benchmark_like(names) else found.sigmas  # a benchmark's joints bring their own
    return skeleton_named(names, found.edges, pairs, sigmas)


def _reordered(found: Skeleton, names: tuple[str, ...]) -> Skeleton:
    """Gives the same skeleton with its joints in the order of `names`."""
    source = positions_by_name(names, found.names)
    place = [source.index(joint) for joint in range(len(found))]
    edges = [(place[start], place[end]) for start, end in found.edges]
    pairs = [(place[left], place[right]) for left, right in found.flip_pairs]
    sigmas = [found.sigmas[joint] for joint in source]
    return Skeleton.create(names, edges, pairs if found.can_mirror else None, sigmas)


def _overridden(base: Skeleton, settings: Settings) -> Skeleton:
    """Replaces the edges, flip pairs, sigmas and parents that the settings give."""

    def joint(reference: Any) -> int:
        """Finds a joint by its name, or else by its 0-based index."""
        if not isinstance(reference, str):
            raise PosekitError("A list stands where a keypoint belongs.", "Write a pair as [name, name].")
        reference = tidy_name(reference)
        (position,) = positions_by_name([reference], base.names)
        if position >= 0:
            return position
        if reference.isdecimal() and int(reference) < len(base):
            return int(reference)
        raise PosekitError(f"There is no keypoint {reference!r}.", f"Use one of {', '.join(base.names)}.")

    def pairs(key: str, default: Any) -> Any:
        if key not in settings:
            return default
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in settings[key]):
            raise PosekitError(
                f"`{key}` is not a list of pairs.", "Write it as [[name, name], [name, name]]."
            )
        return [(joint(first), joint(second)) for first, second in settings[key]]

    sigmas = settings.get("sigmas", base.sigmas)
    if isinstance(sigmas, str):  # one number for all joints, since `read_yaml` gives numbers as text
        sigmas = [sigmas] * len(base)
    elif isinstance(sigmas, dict):
        given = {joint(name): sigma for name, sigma in sigmas.items()}
        sigmas = [given.get(index, sigma) for index, sigma in enumerate(base.sigmas)]
    parents = None
    if "parents" in settings:
        parent_of = {joint(name): joint(parent) for name, parent in settings["parents"].items()}
        parents = [parent_of.get(index, ROOT) for index in range(len(base))]
    flip_pairs = pairs("flip_pairs", base.flip_pairs if base.can_mirror else None)
    return Skeleton.create(base.names, pairs("edges", base.edges), flip_pairs, sigmas, parents)
