"""Running an ONNX file on ONNX Runtime."""

import os
from typing import Any

import onnxruntime

from posekit.core.arrays import Array
from posekit.core.cores import usable_cores
from posekit.inference.onnx_file import INPUT_NAME


class OnnxRuntime:
    name = "onnxruntime"
    batch_size = 1

    def __init__(self, content: bytes, threads: int | None = None) -> None:
        self._arguments = (content, threads)
        self.threads = threads or usable_cores()
        self._divided: dict[int, OnnxRuntime] = {}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or _default_threads()
        options.log_severity_level = 4  # faults come back as exceptions
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # Threads spin between layers, but rest between calls, when a video decoder needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], enable_fallback=False
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxRuntime, self._arguments

    def divided(self, callers: int) -> "OnnxRuntime":
        if callers not in self._divided:
            # Each caller works too, and they share the session's other threads.
            self._divided[callers] = OnnxRuntime(self._arguments[0], self.threads - callers + 1)
        return self._divided[callers]

    def __call__(self, images: Array) -> list[Array]:
        return self._session.run(None, {INPUT_NAME: images})


def _default_threads() -> int:
    """0 takes each physical core, but also those that a scheduler withholds."""
    return 0 if usable_cores() == os.cpu_count() else usable_cores()
