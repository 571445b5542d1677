"""A model's description of itself, stored as plain data in checkpoints and ONNX files."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.geometry import Size
from posekit.core.skeleton import Skeleton

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelSpec:
    method: str
    """"ppn" or "mpn"."""
    backbone: str | None
    """A timm name; None for the paper's MPN, which has only a stem."""
    architecture: dict[str, Any]
    """The fields of the method's architecture options."""
    decoding: dict[str, Any]
    """The fields of the method's decoding options."""
    skeleton: Skeleton
    size: Size
    """MPN's crop; for PPN, the square that a photo is fitted into."""
    threshold: float = 0.3
    """The least score of a person that `predict` reports by default."""
    fixed_size: bool = False
    """The backbone takes no input but `size`, as with most vision transformers."""
    training_data: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> "ModelSpec":
        stored = json.loads(text)
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise PosekitError(f"The model has format {version}, from a newer posekit. Upgrade posekit.")
        return cls(
            **stored | {"skeleton": Skeleton.from_dict(stored["skeleton"]), "size": tuple(stored["size"])}
        )
