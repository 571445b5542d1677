"""What an `init` stands for: random weights, a pretrained backbone, or another pose model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.core.geometry import Size
from posekit.core.options import option_values
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import bundled_name, read_spec, resolve_model
from posekit.methods.plugins import names_class
from posekit.methods.registry import method_named

FROM_CHECKPOINT = "checkpoint"
"""The `init` of a module whose weights Lightning is about to restore."""
_KEYWORDS = ("auto", "imagenet", "random", FROM_CHECKPOINT)
_BACKBONE_SUFFIXES = (".safetensors", ".pth", ".bin")


@dataclass(frozen=True)
class Start:
    kind: str
    """"random", "imagenet", "backbone" (a local file of timm weights), "model" or "checkpoint"."""
    file: Path | None = None

    @property
    def fingerprint(self) -> str:
        return self.kind if self.file is None else file_fingerprint(self.file)


def file_fingerprint(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def own_model(init: str) -> ModelSpec | None:
    """Describe the model that `init` names, unless it is bundled or no pose model."""
    if init in _KEYWORDS or Path(init).suffix in _BACKBONE_SUFFIXES or bundled_name(init, "finder"):
        return None
    return read_spec(resolve_model(init))


def trained_size(init: str) -> Size | None:
    """Give the input size of a user's own model. Its weights expect subjects as large as they were there."""
    source = own_model(init)
    return source.size if source else None


def _same_architecture(first: ModelSpec, second: ModelSpec) -> bool:
    kind = method_named(first.method).Architecture
    return option_values(kind(**first.architecture)) == option_values(kind(**second.architecture))


def choose_start(init: str, spec: ModelSpec) -> Start:
    role = method_named(spec.method).role
    if (spec.backbone is None or names_class(spec.backbone)) and init in ("auto", "imagenet"):
        return Start("random")
    if init in ("random", "imagenet", FROM_CHECKPOINT):
        return Start(init)
    if init == "auto":
        bundled = resolve_model("default", role)
        own = read_spec(bundled)
        fits = (own.method, own.backbone) == (spec.method, spec.backbone) and _same_architecture(own, spec)
        return Start("model", bundled) if fits else Start("imagenet")
    if Path(init).suffix in _BACKBONE_SUFFIXES:
        if spec.backbone is None:
            raise PosekitError(f"{init} would be a backbone's weights, and this model has no backbone.")
        return Start("backbone", Path(init))
    return Start("model", resolve_model(init, role))
