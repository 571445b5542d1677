import numpy as np
import pytest

import posekit
from posekit.core.skeletons import COCO
from posekit.inference.model_files import BUNDLED, read_spec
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
