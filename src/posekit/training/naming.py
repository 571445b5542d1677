"""Names for runs that a person can read, such as "sam_a, 16 blocks"."""

import re
from collections.abc import Sequence

from posekit.training.config import key_of

_INCIDENTAL = re.compile(
    r"[+~]*(seed|logger|hydra|trainer(?!\.(accumulate_grad_batches|sync_batchnorm|overfit_batches|gradient_clip|"
    r"limit_train_batches|max_|min_)))(\b|_)"
)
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


def is_incidental(override: str) -> bool:
    """Say whether it makes no other variant, like a seed, a device or a logger."""
    return _INCIDENTAL.match(override) is not None


def variant_name(model: str, overrides: Sequence[str], swept_keys: Sequence[str]) -> str:
    """Name a job by what sets it apart in its sweep, or else by its model and all its overrides."""
    last = {key_of(word): word for word in overrides if not is_incidental(word)}
    swept = [word for key, word in last.items() if key in swept_keys]
    words = swept or [f"model={model}", *(word for key, word in last.items() if key != "model")]
    return ", ".join(map(describe_override, words))


def describe_override(override: str) -> str:
    key, value = key_of(override), override.partition("=")[2]
    leaf = key.rpartition(".")[2]
    if override.startswith("~"):
        return f"without {leaf}"
    if re.fullmatch(r"\d*\.\d{5,}(e-?\d+)?", value):  # as a sampler draws them
        value = f"{float(value):.3g}"
    if leaf in _UNITS:
        return f"{value} {_UNITS[leaf]}"
    return value if leaf in _SELF_EXPLAINING and value not in ("none", "null") else f"{leaf} {value}"
