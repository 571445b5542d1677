"""Rebuilds a PyTorch network from a checkpoint or a float ONNX file."""

from pathlib import Path

import torch
from torch import Tensor

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import is_onnx, read_checkpoint, read_onnx, unusable
from posekit.methods.network import TRAINING_HEADS, PoseNetwork
from posekit.methods.registry import build_network


def load_network(path: Path) -> PoseNetwork:
    """Load a model file's network, in float32, on the CPU and in eval mode.

    An ONNX file lacks the heads that only training uses, so these keep their random initial weights.
    """
    spec, stored = _read_onnx_weights(path) if is_onnx(path) else read_checkpoint(path)
    try:
        network = build_network(spec)
    except PosekitError as error:
        raise PosekitError(f"{path}: {error}") from error
    except (TypeError, ValueError, LookupError, RuntimeError, AssertionError) as error:
        raise unusable(path, f"its description names no network that posekit can build ({error})") from error
    state = network.state_dict()
    matching = {
        name: stored[name]
        for name, initial in state.items()
        if isinstance(stored.get(name), Tensor) and stored[name].shape == initial.shape
    }
    for name, initial in inference_weights(network).items():
        if name not in matching:
            raise unusable(path, f"its weights lack {name} of shape {tuple(initial.shape)}")
    network.load_state_dict(state | matching)
    return network.eval()


def inference_weights(network: torch.nn.Module) -> dict[str, Tensor]:
    """Return the part of the state_dict that prediction needs, which is what an ONNX file stores."""
    return {
        name: value
        for name, value in network.state_dict().items()
        if not name.startswith(TRAINING_HEADS) and not name.endswith("num_batches_tracked")
    }


def _read_onnx_weights(path: Path) -> tuple[ModelSpec, dict[str, Tensor]]:
    import onnx  # slow to import, and not needed for a checkpoint
    from google.protobuf.message import DecodeError

    spec, file = read_onnx(path)
    if file.quantised:
        raise PosekitError(
            f"{path} is an int8 model, which runs only on the CPU and cannot go back into PyTorch. "
            "Use the run or the float export that it was made from."
        )
    try:
        tensors = onnx.load_model_from_string(file.content).graph.initializer
        return spec, {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in tensors}
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise unusable(path, f"its weights are damaged ({error})") from error
