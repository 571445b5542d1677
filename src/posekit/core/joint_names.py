"""What joints' names say: which are the same joint, and which are each other's mirror image."""

import re
from collections.abc import Sequence

# "left" anywhere, or an L that starts or ends the name or one of its words: L_X, Lwrist, earL2.
_LEFT = re.compile(r"(?i:left)|(?<![A-Za-z])[lL]|[lL](?![A-Za-z])|(?<=[a-z])L")


def plain_name(name: str) -> str:
    """leftEye, left-eye and "Left eye" are all left_eye."""
    return "_".join(re.findall("[A-Z]?[a-z]+|[A-Z]+|[^A-Za-z_ -]+", name)).lower()


def positions_by_name(names: Sequence[str], others: Sequence[str]) -> list[int]:
    """For each name, its index in `others`, or -1. Another spelling serves where the same one is absent."""
    exact, own = {name: index for index, name in enumerate(others)}, set(names)
    respelled = {plain_name(name): index for name, index in exact.items() if name not in own}
    return [exact[name] if name in exact else respelled.pop(plain_name(name), -1) for name in names]


def pairs_from_names(names: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """(left, right) index pairs. A side counts only if its partner exists, so "leg" has none."""
    unpaired = {name.lower(): index for index, name in enumerate(names)}
    pairs = []
    for left, name in enumerate(names):
        for side in _LEFT.finditer(name):
            other = "right" if len(side.group()) > 1 else "r"
            partner = (name[: side.start()] + other + name[side.end() :]).lower()
            if partner in unpaired and name.lower() in unpaired:
                del unpaired[name.lower()]
                pairs.append((left, unpaired.pop(partner)))
                break
    return tuple(pairs)
