from dataclasses import replace

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import posekit
from posekit import PosekitError
from posekit.cli.main import app
from posekit.datasets.dataset import Split
from posekit.datasets.figures import write_figures
from posekit.datasets.load import load_dataset
from posekit.export import export as exporting
from posekit.export.export import export
from posekit.export.int8 import Int8Trial, divide_photos
from posekit.export.quantise import quantise
from posekit.inference.runtimes.choice import open_model
from posekit.metrics.score import Score


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    return write_figures(tmp_path_factory.mktemp("figures"), train=10, val=3, side=96)


@pytest.mark.parametrize(
    ("kind", "backbone"),
    [
        ("ppn", "test_resnet"),
        ("ppn_fast", "test_efficientnet"),
        ("ppn_fast", "test_convnext"),
        ("mpn", "test_vit"),
    ],
)
def test_one_file_runs_on_both_runtimes(lively_network, run_of, figures, monkeypatch, kind, backbone):
    read, original = [], Split.read
    monkeypatch.setattr(Split, "read", lambda split, at: read.append(split.files[at]) or original(split, at))
    run = run_of(lively_network(kind, backbone))
    done = export(run, int8=True, data=figures, threads=1)
    train = load_dataset(figures).splits["train"]
    assert read and set(read) <= set(train.files)

    images = original(train, 0)[None, :, : 64 if kind == "mpn" else 96].copy()
    expected = open_model(run / "last.ckpt", device="cpu")[1](images)[-1]
    for runtime in ("onnxruntime", "openvino"):
        actual = open_model(done.path, runtime)[1](images)[-1]
        assert 0 < np.abs(actual - expected).mean() < 0.25 * expected.std()
    assert posekit.load(done.path).batch_size == 1

    graph = onnx.load(done.path).graph
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
    kernels = [weight for weight in weights.values() if weight.dtype == np.int8]
    assert 0 < max(np.abs(kernel).max() for kernel in kernels) <= 64  # 2 * 255 * 64 fits in 16 bits
    last = max(at for at, node in enumerate(graph.node) if node.op_type == "Conv")
    assert weights[graph.node[last].input[1]].dtype == np.float32
    assert not any("Quantize" in node.op_type for node in graph.node[last:])


def test_the_command_reports_the_cost_and_the_gain(lively_network, run_of, figures):
    run = run_of(lively_network())
    result = CliRunner().invoke(app, ["export", str(run), "--int8", "--data", str(figures)])
    assert result.exit_code == 0, result.exception
    assert "points), on" in result.stdout and "ms in int8 (openvino)" in result.stdout
    with pytest.raises(PosekitError, match="runs only on the CPU"):
        posekit.load(run / "model.int8.onnx", runtime="torch")


def test_a_collapsed_model_is_refused(lively_network, run_of, figures, monkeypatch):
    def ruined(*arguments):
        model = quantise(*arguments)
        for weight in model.graph.initializer:
            if weight.data_type == onnx.TensorProto.INT8 and len(weight.dims) == 4:
                weight.raw_data = weight.raw_data[::-1]
        return model

    monkeypatch.setattr(exporting, "quantise", ruined)
    run = run_of(lively_network())
    with pytest.raises(PosekitError, match="collapses in int8"):
        export(run, int8=True, data=figures)
    assert [path.name for path in run.iterdir()] == ["last.ckpt"]


@pytest.mark.parametrize(
    ("before", "after", "collapsed"), [(60, 58, False), (60, 40, True), (3, 2, False), (5, 0, True)]
)
def test_collapse_is_relative_to_the_float_score(before, after, collapsed):
    scores = [Score("coco", value, {}, "") for value in (before, after)]
    assert Int8Trial(10, *scores, 0.99, 1.0, 1.0, "", "").collapsed == collapsed


def test_the_trial_has_photos_of_its_own(figures):
    dataset = load_dataset(figures)
    calibration, trial = (set(part.splits["train"].files) for part in divide_photos(dataset))
    assert calibration and trial and not calibration & trial
    with pytest.raises(PosekitError, match="Val and test photos never calibrate"):
        divide_photos(replace(dataset, splits={"val": dataset.splits["val"]}))
    with pytest.raises(PosekitError, match="--data"):
        export("default", int8=True)
