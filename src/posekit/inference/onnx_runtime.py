"""Running an ONNX file on ONNX Runtime."""

import onnxruntime

from posekit.core.arrays import Array


class OnnxRuntime:
    name = "onnxruntime"
    batch_size = 1

    def __init__(self, content: bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # faults come back as exceptions
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # Threads spin between layers, which is fastest, but rest between calls, when the decoder needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], enable_fallback=False
        )

    def __call__(self, images: Array) -> list[Array]:
        return self._session.run(None, {"images": images})
