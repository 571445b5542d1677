"""What a model's subjects are, as far as their name and their joints tell."""

import re

from posekit.core.joint_names import plain_name
from posekit.core.spec import ModelSpec

_PEOPLE = re.compile(
    r"\b(person|people|human|man|men|woman|women|child|children|baby|infant|adult|pedestrian|player|athlete|"
    r"runner|swimmer|dancer|golfer|worker|patient|driver|student)s?\b"
)
_PLURALS = {
    "person": "people", "people": "people", "child": "children", "man": "men", "woman": "women",
    "mouse": "mice", "goose": "geese", "calf": "calves", "wolf": "wolves", "larva": "larvae",
    "fish": "fish", "zebrafish": "zebrafish", "sheep": "sheep", "deer": "deer", "cattle": "cattle",
}  # fmt: skip
_HUMAN_JOINTS = re.compile(r"wrist|ankle|hand|heel")
_ANIMAL_JOINTS = re.compile(r"tail|paw|snout|hoof|wing|beak|whisker|antenna|hind|hock|withers")


def shows_people(spec: ModelSpec) -> bool:
    if spec.subject and _PEOPLE.search(plain_name(spec.subject).replace("_", " ")):
        return True
    joints = " ".join(spec.skeleton.names).lower()
    return bool(_HUMAN_JOINTS.search(joints)) and not _ANIMAL_JOINTS.search(joints)


def can_refine(finder: ModelSpec, refiner: ModelSpec) -> bool:
    """Say whether the refiner can have learnt the finder's subjects.

    A finder of people serves any refiner, since users give people joints of every name.
    """
    if shows_people(finder) or (finder.subject is not None and finder.subject == refiner.subject):
        return True
    shared = finder.skeleton.positions_in(refiner.skeleton) >= 0
    return bool(shared.any()) and not shows_people(refiner)


def describe_subjects(spec: ModelSpec) -> str:
    if shows_people(spec):
        return "people"
    return f"{spec.subject or 'subjects'!r} with the joints {', '.join(spec.skeleton.names[:3])}"


def subject_nouns(subject: str | None) -> tuple[str, str]:
    """Give what to call one subject and several, as in ("mouse", "mice")."""
    one = subject or "subject"
    if one.lower() in _PLURALS:
        return one, _PLURALS[one.lower()]
    if not one.isalpha() or one.endswith("s"):
        return one, f"{one} instances"
    if re.search("[^aeiou]y$", one):
        return one, f"{one[:-1]}ies"
    return one, one + ("es" if one.endswith(("x", "ch", "sh")) else "s")
