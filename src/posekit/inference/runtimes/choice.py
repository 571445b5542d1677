"""Chooses and starts the runtime for a model file."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from posekit.core.errors import PosekitError, needing_full_install
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import explaining_options, is_onnx, read_onnx, unusable
from posekit.inference.onnx_file import HALF_KEY, OnnxFile
from posekit.methods.registry import method_named
from posekit.methods.runtime import Runtime

RUNTIMES = ("onnxruntime", "openvino", "torch")


def open_model(
    path: Path, runtime: str | None = None, device: str | None = None, threads: int | None = None
) -> tuple[ModelSpec, Runtime]:
    """Read a model file, and return its description and a runtime that runs its network.

    Unless `runtime` names one, an ONNX file on the CPU gets the faster ONNX runtime, and all else PyTorch.
    """
    if runtime is not None and runtime not in RUNTIMES:
        raise PosekitError(f"Unknown runtime {runtime!r}. Choose one of {', '.join(RUNTIMES)}.")
    if threads is not None and threads < 1:
        raise PosekitError(f"The number of threads must be 1 or more, not {threads}.")
    on_cpu = device in (None, "cpu")
    if runtime == "torch" or (runtime is None and not (is_onnx(path) and on_cpu)):
        return _open_in_torch(path, device, threads)
    if not is_onnx(path):
        raise PosekitError(f"{runtime} runs only .onnx files, not {path}. Make one with `posekit export`.")
    if not on_cpu:
        raise PosekitError(f"{runtime} runs on the CPU. For the device {device}, leave the runtime out.")
    spec, file = read_onnx(path)
    with explaining_options(path):
        runtime = runtime or _fastest_for(spec, file)
        bfloat16 = HALF_KEY in file.metadata and method_named(spec.method).prefers_bfloat16(spec)
    runtime_class = _onnx_runtime_class(runtime, bfloat16)
    try:
        return spec, runtime_class(file.content, threads)
    except Exception as error:  # the runtimes' exceptions share no other base
        raise unusable(path, f"its graph is damaged ({str(error).strip().splitlines()[-1]})") from error


def _fastest_for(spec: ModelSpec, file: OnnxFile) -> str:
    """Choose OpenVINO, if it is installed, for int8 and where the method prefers it.

    For other models ONNX Runtime is as fast, and starts sooner.
    """
    openvino_is_faster = file.quantised or method_named(spec.method).prefers_openvino(spec)
    return "openvino" if openvino_is_faster and find_spec("openvino") else "onnxruntime"


def _onnx_runtime_class(name: str, bfloat16: bool) -> Callable[[bytes, int | None], Runtime]:
    if name == "onnxruntime":
        from posekit.inference.runtimes.onnx_runtime import OnnxRuntime

        return OnnxRuntime
    if not find_spec("openvino"):
        raise PosekitError("OpenVINO is not installed. Add it with `pip install openvino`.")
    from posekit.inference.runtimes.openvino_runtime import OpenVinoRuntime

    return partial(OpenVinoRuntime, bfloat16=bfloat16)


def _open_in_torch(path: Path, device: str | None, threads: int | None) -> tuple[ModelSpec, Runtime]:
    with needing_full_install(f"Running {path} in PyTorch"):
        import torch

        from posekit.inference.networks import load_network
        from posekit.inference.runtimes.torch_runtime import TorchRuntime, choose_device

    chosen = choose_device(device)
    if threads:
        torch.set_num_threads(threads)
    network = load_network(path)
    return network.spec, TorchRuntime(network, chosen)
