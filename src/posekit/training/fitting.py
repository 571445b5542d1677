"""Defaults that fit the data: the input size and the run's length."""

import math

import numpy as np
from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.core.geometry import SIZE_MULTIPLE, Size, box_sizes
from posekit.datasets.dataset import Split
from posekit.training.schedule import Length

PERSON_PIXELS = {8: 144, 16: 160, 32: 176}
"""For each grid stride, how long the median person should be in PPN's input."""
DEFAULT_EPOCHS = 100
FEWEST_SAMPLES = 16_000


def input_size(config: DictConfig, split: Split) -> Size:
    sides = box_sizes(split.boxes[split.posed])
    if not len(sides):
        raise PosekitError("The training photos have nobody with a labelled keypoint.")
    if config.model.method == "ppn":
        share = np.median(sides.max(1) / split.sizes[split.photo_of_person[split.posed]].max(1))
        wanted = PERSON_PIXELS[config.model.architecture.stride] / max(share, 1e-3)
        side = (
            SIZE_MULTIPLE * round(min(max(wanted, 160), 512) / SIZE_MULTIPLE)
            if config.size == "auto"
            else config.size
        )
        return _checked([side, side], SIZE_MULTIPLE)
    size = 256 if config.size == "auto" else config.size
    if not isinstance(size, int):
        return _checked(size, 16)
    upright = np.median(sides[:, 0] / np.maximum(sides[:, 1], 1)) < 0.85
    return _checked([32 * math.ceil(size * 0.75 / 32) if upright else size, size], 16)


def _checked(size: list[int], multiple: int) -> Size:
    if len(size) != 2 or not all(
        isinstance(side, int) and 0 < side <= 4096 and side % multiple == 0 for side in size
    ):
        raise PosekitError(f"size must be a multiple of {multiple}, up to 4096, and is {size}.")
    return size[0], size[1]


def run_length(config: DictConfig, items: int) -> Length:
    """`items` is the number of samples in an epoch."""
    given = {unit: config[unit] for unit in ("steps", "epochs", "minutes") if config[unit] is not None}
    if len(given) > 1:
        raise PosekitError(f"Give the run's length once, not as {' and '.join(given)}.")
    recipe = {
        unit: config.schedule[unit] for unit in ("steps", "epochs") if config.schedule[unit] is not None
    }
    unit, amount = next(
        iter((given or recipe or {"epochs": max(DEFAULT_EPOCHS, FEWEST_SAMPLES / items)}).items())
    )
    if not isinstance(amount, int | float) or not 0 < amount < math.inf:
        raise PosekitError(f"{unit} must be a positive number, and is {amount!r}.")
    if unit == "minutes":
        return Length(minutes=float(amount))
    return Length(steps=math.ceil(amount * items / config.batch_size if unit == "epochs" else amount))
