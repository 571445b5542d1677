import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import posekit
from posekit import PosekitError
from posekit.datasets.figures import scene
from posekit.export import export as exporting
from posekit.export.export import export
from posekit.export.graph import build_graph
from posekit.inference.model_files import read_spec
from posekit.inference.networks import load_network
from posekit.inference.runtimes.choice import open_model
from posekit.methods.precision import has_fast_bfloat16

PHOTO = scene(np.random.default_rng(5))[0][:150]


@pytest.fixture(scope="module")
def run(lively_network, run_of):
    return run_of(lively_network())


@pytest.mark.parametrize(
    ("kind", "backbone"),
    [
        ("ppn", "resnet18"),
        ("ppn_fast", "mobilenetv4_conv_small"),
        ("ppn_fast", "efficientnet_b0"),
        ("ppn_fast", "convnext_pico"),
        ("ppn_fast", "test_vit"),
        ("mpn", "vit_small_patch14_dinov2"),
        ("mpn", None),
    ],
)
def test_the_file_gives_the_checkpoints_poses_and_weights(lively_network, run_of, kind, backbone):
    network = lively_network(kind, backbone)
    done = export(run_of(network), threads=1)
    assert done.parity.people > 0
    assert done.parity.joint_errors.max() < 0.1
    assert read_spec(done.path) == network.spec
    for name, value in load_network(done.path).state_dict().items():
        if "training_heads" not in name and "num_batches_tracked" not in name:
            assert torch.equal(value, network.state_dict()[name]), name

    onnx.checker.check_model(done.path, full_check=True)
    axes = [
        axis.dim_param or axis.dim_value
        for axis in onnx.load(done.path).graph.input[0].type.tensor_type.shape.dim
    ]
    sides = network.spec.size[::-1] if kind == "mpn" or "vit" in backbone else ("height", "width")
    assert axes == ["batch", *sides, 3]
    content = done.path.read_bytes()
    for private in ("training_heads", "site-packages", sys.prefix, str(Path(posekit.__file__).parent)):
        assert private.encode() not in content
    assert sorted(path.name for path in done.path.parent.glob("[!.]*")) == ["last.ckpt", "model.onnx"]
    shutil.rmtree(done.path.parent)


def test_half_takes_two_bytes_a_weight_and_loads_back_into_torch(lively_network, run_of):
    network = lively_network("ppn_fast", "resnet18")
    network.backbone.trunk.bn1.running_var[0] = 1e6  # beyond float16
    path = export(run_of(network), half=True, threads=1).path
    assert path.stat().st_size < 2.01 * sum(weight.numel() for weight in network.parameters())
    assert load_network(path).backbone.trunk.bn1.running_var[0] == 1e6
    from_onnx, from_torch = (
        posekit.load(path)(PHOTO),
        posekit.load(path, runtime="torch", device="cpu")(PHOTO),
    )
    assert len(from_onnx) > 0
    np.testing.assert_allclose(from_torch.xy, from_onnx.xy, atol=0.1)


def test_a_wrong_graph_is_caught_even_when_nobody_is_found(lively_network, run_of, monkeypatch):
    network = lively_network()
    network.spec = replace(network.spec, threshold=1.0)
    run = run_of(network)
    done = export(run)
    assert done.parity.people == 0
    earlier = done.path.read_bytes()
    network.head.bias.data[-1] += 0.1
    monkeypatch.setattr(exporting, "build_graph", lambda *_: build_graph(network))
    with pytest.raises(PosekitError, match="does not match"):
        export(run)
    assert done.path.read_bytes() == earlier
    assert {file.name for file in run.iterdir()} == {"last.ckpt", "model.onnx", ".posekit-outputs"}


def test_wrong_poses_are_caught_even_when_the_maps_agree(run, tmp_path, monkeypatch):
    network = load_network(run / "last.ckpt")
    network.spec = replace(network.spec, decoding={"single_person": True})
    monkeypatch.setattr(exporting, "build_graph", lambda *_: build_graph(network))
    with pytest.raises(PosekitError, match="found by one side alone"):
        export(run, tmp_path)


def test_a_frozen_batch_size_is_caught(run, tmp_path, monkeypatch):
    def frozen(network, half):
        model = build_graph(network)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
        return model

    monkeypatch.setattr(exporting, "build_graph", frozen)
    with pytest.raises(PosekitError, match="fails on 3 pictures"):
        export(run, tmp_path)


def test_a_diverged_model_is_refused(lively_network, run_of):
    network = lively_network()
    network.head.weight.data[:] = np.nan
    with pytest.raises(PosekitError, match="diverged"):
        export(run_of(network))


def test_no_input_is_overwritten(run, tmp_path):
    path = export(run, tmp_path / "new folder" / "modèle.onnx").path
    (tmp_path / "link.onnx").symlink_to(path)
    for out in (None, path, tmp_path / "link.onnx"):
        with pytest.raises(PosekitError, match="overwrite the model"):
            export(path, out)
    with pytest.raises(PosekitError, match=r"must end in \.onnx"):
        export(run, run / "last.ckpt")


@pytest.mark.parametrize(
    ("backbone", "half", "rounds"),
    [("test_vit", True, True), ("test_vit", False, False), ("test_resnet", True, False)],
)
def test_only_a_half_transformer_runs_in_bfloat16(lively_network, run_of, backbone, half, rounds):
    path = export(run_of(lively_network("mpn", backbone)), half=half, threads=1).path
    crops = scene(np.random.default_rng(0))[0][None, :96, :64].copy()
    (_, exact), (_, quick) = (open_model(path, name, threads=1) for name in ("onnxruntime", "openvino"))
    for runtime in (quick, quick.divided(2), pickle.loads(pickle.dumps(quick))):
        error = np.abs(runtime(crops)[0] - exact(crops)[0])
        assert error.mean() < 0.01
        assert (error.max() > 1e-4) == (rounds and has_fast_bfloat16(torch.device("cpu")))
