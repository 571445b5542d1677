import json
import subprocess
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
from posekit.export.graph import build_graph
from posekit.inference.model_files import read_spec
from posekit.inference.networks import load_network
from posekit.inference.onnx_file import OnnxFile

PHOTO = scene(np.random.default_rng(5))[0][:150]


@pytest.fixture(scope="module")
def runs(lively_network, run_of):
    """A run folder of each method, which also holds model.onnx."""
    folders = {}
    for kind in ("ppn_fast", "mpn"):
        network = lively_network(kind)
        folders[kind[:3]] = folder = run_of(network)
        onnx.save(build_graph(network), folder / "model.onnx")
    return folders


def with_description(source, path, **changes):
    stored = torch.load(source / "last.ckpt")
    torch.save(stored | {"posekit": json.dumps(json.loads(stored["posekit"]) | changes)}, path)
    return path


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "torch"])
@pytest.mark.parametrize("method", ["ppn", "mpn"])
def test_every_runtime_gives_the_checkpoints_poses(runs, method, runtime):
    estimator = posekit.load(runs[method] / "model.onnx", runtime=runtime, device="cpu", threads=1)
    reference = posekit.load(runs[method], device="cpu")
    assert (estimator.finder or estimator.refiner).runtime.name == runtime
    for photo in (PHOTO, PHOTO[:, :80]):
        assert len(reference(photo)) > 0
        np.testing.assert_allclose(estimator(photo).xy, reference(photo).xy, atol=0.1)


def test_only_the_papers_mpn_prefers_openvino(runs, lively_network, tmp_path, monkeypatch):
    onnx.save(build_graph(lively_network("mpn", backbone=None)), plain := tmp_path / "plain.onnx")
    assert posekit.load(plain).refiner.runtime.name == "openvino"
    assert posekit.load(runs["mpn"] / "model.onnx").refiner.runtime.name == "onnxruntime"
    expected = posekit.load(plain, runtime="torch", device="cpu")(PHOTO)
    assert len(expected) == 1
    np.testing.assert_allclose(posekit.load(plain)(PHOTO).xy, expected.xy, atol=0.1)
    monkeypatch.setattr("posekit.inference.runtimes.choice.find_spec", lambda name: None)
    assert posekit.load(plain).refiner.runtime.name == "onnxruntime"


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")
def test_an_onnx_file_runs_on_cuda_through_torch(runs):
    estimator = posekit.load(runs["ppn"] / "model.onnx", device="cuda")
    assert estimator.finder.runtime.device.type == "cuda"
    expected = posekit.load(runs["ppn"] / "model.onnx")(PHOTO)
    assert estimator(PHOTO).score.max() == pytest.approx(expected.score.max(), abs=0.05)


@pytest.mark.parametrize("runtime", [None, "openvino"])
def test_predicting_from_onnx_imports_nothing_heavy(runs, runtime):
    script = (
        "import sys, numpy, posekit\n"
        f"posekit.load(*sys.argv[1:], runtime={runtime!r})(numpy.zeros((90, 120, 3), 'uint8'))\n"
        "print(*sys.modules)"
    )
    files = [runs[method] / "model.onnx" for method in ("ppn", "mpn")]
    done = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True, check=True)
    imported = set(done.stdout.split())
    assert (runtime or "onnxruntime") in imported
    assert not imported & {"torch", "timm", "onnx", "scipy", "av", "openvino_telemetry", "openvino.tools.ovc"}


def test_stages_thresholds_and_overrides(runs, tmp_path):
    ppn, mpn = runs["ppn"] / "model.onnx", with_description(runs["mpn"], tmp_path / "m.ckpt", threshold=0.45)
    assert posekit.load(ppn).threshold == 0.002
    assert posekit.load(ppn, mpn).threshold == pytest.approx(0.002 * 0.45)
    assert posekit.load(ppn, mpn, threshold=0).threshold == 0
    assert posekit.load(mpn).finder is None
    assert posekit.load(ppn, size=200).finder.spec.size == (200, 200)
    assert len(posekit.load(ppn)(PHOTO)) > 1
    assert len(posekit.load(ppn, decoding={"single_person": True})(PHOTO)) == 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ppn/model.onnx", {"refine": "ppn"}, "cannot refine"),
        ("mpn/model.onnx", {"refine": "mpn"}, "finds nobody"),
        ("mpn/model.onnx", {"size": 320}, "takes only 64x96"),
        ("ppn/model.onnx", {"size": 0}, "whole number of pixels"),
        ("ppn/model.onnx", {"threshold": 30}, "from 0 to 1"),
        ("ppn/model.onnx", {"threads": 0}, "1 or more"),
        ("ppn/model.onnx", {"runtime": "tensorrt"}, "Unknown runtime"),
        ("ppn/model.onnx", {"runtime": "openvino", "device": "cuda"}, "runs on the CPU"),
        ("ppn/model.onnx", {"decoding": {"nonsense": 1}}, "nonsense"),
        ("ppn/last.ckpt", {"runtime": "onnxruntime"}, "posekit export"),
        ("ppn/absent.onnx", {}, "absent.onnx does not exist"),
        ("ppn/..", {}, "holds no last.ckpt"),
    ],
)
def test_mistakes_are_explained(runs, model, options, message):
    if "refine" in options:
        options = {"refine": runs[options["refine"]] / "model.onnx"}
    with pytest.raises(PosekitError, match=message):
        posekit.load(runs[model[:3]] / model[4:], **options)


@pytest.mark.parametrize("name", ["model.onnx", "last.ckpt"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: b"version https://git-lfs\n"],
    ids=["empty", "cut short", "text"],
)
def test_a_broken_file_is_named(runs, tmp_path, name, damage):
    (tmp_path / name).write_bytes(damage((runs["ppn"] / name).read_bytes()))
    with pytest.raises(PosekitError, match=f"{name}: it is (cut short|damaged|empty)"):
        posekit.load(tmp_path / name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "newer posekit"),
        ({"skeleton": None}, "description is damaged"),
        ({"size": [10**6, 10**6]}, "input size"),
        ({"threshold": "high"}, "description is damaged"),
        ({"architecture": {"_target_": "builtins.print"}}, "no network"),
        ({"backbone": "test_efficientnet"}, "weights lack"),
        ({"backbone": None}, "no network"),
    ],
)
def test_a_wrong_description_is_named(runs, tmp_path, changes, message):
    with pytest.raises(PosekitError, match=f"odd.ckpt.*{message}"):
        posekit.load(with_description(runs["ppn"], tmp_path / "odd.ckpt", **changes))


def test_other_tools_files_are_named(runs, tmp_path):
    torch.save({"state_dict": {}}, tmp_path / "other.pt")
    model = onnx.load(runs["ppn"] / "model.onnx")
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "other.onnx")
    for name in ("other.pt", "other.onnx"):
        with pytest.raises(PosekitError, match=f"{name}: posekit did not write it"):
            read_spec(tmp_path / name)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"posekit": Touch()}, tmp_path / "last.ckpt")
    with pytest.raises(PosekitError, match="could run code"):
        posekit.load(tmp_path)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "torch"])
@pytest.mark.parametrize("place", ["weight", "constant"])
def test_an_onnx_file_reads_no_other_file(runs, tmp_path, monkeypatch, runtime, place):
    monkeypatch.chdir(tmp_path)
    model = onnx.load(runs["ppn"] / "model.onnx")
    constant = next(node for node in model.graph.node if node.op_type == "Constant").attribute[0].t
    onnx.external_data_helper.set_external_data(
        model.graph.initializer[0] if place == "weight" else constant, "data"
    )
    onnx.save(model, "split.onnx")
    assert Path("data").exists()
    with pytest.raises(PosekitError, match="another file"):
        posekit.load("split.onnx", runtime=runtime)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(
    ("field", "message"), [("domain", "outside the ONNX standard"), ("op_type", "damaged")]
)
def test_unknown_operators_are_refused(runs, tmp_path, runtime, field, message):
    model = onnx.load(runs["ppn"] / "model.onnx")
    setattr(model.graph.node[0], field, "unknown")
    onnx.save(model, tmp_path / "odd.onnx")
    with pytest.raises(PosekitError, match=f"odd.onnx.*{message}"):
        posekit.load(tmp_path / "odd.onnx", runtime=runtime)


def test_the_light_reader_agrees_with_onnx_and_refuses_damage_cleanly(runs):
    model = onnx.load(runs["ppn"] / "model.onnx")
    onnx.helper.set_model_props(model, {"épaule": "左" * 200, "empty": ""})
    del model.graph.initializer[:]
    content = model.SerializeToString()
    assert OnnxFile.parse(content).metadata == {entry.key: entry.value for entry in model.metadata_props}
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(100):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        try:
            OnnxFile.parse(damaged.tobytes())
        except ValueError:
            refusals += 1
    assert refusals > 10


def test_a_plugin_needs_trust(lively_network, run_of, tmp_path, monkeypatch):
    (tmp_path / "loading_plugin.py").write_text("import torch\nclass Gate(torch.nn.Identity): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    network = lively_network("mpn", attention="none")
    architecture = network.spec.architecture | {"attention": "loading_plugin.Gate"}
    network.spec = replace(network.spec, architecture=architecture)
    run = run_of(network)
    with pytest.raises(PosekitError, match="--trust loading_plugin"):
        load_network(run / "last.ckpt")
    assert "loading_plugin" not in sys.modules
    assert len(posekit.load(run, threshold=0, trust="loading_plugin")(PHOTO)) == 1


@pytest.mark.parametrize("name", ["last.ckpt", "model.onnx"])
def test_a_file_with_zeroed_weights_is_refused(lively_network, run_of, name):
    run = run_of(lively_network())
    posekit.export_onnx(run)
    content = bytearray((run / name).read_bytes())
    weight = lively_network().backbone.trunk.layer4[0].conv2.weight.detach().numpy().tobytes()
    at = content.index(weight[:64])
    content[at : at + 4096] = bytes(4096)
    (run / name).write_bytes(content)
    with pytest.raises(PosekitError, match="no longer match their checksum"):
        posekit.load(run / name)
