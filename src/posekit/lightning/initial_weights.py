"""A run's starting weights: random, ImageNet's, or another pose model's on any skeleton."""

import hashlib
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer

from posekit.core.errors import PosekitError
from posekit.core.geometry import Size
from posekit.core.joint_names import positions_by_name
from posekit.core.options import option_values
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import bundled_name, read_spec, resolve_model
from posekit.inference.networks import load_network
from posekit.methods.network import TRAINING_HEADS, PoseNetwork
from posekit.methods.plugins import names_class
from posekit.methods.registry import build_network, method_named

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


def starting_network(start: Start, spec: ModelSpec) -> tuple[PoseNetwork, str]:
    """Build the network, and say for the user what it starts from."""
    if start.kind in ("random", FROM_CHECKPOINT):
        return build_network(spec), "random weights" if start.kind == "random" else "its last save"
    if start.file is None or start.kind == "backbone":
        return build_network(spec, start.file or True), f"pretrained {spec.backbone}"
    source = load_network(start.file)
    if (source.spec.method, source.spec.backbone) != (spec.method, spec.backbone):
        raise PosekitError(
            f"{start.file} is a {source.spec.method} on {source.spec.backbone}, but this run trains "
            f"a {spec.method} on {spec.backbone}. Choose the same model= and backbone=, or another --init."
        )
    network = build_network(replace(spec, training_photos=source.spec.training_photos))
    misfits = _carry_over(source, network)
    origin = start.file.name
    if any(name in network.joint_rows() for name in misfits):
        origin += ", without its last layer, which does not fit"
    else:
        known = spec.skeleton.positions_in(source.spec.skeleton) >= 0
        kept, new = (", ".join(compress(spec.skeleton.names, which)) or "none" for which in (known, ~known))
        origin += f"; joints carried over: {kept}; new joints: {new}"
    if parts := sorted({name.partition(".")[0] for name in misfits if name not in network.joint_rows()}):
        origin += f"; layers of another shape start anew in: {', '.join(parts)}"
    return network, origin


@torch.no_grad()
def _carry_over(source: PoseNetwork, network: PoseNetwork) -> list[str]:
    """Copy all that fits, and name the weights of the predicting network that did not."""
    theirs = source.state_dict() | _resampled_positions(source, network)
    their_rows, our_rows, misfits = source.joint_rows(), network.joint_rows(), []
    ours = network.state_dict()
    # A bias would fit where its weight does not, and is worthless without it.
    layers_by_joint_fit = all(
        name in theirs and theirs[name].shape[1:] == ours[name].shape[1:]
        for name in our_rows
        if not name.startswith(TRAINING_HEADS)
    )
    for name, weight in ours.items():
        if name in our_rows and name in theirs and layers_by_joint_fit:
            positions = torch.tensor(positions_by_name(our_rows[name], their_rows[name]))
            weight[positions >= 0] = theirs[name][positions[positions >= 0]]
        elif name not in our_rows and name in theirs and theirs[name].shape == weight.shape:
            weight.copy_(theirs[name])
        elif not name.startswith(TRAINING_HEADS):
            misfits.append(name)
    return misfits


def _resampled_positions(source: PoseNetwork, network: PoseNetwork) -> dict[str, torch.Tensor]:
    """A vision transformer's position embeddings, moved to the patch grid of another input size."""
    return {
        f"{name}.pos_embed": resample_abs_pos_embed(
            source.get_parameter(f"{name}.pos_embed"),
            new_size=layer.patch_embed.grid_size,
            old_size=source.get_submodule(f"{name}.patch_embed").grid_size,
            num_prefix_tokens=0 if layer.no_embed_class else layer.num_prefix_tokens,
        )
        for name, layer in network.named_modules()
        if isinstance(layer, VisionTransformer) and layer.pos_embed is not None
    }
