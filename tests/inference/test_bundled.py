import ctypes
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import posekit
from posekit import Skeleton
from posekit.core.similarity import pose_similarity
from posekit.core.skeletons import COCO
from posekit.inference.model_files import BUNDLED, read_spec, resolve_model
from posekit.lightning.specs import model_spec
from posekit.lightning.start import choose_start
from posekit.media.photos import read_photo
from posekit.methods.registry import build_network
from posekit.training.config import compose_config, plain


def test_they_fit_in_80_megabytes():
    assert sum(file.stat().st_size for file in BUNDLED["ppn_fast"].parent.iterdir()) <= 80e6


@pytest.mark.parametrize("model", list(BUNDLED))
def test_training_starts_from_them_by_default(model):
    config = compose_config([f"model={model}"])
    spec = model_spec(
        config.model.method, COCO, config.backbone, "auto", plain(config.model.architecture), {}, "auto"
    )
    assert choose_start("auto", spec).file == BUNDLED[model]
    assert read_spec(BUNDLED[model]).skeleton.names == COCO.names


def test_the_default_is_both_stages_in_int8_and_close_to_float(reference_data):
    photo = reference_data / "mpii/sample/004645041.jpg"
    quick, exact = posekit.load(), posekit.load(runtime="torch", device="cpu")
    assert [stage.runtime.name for stage in quick.stages] == ["openvino"] * 2 and len(exact.stages) == 2
    assert posekit.load("ppn_fast").refiner is None
    assert pose_similarity(quick(photo)[:2], exact(photo)).max(axis=1).min() > 0.9


def test_the_float_files_load_back_into_torch_and_give_the_same_poses(reference_data):
    photo, files = reference_data / "mpii/sample/004645041.jpg", (BUNDLED["ppn_fast"], BUNDLED["mpn_fast"])
    onnx, torch = (posekit.load(*files, runtime=runtime, device="cpu")(photo) for runtime in (None, "torch"))
    assert len(onnx) == len(torch) > 0
    np.testing.assert_allclose(torch.xy, onnx.xy, atol=0.1)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "torch"])
def test_threads_get_their_own_results_and_an_estimator_pickles(reference_data, runtime):
    photos = [
        read_photo(file, (320, 240)) for file in sorted((reference_data / "mpii/sample").glob("*.jpg"))[:4]
    ]
    estimator = posekit.load(runtime=runtime, device="cpu", size=320, threads=1)
    expected = [estimator(photo).xy for photo in photos]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(pickle.loads(pickle.dumps(estimator)), photos * 5))
    assert sum(map(len, expected)) > 2
    assert all(np.array_equal(poses.xy, xy) for poses, xy in zip(found, expected * 5, strict=True))


def test_a_refiner_of_other_subjects_is_refused(lively_network, run_of):
    def saved(kind, names, subject):
        spec = replace(lively_network(kind).spec, skeleton=Skeleton.create(names), subject=subject)
        return run_of(build_network(spec))

    mouse = ["snout", "left_ear", "right_ear", "tail_base"]
    for subject in ("mouse", None):
        with pytest.raises(posekit.PosekitError, match="subjects are not the finder's"):
            posekit.load(saved("ppn_fast", mouse, subject), "default")
    assert posekit.load(saved("ppn_fast", mouse, None), saved("mpn", mouse, None)).refiner
    assert posekit.load("ppn_fast", saved("mpn", ["grip", "club_head"], "swing")).refiner
    assert posekit.load(saved("ppn_fast", ["a", "b"], "Tennis players"), "default").refiner


@pytest.mark.parametrize("shape", [(1, 1), (480, 640), (9, 3000)])
@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_blank_picture_stays_empty_through_both_stages(shape, grey):
    poses = posekit.load(refine="default")(np.full((*shape, 3), grey, np.uint8))
    assert poses.xy.shape == (0, 17, 2)


def test_they_go_by_their_names_unless_a_folder_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [resolve_model(name) for name in ("ppn_fast", "mpn_fast")] == [
        BUNDLED["ppn_fast"],
        BUNDLED["mpn_fast"],
    ]
    (tmp_path / "ppn_fast").mkdir()
    with pytest.raises(posekit.PosekitError, match="holds no last"):
        resolve_model("ppn_fast")


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: posekit.load(refine=True), "names no model"),
        (lambda: posekit.load()("."), "is a folder"),
        (lambda: next(posekit.predict("a.jpg", "default")), "posekit.load"),
        (lambda: next(posekit.predict(np.zeros((9, 9, 3), np.uint8))), "estimator itself"),
    ],
)
def test_ordinary_slips_get_a_clear_error(slip, message):
    with pytest.raises(posekit.PosekitError, match=message):
        slip()


@pytest.mark.skipif(sys.platform != "linux", reason="asks the C library for the signal stack")
def test_freeing_estimators_leaves_the_signal_stack_alone():
    def signal_stack():
        stack = (ctypes.c_size_t * 3)()
        ctypes.CDLL(None).sigaltstack(None, stack)
        return stack[0]

    first = posekit.load("ppn_fast")
    before, second = signal_stack(), posekit.load("ppn_fast")
    assert signal_stack() == before
    del first, second
    assert signal_stack() == before
