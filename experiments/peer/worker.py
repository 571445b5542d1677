"""Ultralytics YOLO26n-pose, driven by `posekit ratios`. This runs in the peer's own environment.

Each line on standard input is `[function, arguments...]` in JSON, and gets one line in answer.
A function that sets something up gives a number, and `["call", number]` then does the timed work once.
"""

import itertools
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

ANSWERS = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)  # the libraries print as they please

import cv2  # noqa: E402
import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import openvino  # noqa: E402
import torch  # noqa: E402
import ultralytics  # noqa: E402
from ultralytics.cfg import get_cfg  # noqa: E402
from ultralytics.data import build_yolo_dataset  # noqa: E402
from ultralytics.nn.tasks import PoseModel  # noqa: E402

THREADS, WEIGHTS = int(sys.argv[1]), sys.argv[2]
VARIANTS = {
    "onnxruntime float32": ("onnx", None, "f32"),
    "openvino float32": ("openvino", None, "f32"),
    "openvino bfloat16": ("openvino", None, "bf16"),
    "openvino int8": ("openvino", 8, "f32"),
    "openvino int8 and bfloat16": ("openvino", 8, "bf16"),
}
"""Each has an export format, the bits that it is quantised to, and the precision of the other layers."""
CALLS: list[Callable[[], object]] = []


class CompiledForEachShape:
    """Stands in for OpenVINO's compiled model. One that is compiled for a fixed shape runs fastest."""

    def __init__(self, compile_model: Callable[[Any], Any], model: Any) -> None:
        self.compile_model, self.model, self.by_shape = compile_model, model, {}

    def get_property(self, name: str) -> Any:
        return {"EXECUTION_DEVICES": ["CPU"], "INFERENCE_NUM_THREADS": THREADS}[name]

    def __call__(self, images: np.ndarray) -> Any:
        if images.shape not in self.by_shape:
            fixed = self.model.clone()
            fixed.reshape(list(images.shape))
            self.by_shape[images.shape] = self.compile_model(fixed)
        return self.by_shape[images.shape](images, share_outputs=True)


def level_the_runtimes() -> None:
    """Give the peer the same threads as posekit."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    start = onnxruntime.InferenceSession.__init__
    onnxruntime.InferenceSession.__init__ = lambda self, path, _=None, **rest: start(
        self, path, options, **rest
    )


@contextmanager
def compiling_for_each_shape(precision: str) -> Iterator[None]:
    original = openvino.Core.compile_model

    def compile_model(
        core: Any, model: Any, device_name: str, config: dict[str, Any]
    ) -> CompiledForEachShape:
        settings = config | {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": precision}
        return CompiledForEachShape(lambda fixed: original(core, fixed, device_name, settings), model)

    openvino.Core.compile_model = compile_model
    try:
        yield
    finally:
        openvino.Core.compile_model = original


def untrained() -> PoseModel:
    torch.manual_seed(0)
    return PoseModel("yolo26n-pose.yaml", nc=1, data_kpt_shape=(17, 3), verbose=False)


@cache
def model() -> ultralytics.YOLO:
    if WEIGHTS:
        return ultralytics.YOLO(shutil.copy(WEIGHTS, "trained.pt"))  # exports land beside the file
    network = untrained()
    # Fresh batch norms let the activations fade to denormal numbers, which would slow the peer down.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        network.train()(torch.rand(2, 3, 320, 320))
    yolo = ultralytics.YOLO("yolo26n-pose.yaml")
    network.args, network.task = yolo.model.args, "pose"
    yolo.model = network.eval()
    return yolo


@cache
def exported(form: str, bits: int | None = None, calibration: str | None = None) -> str:
    """Export for any input shape, with the NMS-free head. `calibration` is a folder of photos."""
    options: dict[str, Any] = {}
    if bits:
        settings = {"train": calibration, "val": calibration, "names": ["person"], "kpt_shape": [17, 3]}
        Path("calibration.yaml").write_text(json.dumps(settings))
        options = {"quantize": bits, "data": "calibration.yaml"}
    return str(Path(model().export(format=form, dynamic=True, nms=False, device="cpu", **options)).absolute())


def describe() -> dict[str, Any]:
    has_bfloat16 = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    variants = [name for name in VARIANTS if has_bfloat16 or "bfloat16" not in name]
    return {"version": ultralytics.__version__, "variants": variants}


def frames_to_poses(variant: str, photos: list[str], calibration: str) -> int:
    """Offer one pass over the decoded photos, each in its smallest letterbox."""
    form, bits, precision = VARIANTS[variant]
    yolo = ultralytics.YOLO(exported(form, bits, calibration if bits else None), task="pose")
    frames = [cv2.imread(photo) for photo in photos]
    with compiling_for_each_shape(precision):
        return offer(
            lambda: [yolo.predict(frame, rect=True, device="cpu", verbose=False) for frame in frames]
        )


def batches(options: dict[str, Any], data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    config = get_cfg(overrides={"task": "pose", **options})
    dataset = build_yolo_dataset(
        config, data["train"], config.batch, data | {"names": {0: "person"}, "nc": 1}
    )
    samples = (dataset[index] for index in itertools.cycle(range(len(dataset))))
    while True:
        yield dataset.collate_fn(list(itertools.islice(samples, config.batch)))


def loader(options: dict[str, Any], data: dict[str, Any]) -> int:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    return offer(partial(next, batches(options, data)))


def training_step(options: dict[str, Any], data: dict[str, Any]) -> int:
    torch.set_num_threads(THREADS)
    network, stream = untrained().train(), batches(options, data)
    network.args = get_cfg()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, fused=True)

    def step() -> None:
        batch = next(stream)
        optimizer.zero_grad()
        network(batch | {"img": batch["img"].float() / 255})[0].sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10.0)
        optimizer.step()

    return offer(step)


def offer(work: Callable[[], object]) -> int:
    work()
    CALLS.append(work)
    return len(CALLS) - 1


def call(number: int) -> None:
    CALLS[number]()


if __name__ == "__main__":
    level_the_runtimes()
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        print(json.dumps(globals()[function](*arguments)), file=ANSWERS)
