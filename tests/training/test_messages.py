"""What training tells its user, checked without training anything."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from posekit.cli.main import app
from posekit.core.errors import PosekitError
from posekit.training.length import Length
from posekit.training.naming import describe_override, with_short_floats
from posekit.training.request import Request
from posekit.training.sweep import run_sweep


def test_one_of_anything_is_singular():
    lengths = [Length(steps=1), Length(steps=2000), Length(minutes=1.0), Length(minutes=1.5)]
    assert list(map(str, lengths)) == ["1 step", "2,000 steps", "1 minute", "1.5 minutes"]
    assert describe_override("model.architecture.blocks=1") == "1 block"


def test_a_sweep_of_the_mpns_ablations_asks_for_that_model(tmp_path):
    with pytest.raises(PosekitError, match=r"ablation=sam_a is for the MPN.*Add model=mpn"):
        run_sweep(["ablation=sam_a,sam_b"], Request(("photos",), tmp_path))


def test_only_long_floats_are_rounded():
    typed = ["lr=0.0012345", "steps=12345678", "backbone=resnet18.a1_in1k", "~clip"]
    assert with_short_floats([typed, ["lr=0.0456789012"]]) == [typed, ["lr=0.04568"]]


@pytest.mark.parametrize(
    ("environment", "prints"),
    [
        ({}, True),
        ({"SLURM_PROCID": "0"}, True),
        ({"SLURM_PROCID": "1"}, False),
        ({"TORCHELASTIC_RUN_ID": "a", "RANK": "1"}, False),
        ({"TORCHELASTIC_RUN_ID": "a", "RANK": "0", "SLURM_PROCID": "1"}, True),
    ],
)
def test_only_rank_zero_prints_the_result(environment, prints, monkeypatch):
    run = SimpleNamespace(folder=Path(), score=SimpleNamespace(headline="AP 50", scored_on="val"))
    monkeypatch.setattr("posekit.training.train.run_single", lambda request: run)
    result = CliRunner().invoke(app, ["train"], env=environment)
    assert result.exit_code == 0
    assert result.stdout == ("AP 50 on val\n.\n" if prints else "")
