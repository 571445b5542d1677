"""The example of docs/plugins.md, from a folder outside the checkout."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import posekit
from posekit.core.errors import PosekitError
from posekit.methods import plugins
from posekit.methods.backbone import Backbone
from posekit.training.records import read_runs

PAGE = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
BLOCKS = {kind: re.findall(rf"```{kind}\n(.*?)```", PAGE, re.S) for kind in ("python", "sh", "yaml")}
SOURCE = "\n\n".join(BLOCKS["python"])


def commands(block, figures):
    lines = BLOCKS["sh"][block].replace("PHOTOS", shlex.quote(str(figures))).splitlines()
    return [shlex.split(line)[1:] for line in lines]


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_allowed", set())
    yield tmp_path / "my_lab.py"
    sys.modules.pop("my_lab", None)


def test_the_example_trains_scores_and_exports(command, figures, tiny_mpn, source):
    train, evaluate, export, evaluate_onnx = commands(0, figures)
    trained = command(train[0], *tiny_mpn, "init=auto", "steps=3", *train[1:])
    assert trained.status == 0, trained.output
    weights = torch.load("runs/mine/last.ckpt", weights_only=True)["state_dict"]
    assert {"network.attention.weigh.bias", "network.backbone.trunk.stages.4.0.weight"} <= set(weights)
    assert posekit.load("runs/mine", trust="my_lab").refiner.runtime._network.attention.gain == 2
    plugins._allowed.clear()
    sys.modules.pop("my_lab")

    source.write_text(SOURCE + "open('imported', 'w').close()\n")
    refused = command(*evaluate[:-2])
    assert refused.status == 1 and "--trust my_lab" in refused.output and not Path("imported").exists()
    for arguments in (evaluate, export):
        ended = command(*arguments)
        assert ended.status == 0, ended.output
    source.unlink()
    ended = command(*evaluate_onnx)
    assert ended.status == 0 and "21 photos" in ended.output, ended.output


QUICK = ["size=64", "batch_size=4", "logger=csv", "trainer.validations=1", "trainer.workers=0"]


def test_a_loss_of_ones_own_is_trained_on_and_logged(command, figures, tiny_ppn):
    (train,) = commands(1, figures)
    trained = command(*train, *tiny_ppn, "steps=2")
    assert trained.status == 0, trained.output
    assert ",loss/sparsity," in Path("runs/sparse/metrics.csv").read_text()
    assert posekit.load("runs/sparse").finder  # the loss is no part of the model, so it needs no trust
    with pytest.raises(PosekitError, match=r"criterion\.weight \(0\.001 there"):
        posekit.train(figures, [*tiny_ppn, "steps=2"], "runs/sparse")


def test_a_third_method_trains_scores_exports_and_predicts(command, figures):
    Path("my_conf/model").mkdir(parents=True)
    Path("my_conf/model/baseline.yaml").write_text(BLOCKS["yaml"][0])
    train, export, predict = commands(2, figures)
    ended = command(*train, *QUICK, "steps=40", "backbone=test_resnet", "init=random")
    assert ended.status == 0, ended.output
    for arguments in (export, predict):  # not forked, since earlier tests' thread pools don't survive that
        subprocess.run([sys.executable, "-m", "posekit", *map(str, arguments)], check=True, timeout=150)
    assert Path("predictions/poses.json").exists()
    with pytest.raises(PosekitError, match="--trust my_lab"):
        posekit.load("runs/baseline/model.onnx")
    estimator = posekit.load("runs/baseline/model.onnx", trust="my_lab")
    (record,) = read_runs(Path("runs/baseline"))
    score = posekit.evaluate(estimator, figures)
    assert record.settings["architecture"] == {"kernel": 5} and score.details["PCK"] > 0
    assert score.details["PCK"] == pytest.approx(record.scores[0].score.details["PCK"], abs=1)


def test_a_stored_name_is_not_imported_by_load_from_checkpoint(figures, tiny_mpn):
    run = posekit.train(figures, [*tiny_mpn, "steps=1", "model.architecture.attention=my_lab.Gate"])
    plugins._allowed.clear()
    with pytest.raises(PosekitError, match="--trust my_lab"):
        posekit.MpnModule.load_from_checkpoint(run.folder / "last.ckpt")
    module = posekit.MpnModule.load_from_checkpoint(run.folder / "last.ckpt", trust="my_lab")
    assert type(module.network.attention).__name__ == "Gate"


def test_a_data_set_comes_from_a_function(figures, tiny_ppn, source):
    reader = f"import posekit\ndef read(): return posekit.load_dataset({str(figures)!r})\n"
    source.write_text(SOURCE + reader)
    run = posekit.train((), [*tiny_ppn, "steps=1", "data.source={_target_: my_lab.read}"])
    assert run.folder == posekit.train(figures, [*tiny_ppn, "steps=1"]).folder


def test_changed_source_makes_a_new_run_of_the_new_code(figures, tiny_ppn, source):
    overrides = [*tiny_ppn, "steps=1", "backbone=my_lab.Tiny"]
    first = posekit.train(figures, overrides)
    assert posekit.train(figures, overrides).folder == first.folder
    source.write_text(SOURCE.replace("48, 64]", "48, 128]"))
    assert posekit.train(figures, overrides).folder != first.folder
    assert len({run.parameters for run in read_runs(Path("runs"))}) == 2


def test_a_backbone_takes_its_weights_from_a_file():
    plugins.allow(["my_lab"])
    saved = Backbone("my_lab.Tiny", (64, 64), 8).trunk.state_dict()
    torch.save(saved, "tiny.pth")
    backbone = Backbone("my_lab.Tiny", (64, 64), 8, Path("tiny.pth"))
    assert backbone.strides == [8, 16, 32]
    assert all(torch.equal(value, saved[name]) for name, value in backbone.trunk.state_dict().items())


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("maps[1:]", "maps[2:]", "must return a list of maps"),
        ("strides = ", "steps = ", "`channels` and `strides`"),
        ("class Tiny(nn.Module)", "class Tiny", "subclass of torch.nn.Module"),
        ("class Tiny", "class Small", "Could not import my_lab.Tiny"),
    ],
)
def test_a_backbone_that_breaks_the_contract_is_told_how(source, right, wrong, message):
    source.write_text(SOURCE.replace(right, wrong))
    plugins.allow(["my_lab"])
    with pytest.raises(PosekitError, match=message):
        Backbone("my_lab.Tiny", (64, 64), 8)
