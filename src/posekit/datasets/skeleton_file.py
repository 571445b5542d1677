"""The small YAML file that overrides what was worked out about a skeleton."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.joint_names import positions_by_name
from posekit.core.skeleton import ROOT, Skeleton
from posekit.datasets.dataset import Dataset
from posekit.datasets.label_files import read_yaml
from posekit.datasets.named_skeletons import BENCHMARKS, benchmark_like, skeleton_named, tidy_name
from posekit.datasets.subsets import with_skeleton

SKELETON_FILE = "skeleton.yaml"
KEYS = ("names", "edges", "flip_pairs", "sigmas", "parents")


def with_skeleton_file(dataset: Dataset, file: Path) -> Dataset:
    """A benchmark's name, such as coco, stands for a file that gives its `names`."""
    settings = (
        {"names": str(file)} if str(file) in BENCHMARKS and not file.is_file() else read_yaml(file) or {}
    )
    if not isinstance(settings, dict) or not settings.keys() <= set(KEYS):
        wrong = (
            f"The key {min(settings.keys() - KEYS)!r} is unknown"
            if isinstance(settings, dict)
            else "It has no keys"
        )
        raise PosekitError(f"{wrong}. Use any of {', '.join(KEYS)}.")
    splits, found = dataset.splits, dataset.skeleton
    names = _names(settings["names"], found) if "names" in settings else found.names
    if names == found.names or _moved(names, found):  # every point keeps its name, wherever the list puts it
        base = _reordered(found, names)
    else:
        pairs = found.flip_pairs or (
            None if Skeleton.create(names).flip_pairs or not found.can_mirror else ()
        )
        base = skeleton_named(names, found.edges, pairs, None if benchmark_like(names) else found.sigmas)
        splits = {name: replace(split, skeleton=base) for name, split in splits.items()}
    skeleton = _overridden(base, settings)
    return replace(
        dataset,
        skeleton=skeleton,
        splits={name: with_skeleton(split, skeleton) for name, split in splits.items()},
    )


def _names(given: Any, found: Skeleton) -> tuple[str, ...]:
    if isinstance(given, str) and given.lower() in BENCHMARKS:
        given = list(BENCHMARKS[given.lower()].names)
    if (
        not isinstance(given, list)
        or len(given) != len(found)
        or not all(isinstance(name, str) for name in given)
    ):
        raise PosekitError(
            f"`names` does not fit the data. List a name for each of its {len(found)} keypoints."
        )
    given = [tidy_name(name) for name in given]
    moved = _moved(given, found)
    if moved and sorted(positions_by_name(given, found.names)) != list(range(len(found))):
        raise PosekitError(
            f"`names` gives {moved[0]!r} to another point than the data does. "
            f"To rename, follow the data's order: {', '.join(found.names)}."
        )
    return tuple(given)


def _moved(names: Sequence[str], found: Skeleton) -> list[str]:
    """Those that the data gives, in any spelling, to another point."""
    positions = positions_by_name(names, found.names)
    return [names[new] for new, old in enumerate(positions) if old not in (new, -1)]


def _reordered(found: Skeleton, names: tuple[str, ...]) -> Skeleton:
    source = positions_by_name(names, found.names)
    place = [source.index(joint) for joint in range(len(found))]
    edges, pairs = ([(place[a], place[b]) for a, b in links] for links in (found.edges, found.flip_pairs))
    sigmas = [found.sigmas[joint] for joint in source]
    return Skeleton.create(names, edges, pairs if found.can_mirror else None, sigmas)


def _overridden(base: Skeleton, settings: dict[str, Any]) -> Skeleton:
    def joint(reference: Any) -> int:
        if not isinstance(reference, str):
            raise PosekitError("A list stands where a keypoint belongs. Write a pair as [name, name].")
        if (reference := tidy_name(reference)) in base.names:
            return base.names.index(reference)
        if reference.isdecimal() and int(reference) < len(base):
            return int(reference)
        raise PosekitError(f"There is no keypoint {reference!r}. Use one of {', '.join(base.names)}.")

    def pairs(key: str, default: Any) -> Any:
        if key not in settings:
            return default
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in settings[key]):
            raise PosekitError(f"`{key}` is not a list of pairs. Write it as [[name, name], [name, name]].")
        return [(joint(first), joint(second)) for first, second in settings[key]]

    sigmas = settings.get("sigmas", base.sigmas)
    if isinstance(sigmas, str):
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
