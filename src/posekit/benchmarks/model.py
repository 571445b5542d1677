"""What `posekit bench` reports of one model."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from posekit.benchmarks.cost import network_cost
from posekit.benchmarks.frames import crowd
from posekit.benchmarks.machine import machine_name, matmul_rate
from posekit.benchmarks.stages import time_stages
from posekit.core.errors import PosekitError
from posekit.core.timing import seconds_in_turns
from posekit.inference.estimator import Estimator
from posekit.media.photos import read_photo, write_photo
from posekit.methods.finder import SMALLEST_PHOTO


def bench_model(estimator: Estimator, photo: Path | None, threads: int, seconds: float) -> dict[str, Any]:
    """Time each stage on a photo, which is by default a generated JPEG of ten figures."""
    with TemporaryDirectory() as folder:
        file = photo or Path(folder, "figures.jpg")
        if photo is None:
            write_photo(file, crowd()[0])
        frame = read_photo(file)
        if min(frame.shape[:2]) < SMALLEST_PHOTO:
            raise PosekitError(
                f"{file} is too small to show a person, so no network would run. Give another."
            )
        reading = seconds_in_turns({"read": lambda: read_photo(file)}, seconds / 8, turns=1)
    stages = time_stages(estimator, frame, seconds)
    first = estimator.stages[0]
    device = getattr(first.runtime, "device", torch.device("cpu"))
    cost = network_cost(first.spec, stages.input_size)
    limit = matmul_rate(device, threads, seconds / 4)
    networks = [{"method": first.spec.method, "input": stages.input_size, **cost._asdict()}]
    if estimator.finder and estimator.refiner:
        spec = estimator.refiner.spec
        networks.append({"method": spec.method, "input": spec.size, **network_cost(spec)._asdict()})
    return {
        "machine": machine_name(device, threads),
        "runtime": first.runtime.name,
        "photo": [frame.shape[1], frame.shape[0]],
        "people": stages.people,
        "ms": {stage: 1e3 * time for stage, time in (reading | stages.seconds).items()},
        "frames_per_second": 1 / stages.total,
        "networks": networks,
        "matmul_multiply_adds_per_second": limit,
        "matmul_share": stages.passes * cost.multiply_adds / stages.seconds["network"] / limit,
    }
