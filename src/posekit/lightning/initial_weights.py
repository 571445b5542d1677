"""Building a network with its starting weights, which may be those of a model on another skeleton."""

from dataclasses import replace
from itertools import compress

import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer

from posekit.core.errors import PosekitError
from posekit.core.joint_names import positions_by_name
from posekit.core.spec import ModelSpec
from posekit.inference.networks import load_network
from posekit.lightning.start import FROM_CHECKPOINT, Start
from posekit.methods.network import TRAINING_HEADS, PoseNetwork
from posekit.methods.registry import build_network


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
