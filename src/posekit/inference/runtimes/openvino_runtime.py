"""Runs an ONNX file with OpenVINO."""

import hashlib
import io
import os
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.core.files import replacing
from posekit.datasets.cache import cache_folder

KEPT_MODELS = 8
"""How many compiled models the cache folder keeps. The oldest are deleted."""
_CONVERTER = "openvino.tools.ovc"


class OpenVinoRuntime:
    """Runs the bytes of an ONNX file on the CPU, with OpenVINO. `streams` calls can run at once.

    It computes in float32. With `bfloat16`, it uses that instead if the CPU has it.
    """

    name = "openvino"
    batch_size = 1

    def __init__(self, content: bytes, threads: int | None, streams: int = 1, bfloat16: bool = False) -> None:
        self._content = content
        self._requested_threads = threads
        self._streams = streams
        self._bfloat16 = bfloat16 and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.threads = threads or usable_cores()
        self._divided: dict[int, OpenVinoRuntime] = {}
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            # Without this hint, OpenVINO would lower every model's precision on some CPUs.
            "INFERENCE_PRECISION_HINT": "bf16" if self._bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": threads or 0,  # 0 lets OpenVINO choose
            "ENABLE_CPU_PINNING": False,  # the cores are shared with a video decoder
        }
        if streams > 1:
            settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": streams}
        self._compiled = _compile_with_cache(content, settings)
        self._per_thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenVinoRuntime, (self._content, self._requested_threads, self._streams, self._bfloat16)

    def divided(self, callers: int) -> OpenVinoRuntime:
        """Return a runtime of the same network, set up for this many threads to call at once."""
        if callers not in self._divided:
            self._divided[callers] = OpenVinoRuntime(
                self._content, self._requested_threads, callers, self._bfloat16
            )
        return self._divided[callers]

    def __call__(self, images: Array) -> list[Array]:
        # A request owns the buffers of its inputs and outputs, so threads can't share one.
        if not hasattr(self._per_thread, "request"):
            self._per_thread.request = self._compiled.create_infer_request()
        return list(self._per_thread.request.infer([images], share_outputs=True).to_tuple())


def _compile_with_cache(content: bytes, settings: dict[str, Any]) -> Any:
    """Compile a model, which takes seconds, or load the result of an earlier time from the cache folder.

    OpenVINO's own cache is not used, because it has no checksum and no limit on its size.
    """
    core = _core()
    path = _cache_path(content, settings)
    with suppress(OSError, RuntimeError):  # a missing or unusable file only means compiling again
        checksum, _, blob = path.read_bytes().partition(b"\n")
        if checksum == _checksum(blob):
            return core.import_model(io.BytesIO(blob), "CPU", settings)
    compiled = core.compile_model(core.read_model(content), "CPU", settings)
    with suppress(OSError, PosekitError):  # the cache folder may be read-only or full
        _save_in_cache(compiled, path)
    return compiled


def _cache_path(content: bytes, settings: dict[str, Any]) -> Path:
    core = _core()
    # A cluster's nodes may share the cache folder, but not their instruction sets.
    machine = (
        core.get_versions("CPU")["CPU"].build_number,
        core.get_property("CPU", "FULL_DEVICE_NAME"),
        core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"),
        np.show_config("dicts").get("SIMD Extensions"),
    )
    key = hashlib.sha256(repr((machine, settings)).encode() + content).hexdigest()
    return cache_folder() / "openvino" / f"{key}.blob"


def _save_in_cache(compiled: Any, path: Path) -> None:
    """Write a compiled model after a line with its checksum, and delete all but the newest models."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    blob = compiled.export_model().getvalue()
    with replacing(path, shared=True) as draft:
        draft.write_bytes(b"%b\n%b" % (_checksum(blob), blob))
    for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-KEPT_MODELS]:
        old.unlink()


def _checksum(blob: bytes) -> bytes:
    return b"%08x" % zlib.crc32(blob)


@cache
def _core() -> Any:
    """Return this process's only OpenVINO Core, which is never freed.

    Each Core swaps the thread's signal stack, and swaps it back when it is freed. Freed out of order,
    they leave a dangling one, and the next Ctrl-C or child process crashes the program.
    """
    return _import_openvino().Core()


def _import_openvino() -> Any:
    """Import OpenVINO without its model converter, whose import sends telemetry to Intel.

    `openvino.convert_model` still works for other code, and imports the converter when it is called.
    """
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        openvino: Any = import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    openvino.convert_model = _convert_model
    return openvino


def _convert_model(*args: Any, **options: Any) -> Any:
    return import_module(_CONVERTER).convert_model(*args, **options)
