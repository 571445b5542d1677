"""Runs an ONNX file with ONNX Runtime."""

import os
from typing import Any

import onnxruntime

from posekit.core.arrays import Array
from posekit.core.cores import usable_cores
from posekit.inference.onnx_file import INPUT_NAME

_LOG_ONLY_FATAL = 4


class OnnxRuntime:
    """Runs the bytes of an ONNX file on the CPU, with ONNX Runtime."""

    name = "onnxruntime"
    batch_size = 1

    def __init__(self, content: bytes, threads: int | None = None) -> None:
        self._content = content
        self._requested_threads = threads
        self.threads = threads or usable_cores()
        self._divided: dict[int, OnnxRuntime] = {}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or _default_threads()
        options.log_severity_level = _LOG_ONLY_FATAL  # errors come back as exceptions anyway
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # Threads spin between layers, but rest between calls, when a video decoder needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], enable_fallback=False
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxRuntime, (self._content, self._requested_threads)

    def divided(self, callers: int) -> OnnxRuntime:
        """Return a runtime of the same network, set up for this many threads to call at once."""
        if callers not in self._divided:
            # Each caller works too, and they share the session's other threads.
            self._divided[callers] = OnnxRuntime(self._content, self.threads - callers + 1)
        return self._divided[callers]

    def __call__(self, images: Array) -> list[Array]:
        return self._session.run(None, {INPUT_NAME: images})


def _default_threads() -> int:
    """Return the thread count to use if the user gave none.

    0 lets ONNX Runtime take one for each physical core, but it would count cores that a scheduler withholds.
    """
    return 0 if usable_cores() == os.cpu_count() else usable_cores()
