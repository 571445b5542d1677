"""Running an ONNX file on OpenVINO."""

import sys
from importlib import import_module
from typing import Any

from posekit.core.arrays import Array

_CONVERTER = "openvino.tools.ovc"


class OpenVinoRuntime:
    name = "openvino"
    batch_size = 1

    def __init__(self, content: bytes, threads: int | None) -> None:
        openvino = _import_openvino()
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # some CPUs would choose bfloat16, and move the joints
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,  # the cores are shared with a video decoder
        }
        core = openvino.Core()
        self._request = core.compile_model(core.read_model(content), "CPU", settings).create_infer_request()

    def __call__(self, images: Array) -> list[Array]:
        return list(self._request.infer([images], share_outputs=True).to_tuple())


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
