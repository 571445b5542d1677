"""Names for runs that a person can read, such as "sam_a, 16 blocks"."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from posekit.training.config import key_of

_TRAINER_KEYS_THAT_MATTER = (
    "accumulate_grad_batches|sync_batchnorm|overfit_batches|gradient_clip|limit_train_batches|max_|min_"
)
_INCIDENTAL = re.compile(rf"[+~]*(seed|logger|hydra|trainer(?!\.({_TRAINER_KEYS_THAT_MATTER})))(\b|_)")
"""Matches overrides of the seed, the logger, Hydra and the trainer, but not those that affect training."""
_TYPED_FLOAT_DIGITS = 6
"""A float with more significant digits than this is taken to be drawn by a sweeper, and is shown rounded."""
_SHORT_FLOAT_DIGITS = 4
_EXACT_FLOAT_DIGITS = 17
_UNITS = {"blocks": "blocks", "steps": "steps", "epochs": "epochs", "minutes": "minutes", "size": "px"}
_SELF_EXPLAINING = (
    "model",
    "experiment",
    "ablation",
    "backbone",
    "data",
    "callbacks",
    "attention",
    "connection",
    "kind",
)
"""The keys whose value is clear without the key, such as "sam_a" or "resnet18"."""


def is_incidental(override: str) -> bool:
    """Say whether an override leaves the variant as it is, as a seed, a device or a logger does."""
    return _INCIDENTAL.match(override) is not None


def variant_name(model: str, overrides: Sequence[str], swept_keys: Sequence[str]) -> str:
    """Name a job by what sets it apart in its sweep, or else by its model and all its overrides."""
    last_by_key = {key_of(override): override for override in overrides if not is_incidental(override)}
    shown = [override for key, override in last_by_key.items() if key in swept_keys]
    if not shown:
        others = [override for key, override in last_by_key.items() if key != "model"]
        shown = [f"model={model}", *others]
    return ", ".join(map(describe_override, shown))


def describe_override(override: str) -> str:
    """Put an override in a few words, such as "16 blocks" for "model.architecture.blocks=16"."""
    leaf = key_of(override).rpartition(".")[2]
    value = override.partition("=")[2]
    if override.startswith("~"):
        return f"without {leaf}"
    if re.fullmatch(r"\d*\.\d{5,}(e-?\d+)?", value):  # a float with many decimals, as a sweeper draws them
        value = f"{float(value):.3g}"
    if leaf in _UNITS:
        unit = _UNITS[leaf].removesuffix("s") if value == "1" else _UNITS[leaf]
        return f"{value} {unit}"
    if leaf in _SELF_EXPLAINING and value not in ("none", "null"):
        return value
    return f"{leaf} {value}"


def with_short_floats(jobs: Sequence[Sequence[str]]) -> list[list[str]]:
    """Round the long floats in each job's overrides for display, keeping distinct values distinct."""
    values_by_key: dict[str, set[str]] = defaultdict(set)
    for overrides in jobs:
        for override in overrides:
            values_by_key[key_of(override)].add(override.partition("=")[2])
    digits_by_key = {key: _digits_to_tell_apart(values) for key, values in values_by_key.items()}

    def shortened(override: str) -> str:
        name, equals, value = override.partition("=")
        return name + equals + _rounded(value, digits_by_key[key_of(override)])

    return [[shortened(override) for override in overrides] for overrides in jobs]


def _digits_to_tell_apart(values: Collection[str]) -> int:
    for digits in range(_SHORT_FLOAT_DIGITS, _EXACT_FLOAT_DIGITS):
        if len({_rounded(value, digits) for value in values}) == len(values):
            return digits
    return _EXACT_FLOAT_DIGITS


def _rounded(value: str, digits: int) -> str:
    """Round a long float to this many significant digits, and return any other value as it is."""
    match = re.fullmatch(r"-?(\d*)\.(\d+)(e[-+]?\d+)?", value)
    if match is None:
        return value
    significant = (match[1] + match[2]).lstrip("0")
    if len(significant) <= _TYPED_FLOAT_DIGITS:
        return value
    return f"{float(value):.{digits}g}"
