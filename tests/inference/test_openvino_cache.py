import numpy as np

from posekit.inference.model_files import BUNDLED
from posekit.inference.runtimes import openvino_runtime


def test_a_kept_or_damaged_compilation_gives_the_same_maps(tmp_path, monkeypatch):
    monkeypatch.setattr(openvino_runtime, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(openvino_runtime, "KEPT_MODELS", 1)
    content = BUNDLED["ppn_fast"].with_suffix(".int8.onnx").read_bytes()
    images = np.random.default_rng(0).integers(0, 256, (1, 96, 128, 3), np.uint8)

    def maps(threads=1):
        return [output.copy() for output in openvino_runtime.OpenVinoRuntime(content, threads)(images)]

    first = maps()
    [kept] = tmp_path.glob("openvino/*")
    written = kept.stat().st_mtime_ns
    np.testing.assert_equal(maps(), first)
    assert kept.stat().st_mtime_ns == written

    with kept.open("r+b") as stream:
        stream.seek(1_000_000)
        stream.write(bytes(4096))
    np.testing.assert_equal(maps(), first)

    maps(threads=2)
    assert not kept.exists() and len(list(tmp_path.glob("openvino/*"))) == 1
