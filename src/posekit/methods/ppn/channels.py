"""What each channel of the network's last layer means. NumPy and torch both go by this."""

from dataclasses import dataclass

from posekit.methods.ppn.options import PpnArchitecture
from posekit.methods.ppn.parts import PERSON, Parts

SIZE_UNIT = 384
"""Window links: the length of 1 in a box's size. The paper's is its input; a constant suits any input."""
PERSON_UNIT = 96
"""Vector links: the side of a person's box whose logarithm is 0."""


@dataclass(frozen=True)
class Channels:
    fields: dict[str, slice]
    labels: list[str]
    """A name for each channel, by which fine-tuning carries joints over."""


def channels_of(parts: Parts, architecture: PpnArchitecture) -> Channels:
    def along_axes(names: tuple[str, ...]) -> list[str]:
        return [f"{axis} {name}" for axis in "xy" for name in names]

    joints = parts.names[1:]
    channels: dict[str, list[str]] = {"response": list(parts.names), "offset": along_axes(parts.names)}
    if architecture.links == "window":
        limbs = [
            f"{parts.names[parent]} {joint}" for parent, joint in zip(parts.parents, joints, strict=True)
        ]
        channels["iou"] = list(parts.names)
        channels["size"] = along_axes(parts.names)
        channels["limb"] = [f"{cell} {limb}" for limb in limbs for cell in range(architecture.window**2)]
    else:
        channels["size"] = along_axes((PERSON,))
        channels["limb"] = along_axes(joints)
        channels["presence"] = list(joints)
    fields: dict[str, slice] = {}
    labels: list[str] = []
    for field, names in channels.items():
        fields[field] = slice(len(labels), len(labels) + len(names))
        labels += [f"{field} {name}" for name in names]
    return Channels(fields, labels)
