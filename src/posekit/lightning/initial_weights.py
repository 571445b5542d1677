"""Building a network with its starting weights, which may be those of a model on another skeleton."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer

from posekit.core.errors import PosekitError
from posekit.core.joint_names import positions_by_name
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import BUNDLED, CHECKPOINT
from posekit.inference.networks import load_network
from posekit.lightning.start import FROM_CHECKPOINT, Start
from posekit.methods.method import Pretrained
from posekit.methods.network import TRAINING_HEADS, PoseNetwork
from posekit.methods.registry import build_network


def starting_network(start: Start, spec: ModelSpec) -> tuple[PoseNetwork, str]:
    """Build the network with its starting weights. Also return a phrase that tells the user their origin."""
    if start.kind == "random":
        return build_network(spec), "random weights"
    if start.kind == FROM_CHECKPOINT:
        return build_network(spec), "its last save"
    if start.file is None or start.kind == "backbone":
        pretrained: Pretrained = True if start.file is None else start.file
        return build_network(spec, pretrained), f"pretrained {spec.backbone}"
    source = load_network(start.file)
    if (source.spec.method, source.spec.backbone) != (spec.method, spec.backbone):
        raise PosekitError(
            f"{start.file} is a {source.spec.method} on {source.spec.backbone}, but this run trains "
            f"a {spec.method} on {spec.backbone}. Choose the same model= and backbone=, or another --init."
        )
    network = build_network(replace(spec, training_photos=source.spec.training_photos))
    misfits = _carry_over(source, network)
    return network, _model_name(start.file) + _describe_carry_over(source, network, misfits)


def _model_name(file: Path) -> str:
    """Name a model as its user knows it. Every run's checkpoint has the same name, so give its folder."""
    if file.name == CHECKPOINT:
        return f"the run in {file.parent}"
    if file in BUNDLED.values():
        return file.name
    return str(file)


def _describe_carry_over(source: PoseNetwork, network: PoseNetwork, misfits: list[str]) -> str:
    """Say which joints and layers start anew, as text to follow the source model's name."""
    joint_weights = network.joint_rows()
    skeleton = network.spec.skeleton
    in_source = skeleton.positions_in(source.spec.skeleton) >= 0
    if any(name in joint_weights for name in misfits):
        text = ", without its last layer, which does not fit"
    elif in_source.all():
        text = "; all joints carried over"
    else:
        kept = ", ".join(compress(skeleton.names, in_source)) or "none"
        new = ", ".join(compress(skeleton.names, ~in_source))
        text = f"; joints carried over: {kept}; new joints: {new}"
    new_parts = sorted({name.partition(".")[0] for name in misfits if name not in joint_weights})
    if new_parts:
        text += f"; layers of another shape start anew in: {', '.join(new_parts)}"
    return text


@torch.no_grad()
def _carry_over(source: PoseNetwork, network: PoseNetwork) -> list[str]:
    """Copy every weight that fits from `source` to `network`, and return the names of those that don't.

    The rows of the layers that depend on the skeleton are matched by name. Heads that serve only training are
    never reported.
    """
    theirs = source.state_dict() | _resampled_positions(source, network)
    ours = network.state_dict()
    their_rows = source.joint_rows()
    our_rows = network.joint_rows()
    # Copy all of these layers or none: a bias can fit where its weight does not, and is worthless alone.
    joint_layers_fit = all(
        name in theirs and theirs[name].shape[1:] == ours[name].shape[1:]
        for name in our_rows
        if not name.startswith(TRAINING_HEADS)
    )
    misfits = []
    for name, weight in ours.items():
        if name in our_rows and name in theirs and joint_layers_fit:
            positions = torch.tensor(positions_by_name(our_rows[name], their_rows[name]))
            matched = positions >= 0
            weight[matched] = theirs[name][positions[matched]]
        elif name not in our_rows and name in theirs and theirs[name].shape == weight.shape:
            weight.copy_(theirs[name])
        elif not name.startswith(TRAINING_HEADS):
            misfits.append(name)
    return misfits


def _resampled_positions(source: PoseNetwork, network: PoseNetwork) -> dict[str, torch.Tensor]:
    """Resample a vision transformer's position embeddings to the patch grid of the new input size."""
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
