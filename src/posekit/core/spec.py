"""A model's description of itself, stored as plain data in checkpoints and ONNX files."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.geometry import Size
from posekit.core.skeleton import Skeleton

FORMAT_VERSION = 2
"""Format 1 lacks `subject` and `training_photos`, and its checkpoints name the weights differently."""


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to rebuild a model and decode its output, apart from its weights."""

    method: str
    """The name of a built-in method, or the dotted name of a user's own."""
    backbone: str | None
    """A timm name or a user's class; None for a network without one."""
    architecture: dict[str, Any]
    """The fields of the method's architecture options."""
    decoding: dict[str, Any]
    """The fields of the method's decoding options."""
    skeleton: Skeleton
    size: Size
    """The input size: a refiner's crop, or the square that a finder fits a photo into."""
    threshold: float = 0.3
    """The lowest score at which `predict` reports a person by default."""
    fixed_size: bool = False
    """True if the backbone takes only inputs of `size`, as most vision transformers do."""
    training_data: list[str] = field(default_factory=list)
    """The names of the data sets that the model was trained on."""
    subject: str | None = None
    """What the labels call their subjects, such as "person" or "mouse"."""
    training_photos: str | None = field(default=None, repr=False)
    """A short hash of each photo that the model was trained on; see `datasets.seen`."""

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> ModelSpec:
        stored = json.loads(text)
        version = stored.pop("format_version")
        if version > FORMAT_VERSION:
            raise PosekitError(f"The model has format {version}, from a newer posekit. Upgrade posekit.")
        stored.update(skeleton=Skeleton.from_dict(stored["skeleton"]), size=tuple(stored["size"]))
        return cls(**stored)
