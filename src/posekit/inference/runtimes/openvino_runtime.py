"""Running an ONNX file on OpenVINO."""

import hashlib
import io
import os
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.core.files import replacing
from posekit.datasets.cache import cache_folder

KEPT_MODELS = 8
_CONVERTER = "openvino.tools.ovc"


class OpenVinoRuntime:
    name = "openvino"
    batch_size = 1

    def __init__(self, content: bytes, threads: int | None, streams: int = 1) -> None:
        self._arguments = (content, threads, streams)
        self.threads = threads or usable_cores()
        self._divided: dict[int, OpenVinoRuntime] = {}
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # some CPUs would choose bfloat16, and move the joints
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,  # the cores are shared with a video decoder
        }
        if streams > 1:
            settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": streams}
        self._compiled = _compiled_once(content, settings)
        self._per_thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenVinoRuntime, self._arguments

    def divided(self, callers: int) -> "OpenVinoRuntime":
        if callers not in self._divided:
            self._divided[callers] = OpenVinoRuntime(*self._arguments[:2], callers)
        return self._divided[callers]

    def __call__(self, images: Array) -> list[Array]:
        # A request owns the buffers of its inputs and outputs, so threads can't share one.
        if not hasattr(self._per_thread, "request"):
            self._per_thread.request = self._compiled.create_infer_request()
        return list(self._per_thread.request.infer([images], share_outputs=True).to_tuple())


def _compiled_once(content: bytes, settings: dict[str, Any]) -> Any:
    """Compiling takes seconds, so the cache folder keeps the result, behind a checksum.

    OpenVINO's own cache has no checksum and no bound.
    """
    core = _core()
    # A cluster's nodes may share the cache folder, but not their instruction sets.
    machine = (
        core.get_versions("CPU")["CPU"].build_number,
        core.get_property("CPU", "FULL_DEVICE_NAME"),
        core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"),
        np.show_config("dicts").get("SIMD Extensions"),
    )
    folder = cache_folder() / "openvino"
    kept = folder / f"{hashlib.sha256(repr((machine, settings)).encode() + content).hexdigest()}.blob"
    with suppress(OSError, RuntimeError):
        checksum, _, blob = kept.read_bytes().partition(b"\n")
        if checksum == _checksum(blob):
            return core.import_model(io.BytesIO(blob), "CPU", settings)
    compiled = core.compile_model(core.read_model(content), "CPU", settings)
    with suppress(OSError, PosekitError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        blob = compiled.export_model().getvalue()
        with replacing(kept, shared=True) as draft:
            draft.write_bytes(b"%b\n%b" % (_checksum(blob), blob))
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-KEPT_MODELS]:
            old.unlink()
    return compiled


def _checksum(blob: bytes) -> bytes:
    return b"%08x" % zlib.crc32(blob)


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
