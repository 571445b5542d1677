"""The machine that a benchmark runs on, and the most arithmetic that it can do."""

import platform
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from posekit.core.words import counted
from posekit.inference.onnx_file import INPUT_NAME
from posekit.inference.runtimes.onnx_runtime import OnnxRuntime

CPU_SIDE = 1024
GPU_SIDE = 4096
"""The sides of the matrices that are multiplied."""


def machine_name(device: torch.device, threads: int) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return f"{name}, {counted(threads, 'thread')}" if device.type == "cpu" else f"{name} (MPS)"


def matmul_rate(device: torch.device, threads: int, seconds: float = 0.5) -> float:
    """Measure the most multiply-adds a second of a matrix product: in float16 on CUDA, else in float32."""
    side = CPU_SIDE if device.type == "cpu" else GPU_SIDE
    matrix = torch.rand(side, side, device=device, dtype=torch.half if device.type == "cuda" else torch.float)
    torch.set_num_threads(threads)
    products: list[Callable[[], object]] = [lambda: (matrix @ matrix)[0, 0].item()]  # waits for a GPU
    if device.type == "cpu":  # PyTorch's BLAS holds back on some makers' processors
        products.append(_onnx_product(matrix.numpy(), threads))
    return side**3 / min(_fastest(product, seconds) for product in products)


def _onnx_product(matrix: np.ndarray, threads: int) -> Callable[[], object]:
    left, out = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, matrix.shape) for n in (INPUT_NAME, "out")
    )
    node = helper.make_node("MatMul", [INPUT_NAME, "right"], ["out"])
    graph = helper.make_graph([node], "product", [left], [out], [numpy_helper.from_array(matrix, "right")])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    runtime = OnnxRuntime(model.SerializeToString(), threads)
    return lambda: runtime(matrix)


def _fastest(call: Callable[[], object], seconds: float) -> float:
    call()
    ticks = [time.perf_counter()]
    while ticks[-1] < ticks[0] + seconds:
        call()
        ticks.append(time.perf_counter())
    return float(np.diff(ticks).min())
