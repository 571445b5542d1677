"""The layout of the channels of the network's last layer, which the losses and the decoders share."""

from dataclasses import dataclass

from posekit.methods.ppn.options import PpnArchitecture
from posekit.methods.ppn.parts import PERSON, Parts

SIZE_UNIT = 384
"""With window links, box sizes are predicted in units of this many pixels.

The paper's unit is its input size. A constant lets one model run at any input size.
"""
PERSON_UNIT = 96
"""With vector links, a side of a person's box is predicted as log(pixels / PERSON_UNIT)."""
LOG_SIZE_LIMIT = 4
"""That logarithm is clamped to plus or minus this before use, which keeps the box's size finite."""


@dataclass(frozen=True)
class Channels:
    fields: dict[str, slice]
    """The channels of each field, which is one predicted quantity, such as "response" or "offset"."""
    labels: list[str]
    """A name for each channel. Fine-tuning on another skeleton keeps the weights of matching names."""


def channels_of(parts: Parts, architecture: PpnArchitecture) -> Channels:
    """Lay out the output channels. A field with an x and a y holds all the x's, then all the y's."""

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
