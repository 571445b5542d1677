"""The example of docs/plugins.md, from a folder outside the checkout."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import torch

import posekit
from posekit.core.errors import PosekitError
from posekit.methods import plugins
from posekit.methods.backbone import Backbone
from posekit.training.records import read_runs

BLOCKS = dict(
    re.findall(r"```(\w+)\n(.*?)```", (Path(__file__).parents[2] / "docs/plugins.md").read_text(), re.S)
)


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text(BLOCKS["python"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_allowed", set())
    yield tmp_path / "my_lab.py"
    sys.modules.pop("my_lab", None)


def test_the_example_trains_scores_and_exports(command, figures, tiny_mpn, source):
    lines = BLOCKS["sh"].replace("PHOTOS", shlex.quote(str(figures))).splitlines()
    train, evaluate, export, evaluate_onnx = (shlex.split(line)[1:] for line in lines)
    trained = command(train[0], *tiny_mpn, "init=auto", "steps=3", *train[1:])
    assert trained.status == 0, trained.output
    weights = torch.load("runs/mine/last.ckpt", weights_only=True)["state_dict"]
    assert {"network.attention.weigh.bias", "network.backbone.trunk.stages.4.0.weight"} <= set(weights)

    source.write_text(BLOCKS["python"] + "open('imported', 'w').close()\n")
    refused = command(*evaluate[:-2])
    assert refused.status == 1 and "--trust my_lab" in refused.output and not Path("imported").exists()
    for arguments in (evaluate, export):
        ended = command(*arguments)
        assert ended.status == 0, ended.output
    source.unlink()
    ended = command(*evaluate_onnx)
    assert ended.status == 0 and "21 photos" in ended.output, ended.output


def test_changed_source_makes_a_new_run_of_the_new_code(figures, tiny_ppn, source):
    overrides = [*tiny_ppn, "steps=1", "backbone=my_lab.Tiny"]
    first = posekit.train(figures, overrides)
    assert posekit.train(figures, overrides).folder == first.folder
    source.write_text(BLOCKS["python"].replace("48, 64]", "48, 128]"))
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
    source.write_text(BLOCKS["python"].replace(right, wrong))
    plugins.allow(["my_lab"])
    with pytest.raises(PosekitError, match=message):
        Backbone("my_lab.Tiny", (64, 64), 8)
