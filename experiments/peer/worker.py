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
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402
from ultralytics.cfg import get_cfg  # noqa: E402
from ultralytics.data import build_yolo_dataset  # noqa: E402
from ultralytics.nn.tasks import PoseModel  # noqa: E402

THREADS, WEIGHTS = int(sys.argv[1]), sys.argv[2]
FORMATS = {"onnxruntime": "onnx", "openvino": "openvino"}
CALLS: list[Callable[[], object]] = []


def level_the_runtimes() -> None:
    """The same threads as posekit, and float32, where OpenVINO would choose bfloat16 on some CPUs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    start = onnxruntime.InferenceSession.__init__
    onnxruntime.InferenceSession.__init__ = lambda self, path, _=None, **rest: start(
        self, path, options, **rest
    )
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
    compile_model = openvino.Core.compile_model
    openvino.Core.compile_model = lambda self, model, device_name, config: compile_model(
        self, model, device_name, config | settings
    )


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
def exported(runtime: str, height: int, width: int) -> str:
    """For one input shape and with the NMS-free head."""
    made = Path(model().export(format=FORMATS[runtime], imgsz=(height, width), nms=False, device="cpu"))
    return str(made.rename(made.with_name(f"{height}x{width}-{made.name}")).absolute())


def describe(height: int, width: int) -> dict[str, Any]:
    network = untrained().eval()
    network.end2end = True
    network.fuse(verbose=False)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, height, width))
    return {"version": ultralytics.__version__, "multiply_adds": counter.get_total_flops() // 2}


def frame_to_poses(runtime: str, height: int, width: int, photo: str) -> int:
    yolo, frame = ultralytics.YOLO(exported(runtime, height, width), task="pose"), cv2.imread(photo)
    return offer(partial(yolo.predict, frame, imgsz=(height, width), device="cpu", verbose=False))


def bare_network(runtime: str, height: int, width: int) -> int:
    path = Path(exported(runtime, height, width))
    pixels = np.random.default_rng(0).random((1, 3, height, width), np.float32)
    if runtime == "onnxruntime":
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return offer(partial(session.run, None, {"images": pixels}))
    compiled = openvino.Core().compile_model(next(path.glob("*.xml")), "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    return offer(partial(compiled.create_infer_request().infer, [pixels], share_outputs=True))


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
