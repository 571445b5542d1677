"""Works out from their names which joints are the same, and which are each other's mirror image."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# What might mean left: the word, any capital L, or an l at the edge of a word or in flpaw (front left).
_MAYBE_LEFT = re.compile(r"(?i:left)|L|(?<![A-Za-z])l|l(?![A-Za-z])|(?<=^[fhb])l")
_PAIRED_PARTS = "eye|shoulder|elbow|wrist|hand|hip|knee|ankle|foot|paw|wing"
# What surely names a side, even without a partner to confirm it.
_SURELY_SIDE = (
    re.compile(r"(?i)(?<!\bc)(?<!_c)left|(?<!up)(?<!\bb)(?<!_b)right"),  # not cleft, upright or bright
    re.compile(r"(?i)(?<![a-z])[lr](?![a-z0-9])"),  # l_ear, but not the vertebra L5
    re.compile(r"(?<=[a-z])[LR](?![a-z0-9])|^[lrLR](?=[A-Z][a-z])"),  # earL, LEar
    re.compile(rf"(?i)(?:^|(?<=^[fhb]))[lr](?=[ _-]?(?:{_PAIRED_PARTS}))"),  # Lwrist, FLpaw
)


class _Sided(NamedTuple):
    """A joint's name, taken apart into its side and the spelling key of the rest."""

    is_left: bool
    part: str


def plain_name(name: str) -> str:
    """Write a name in snake case: leftEye, left-eye and "Left eye" all become left_eye."""
    return "_".join(re.findall("[A-Z]?[a-z]+|[A-Z]+|[^A-Za-z_ -]+", name)).lower()


def spelling_key(name: str) -> str:
    """Drop case and separators, except between digits, so that all spellings of a name are equal."""
    with_underscores = re.sub(r"[\s_-]+", "_", name.lower())
    return re.sub(r"(?<!\d)_|_(?!\d)", "", with_underscores)


def positions_by_name(names: Sequence[str], others: Sequence[str]) -> list[int]:
    """Give each name's index in `others`, or -1. Without an exact match, another spelling of it counts."""
    exact = {name: index for index, name in enumerate(others)}
    wanted = set(names)
    unmatched = {spelling_key(name): index for name, index in exact.items() if name not in wanted}
    # A match is popped, so that two spellings never get the same index.
    return [exact[name] if name in exact else unmatched.pop(spelling_key(name), -1) for name in names]


def pairs_from_names(names: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """Find the flip pairs, as (left, right) indices. The most similar names are paired first."""
    unpaired = dict(enumerate(names))
    pairs = []

    def pair(left: int, right: int | None) -> None:
        if right is not None and left != right and left in unpaired and right in unpaired:
            del unpaired[left], unpaired[right]
            pairs.append((left, right))

    def pair_by_swapping_the_side(spelled: Callable[[str], str]) -> None:
        joint_named = {spelled(name): joint for joint, name in unpaired.items()}
        for joint, name in list(unpaired.items()):
            for side in _MAYBE_LEFT.finditer(name):
                other_side = "right" if len(side.group()) > 1 else "r"
                mirrored = name[: side.start()] + other_side + name[side.end() :]
                pair(joint, joint_named.get(spelled(mirrored)))

    pair_by_swapping_the_side(str.lower)
    # The two names may write their sides differently, as L_wrist and wristRight do.
    joint_with: dict[_Sided, int] = {}
    for joint, name in unpaired.items():
        if stated := _stated_side(name):
            joint_with[stated] = joint
    for sided, joint in joint_with.items():
        if sided.is_left:
            pair(joint, joint_with.get(_Sided(False, sided.part)))
    pair_by_swapping_the_side(spelling_key)
    return tuple(sorted(pairs))


def names_without_partner(names: Sequence[str], pairs: Iterable[Sequence[int]]) -> list[str]:
    """List the names that say left or right but are in none of the flip pairs."""
    paired = {joint for pair in pairs for joint in pair}
    return [name for joint, name in enumerate(names) if joint not in paired and _stated_side(name)]


def _stated_side(name: str) -> _Sided | None:
    if len(name) == 1:  # points may simply be lettered
        return None
    for pattern in _SURELY_SIDE:
        if side := pattern.search(name):
            part = name[: side.start()] + name[side.end() :]
            return _Sided(side.group()[0] in "lL", spelling_key(part))
    return None
