import numpy as np
import pytest

import posekit
from posekit.core.skeletons import COCO
from posekit.inference.model_files import BUNDLED, read_spec, resolve_model
from posekit.training.config import compose_config, plain


def test_they_fit_in_25_megabytes():
    assert sum(file.stat().st_size for file in BUNDLED.values()) <= 25e6


@pytest.mark.parametrize(("model", "role"), [("ppn_fast", "finder"), ("mpn_fast", "refiner")])
def test_they_are_the_default_configs_so_that_training_starts_from_them(model, role):
    config, spec = compose_config([f"model={model}"]), read_spec(BUNDLED[role])
    assert (spec.backbone, spec.architecture) == (config.backbone, plain(config.model.architecture))
    assert spec.skeleton.names == COCO.names


@pytest.mark.parametrize("refine", [None, "default"])
def test_they_load_back_into_torch_and_give_the_same_poses(reference_data, refine):
    photo = reference_data / "mpii/sample/004645041.jpg"
    onnx, torch = (
        posekit.load(refine=refine, runtime=runtime, device="cpu")(photo) for runtime in (None, "torch")
    )
    assert len(onnx) == len(torch) > 0
    np.testing.assert_allclose(torch.xy, onnx.xy, atol=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (480, 640), (9, 3000)])
@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_blank_picture_stays_empty_through_both_stages(shape, grey):
    poses = posekit.load(refine="default")(np.full((*shape, 3), grey, np.uint8))
    assert poses.xy.shape == (0, 17, 2)


def test_they_go_by_their_names_unless_a_folder_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [resolve_model(name) for name in ("ppn_fast", "mpn_fast")] == [*BUNDLED.values()]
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
