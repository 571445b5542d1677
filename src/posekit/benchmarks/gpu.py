"""PPN ResNet-18 at 384x384 on a GPU. It is first trained on generated figures, so it has people to parse."""

import statistics
import tempfile

import numpy as np
import torch

from posekit.benchmarks.runs import training_rate
from posekit.core.timing import seconds_in_turns
from posekit.datasets.load import load_dataset
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.inference.parallel import estimate_each
from posekit.media.warp import letterbox
from posekit.training.train import train

SIZE, FRAMES = 384, 128
RECIPE = f"size={SIZE} batch_size=128 steps=400 logger=csv trainer.validations=1 trainer.progress=false"
MODELS = {
    "The paper's PPN, parsed on the CPU": "model=ppn",
    "ppn_fast, decoded on the GPU": "model=ppn_fast backbone=resnet18",
}


def measure_gpu(model: str) -> dict[str, float | str]:
    with tempfile.TemporaryDirectory() as folder:
        run = train("figures", f"{model} {RECIPE}".split(), folder, init="random")
        rate = training_rate(run.folder)
        estimator = load(folder, device="cuda")
    split = load_dataset("figures").splits["val"]
    frames = [letterbox(split.read(photo % len(split)), SIZE, SIZE)[0] for photo in range(FRAMES)]
    assert estimator.finder is not None
    runtime = estimator.finder.runtime
    batch = np.stack(frames[: runtime.batch_size])
    times = seconds_in_turns(
        {
            "one": lambda: [estimator(frame) for frame in frames],
            "batched": lambda: list(
                estimate_each(Estimator.estimate, estimator, frames, FRAMES, lambda at: at.nbytes)
            ),
            "network": lambda: runtime(batch[:1]),
            "network batched": lambda: runtime(batch),
        }
    )
    return {
        "GPU": torch.cuda.get_device_name(),
        "training samples a second": rate,
        "AP on held-out figures": run.score.value,
        "people a frame": statistics.mean(len(poses) for poses in estimator.estimate(frames)),
        "ms from frame to poses": 1e3 * times["one"] / FRAMES,
        "of which the network and its copies": 1e3 * times["network"],
        "frames a second in batches": FRAMES / times["batched"],
        "the same for the network and its copies": len(batch) / times["network batched"],
    }


if __name__ == "__main__":
    for title, model in MODELS.items():
        print(title)
        for name, value in measure_gpu(model).items():
            print(f"  {name:42} {value if isinstance(value, str) else round(value, 2)}")
