import shutil
import threading

import numpy as np
import pytest

import posekit
from posekit.core.output_folder import OutputFolder
from posekit.inference.parallel import MIN_PARALLEL_PICTURES
from posekit.media.frames import interleaved
from posekit.prediction.saving import Saver
from posekit.prediction.sources import find_sources
from posekit.prediction.streaming import Options


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_photos_side_by_side_give_the_results_of_one_by_one(reference_data, runtime):
    files = sorted((reference_data / "lsp" / "images").glob("*.jpg"))[: MIN_PARALLEL_PICTURES + 1]
    estimator = posekit.load("ppn_fast", runtime=runtime, threads=2)
    together = list(posekit.predict(files, estimator))
    assert estimator.finder.runtime._divided and [each.source.location for each in together] == list(
        map(str, files)
    )
    for each, file in zip(together, files, strict=True):
        np.testing.assert_allclose(each.poses.xy, estimator(file).xy, atol=1e-3)


def test_videos_side_by_side_give_the_results_of_one_by_one(reference_data, tmp_path):
    for name in "abc":
        shutil.copy(reference_data / "video" / "one-by-one-person-detection.mp4", tmp_path / f"{name}.mp4")
    sources, tables = find_sources([tmp_path]), []
    for threads in (1, 2):
        saver = Saver(OutputFolder(tmp_path / str(threads)), ["csv"], False, Options(frames=range(90, 110)))
        assert (
            len(list(saver.run(sources, posekit.load("ppn_fast", runtime="onnxruntime", threads=threads))))
            == 60
        )
        tables.append([path.read_text() for path in sorted(saver.written)])
    assert tables[0] == tables[1] and len(tables[0][0].splitlines()) > 200


def test_a_failure_in_one_run_closes_the_others():
    closed, started = [], threading.Event()

    def endless():
        try:
            while True:
                started.set()
                yield 1
        finally:
            closed.append(True)

    def failing():
        yield 2
        started.wait()
        raise ValueError("broken")

    with pytest.raises(ValueError, match="broken"):
        list(interleaved([endless(), failing()], threads=2))
    assert closed
