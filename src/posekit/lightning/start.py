"""What an `init` stands for: random weights, a pretrained backbone, or another pose model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.core.geometry import Size
from posekit.core.options import option_values
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import BUNDLED, bundled_name, read_spec, resolve_model
from posekit.methods.plugins import names_class
from posekit.methods.registry import method_named

FROM_CHECKPOINT = "checkpoint"
"""The `init` of a module whose weights Lightning is about to restore."""
_KEYWORDS = ("auto", "imagenet", "random", FROM_CHECKPOINT)
_BACKBONE_SUFFIXES = (".safetensors", ".pth", ".bin")


@dataclass(frozen=True)
class Start:
    """The weights that a run starts from."""

    kind: str
    """One of "random", "imagenet", "backbone" (a local file of timm weights), "model" or "checkpoint"."""
    file: Path | None = None

    @property
    def fingerprint(self) -> str:
        """What stands for these weights in a run's identity: a hash of their file, or else their kind."""
        return self.kind if self.file is None else file_fingerprint(self.file)


def file_fingerprint(file: Path) -> str:
    """Return a short hash of the file's contents."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def own_model(init: str) -> ModelSpec | None:
    """Read the spec of the user's own pose model that `init` names. Any other `init` gives None."""
    if init in _KEYWORDS or Path(init).suffix in _BACKBONE_SUFFIXES or bundled_name(init, "finder"):
        return None
    return read_spec(resolve_model(init))


def trained_size(init: str) -> Size | None:
    """Return the input size of the user's own model, whose weights expect subjects at that scale."""
    source = own_model(init)
    return source.size if source else None


def _same_network(first: ModelSpec, second: ModelSpec) -> bool:
    if (first.method, first.backbone) != (second.method, second.backbone):
        return False
    kind = method_named(first.method).Architecture
    return option_values(kind(**first.architecture)) == option_values(kind(**second.architecture))


def choose_start(init: str, spec: ModelSpec) -> Start:
    """Work out which weights `init` means for this model.

    "auto" is a bundled model if one has the same network, and otherwise the backbone's ImageNet weights.
    """
    role = method_named(spec.method).role
    has_timm_backbone = spec.backbone is not None and not names_class(spec.backbone)
    if not has_timm_backbone and init in ("auto", "imagenet"):
        return Start("random")
    if init in ("random", "imagenet", FROM_CHECKPOINT):
        return Start(init)
    if init == "auto":
        fitting = (file for file in BUNDLED.values() if _same_network(read_spec(file), spec))
        bundled = next(fitting, None)
        return Start("imagenet") if bundled is None else Start("model", bundled)
    if Path(init).suffix in _BACKBONE_SUFFIXES:
        if spec.backbone is None:
            raise PosekitError(f"{init} would be a backbone's weights, and this model has no backbone.")
        return Start("backbone", Path(init))
    return Start("model", resolve_model(init, role))
