"""How loading labels scales, beside pycocotools on the same file."""

import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from posekit.core.skeletons import COCO

FULL_COCO = 150_000
_PEOPLE_A_PHOTO = 2.3
_OUTLINE_POINTS = 30


class LoadingCost(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float


def measure_label_loading(people: int = FULL_COCO, outlines: bool = True) -> dict[str, LoadingCost]:
    """Measure "posekit" and "pycocotools", each in a fresh process. Neither opens a photo.

    COCO's own files have `outlines`, which posekit drops as it reads; most tools' exports have none.
    """
    with TemporaryDirectory() as folder:
        file = Path(folder, "person_keypoints_train.json")
        _write_labels(file, people, outlines)
        # A spawned child's peak memory would start at this process's, which may have run networks.
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
            return {tool: pool.submit(_cost, tool, file).result() for tool in ("posekit", "pycocotools")}


def _cost(tool: str, file: Path) -> LoadingCost:
    import resource  # Windows has none

    from pycocotools.coco import COCO as load_with_pycocotools

    from posekit.datasets.load import load_dataset

    start = time.process_time()
    with redirect_stdout(StringIO()):
        loaded = load_dataset(file, needs_photos=False) if tool == "posekit" else load_with_pycocotools(file)
    seconds = time.process_time() - start
    del loaded  # only now, so that neither is charged for freeing its result
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return LoadingCost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def _write_labels(file: Path, people: int, outlines: bool) -> None:
    """Write random labels in COCO's format, piece by piece so that this process stays small."""
    rng = np.random.default_rng(0)
    photos = max(1, round(people / _PEOPLE_A_PHOTO))
    bodies = []
    for _ in range(1000):
        points = np.column_stack([rng.integers(0, 480, (len(COCO), 2)), np.full(len(COCO), 2)])
        points *= rng.random((len(COCO), 1)) < 0.67
        body = {
            "keypoints": points.ravel().tolist(),
            "num_keypoints": int(points[:, 2].sum()) // 2,
            "iscrowd": 0,
        }
        body |= {"bbox": rng.uniform(1, 240, 4).round(2).tolist(), "area": 9000.5, "category_id": 1}
        if outlines:
            body["segmentation"] = rng.uniform(0, 480, (1, 2 * _OUTLINE_POINTS)).round(2).tolist()
        bodies.append(json.dumps(body, separators=(",", ":"))[1:])
    category = {"id": 1, "name": "person", "keypoints": COCO.names}
    with file.open("w") as stream:
        stream.write(f'{{"categories":[{json.dumps(category)}],"images":[')
        for photo in range(photos):
            comma = "," if photo else ""
            stream.write(f'{comma}{{"id":{photo},"file_name":"{photo:012}.jpg","width":640,"height":480}}')
        stream.write('],"annotations":[')
        for person, photo in enumerate(rng.integers(0, photos, people).tolist()):
            comma = "," if person else ""
            stream.write(f'{comma}{{"id":{person + 1},"image_id":{photo},{bodies[person % len(bodies)]}')
        stream.write("]}")
