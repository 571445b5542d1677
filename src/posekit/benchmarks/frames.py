"""Pictures to run benchmarks on."""

import numpy as np

from posekit.core.arrays import Pixels
from posekit.core.geometry import Size
from posekit.datasets.dataset import Dataset
from posekit.datasets.figure import StickFigure
from posekit.datasets.figures import background
from posekit.evaluation.cases import choose_split

PEOPLE = 10


def crowd(size: Size = (1280, 720)) -> tuple[Pixels, list[StickFigure]]:
    """Draw ten generated figures in two rows."""
    rng = np.random.default_rng(0)
    canvas = background(rng, size)
    columns = PEOPLE // 2
    places = [((column + 0.5) / columns, y) for y in (0.27, 0.73) for column in range(columns)]
    figures = [StickFigure.random(rng, np.multiply(place, size), 0.42 * size[1]) for place in places]
    for figure in figures:
        figure.draw(canvas)
    return canvas, figures


def crowded_photo(dataset: Dataset) -> Pixels:
    """Give the held-out photo whose number of labelled people is nearest to ten."""
    split = dataset.splits[choose_split(dataset, None)]
    return split.read(int(np.abs(split.posed_counts - PEOPLE).argmin()))
