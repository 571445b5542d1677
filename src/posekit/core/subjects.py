"""Works out what a model's subjects are (people, mice and so on) from their name and their joint names."""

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
    """Say whether the model's subjects seem to be people, going by their name or else by their joints."""
    if spec.subject and _PEOPLE.search(plain_name(spec.subject).replace("_", " ")):
        return True
    joints = " ".join(spec.skeleton.names).lower()
    return bool(_HUMAN_JOINTS.search(joints)) and not _ANIMAL_JOINTS.search(joints)


def can_refine(finder: ModelSpec, refiner: ModelSpec) -> bool:
    """Say whether the refiner may have been trained on the kind of subject that the finder detects.

    A finder of people is accepted with any refiner, since users name people's joints in all sorts of ways.
    """
    same_subject = finder.subject is not None and finder.subject == refiner.subject
    if shows_people(finder) or same_subject:
        return True
    shared = finder.skeleton.positions_in(refiner.skeleton) >= 0
    return bool(shared.any()) and not shows_people(refiner)


def describe_subjects(spec: ModelSpec) -> str:
    """Describe the model's subjects for a message."""
    if shows_people(spec):
        return "people"
    return f"{spec.subject or 'subjects'!r} with the joints {', '.join(spec.skeleton.names[:3])}"


def subject_nouns(subject: str | None) -> tuple[str, str]:
    """Give the singular and the plural noun for a subject, as in ("mouse", "mice")."""
    singular = subject or "subject"
    if singular.lower() in _PLURALS:
        return singular, _PLURALS[singular.lower()]
    if not singular.isalpha() or singular.endswith("s"):
        return singular, f"{singular} instances"
    if re.search("[^aeiou]y$", singular):
        return singular, f"{singular[:-1]}ies"
    if singular.endswith(("x", "ch", "sh")):
        return singular, f"{singular}es"
    return singular, f"{singular}s"
