"""Which joints are each other's mirror image, going by their names."""

import re
from collections.abc import Sequence

# "left" anywhere, or an L that starts or ends the name or one of its words: L_X, Lwrist, earL2.
_LEFT = re.compile(r"(?i:left)|(?<![A-Za-z])[lL]|[lL](?![A-Za-z])|(?<=[a-z])L")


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
