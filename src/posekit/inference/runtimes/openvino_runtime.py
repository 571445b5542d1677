"""Running an ONNX file on OpenVINO."""

import sys
import threading
from functools import cache
from importlib import import_module
from typing import Any

from posekit.core.arrays import Array

_CONVERTER = "openvino.tools.ovc"


class OpenVinoRuntime:
    name = "openvino"
    batch_size = 1

    def __init__(self, content: bytes, threads: int | None) -> None:
        self._arguments = (content, threads)
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # some CPUs would choose bfloat16, and move the joints
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,  # the cores are shared with a video decoder
        }
        core = _core()
        self._compiled = core.compile_model(core.read_model(content), "CPU", settings)
        self._per_thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenVinoRuntime, self._arguments

    def __call__(self, images: Array) -> list[Array]:
        # A request owns the buffers of its inputs and outputs, so threads can't share one.
        if not hasattr(self._per_thread, "request"):
            self._per_thread.request = self._compiled.create_infer_request()
        return list(self._per_thread.request.infer([images], share_outputs=True).to_tuple())


@cache
def _core() -> Any:
    """Give the one Core of this process, which is never freed.

    Each Core swaps the thread's signal stack, and swaps it back when it is freed. Freed out of order,
    they leave a dangling one, and the next Ctrl-C or child process crashes the program.
    """
    return _import_openvino().Core()


def _import_openvino() -> Any:
    """Without its model converter, which reports each import to Intel, until someone asks for that."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        openvino: Any = import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    openvino.convert_model = lambda *args, **options: import_module(_CONVERTER).convert_model(
        *args, **options
    )
    return openvino
