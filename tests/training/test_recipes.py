import pytest
import torch

from posekit.core.shipped import shipped_folder
from posekit.datasets.load import load_dataset
from posekit.inference.networks import load_network
from posekit.training.config import compose_config
from posekit.training.request import Request
from posekit.training.run import run_training
from posekit.training.train import train

QUICK = [
    "steps=2",
    "batch_size=2",
    "data.limit=4",
    "data.repeats=null",
    "data.metric=null",
    "logger=csv",
    "trainer.validations=1",
]


@pytest.mark.parametrize(
    "recipe", sorted(file.stem for file in (shipped_folder("conf") / "experiment").iterdir())
)
def test_every_recipe_trains(tmp_path, recipe):
    overrides = [f"experiment={recipe}", *QUICK, "size=64", "augment.crop=null"]
    config = compose_config(overrides)
    overrides.append("backbone=test_resnet" if config.backbone else "model.architecture.blocks=1")
    run = train("figures", overrides, tmp_path, init="random")
    assert load_network(run.folder / "last.ckpt").spec.skeleton == load_dataset("figures").skeleton


def test_a_teacher_changes_what_is_learned_and_stays_out_of_the_checkpoint(tmp_path):
    config = compose_config(["model=mpn_fast", "backbone=test_resnet", "size=64", *QUICK])
    alone = run_training(config, Request(("figures",), tmp_path / "alone", "random")).folder
    taught = run_training(config, Request(("figures",), tmp_path / "taught", "random", str(alone))).folder
    first, second = (torch.load(folder / "last.ckpt")["state_dict"] for folder in (alone, taught))
    assert first.keys() == second.keys()
    assert not torch.equal(first["network.head.predict.weight"], second["network.head.predict.weight"])


def test_frozen_layers_keep_their_weights_and_statistics_unless_they_are_random(tmp_path):
    overrides = ["backbone=test_resnet", "size=64", "optimizer.frozen=0.5", *QUICK]
    first = train("figures", overrides, tmp_path / "first", "random").folder
    second = train("figures", overrides, tmp_path / "second", first).folder
    start, end = (load_network(folder / "last.ckpt").backbone.trunk for folder in (first, second))
    assert start.bn1.running_mean.any() and torch.equal(start.bn1.running_mean, end.bn1.running_mean)
    assert torch.equal(start.conv1[0].weight, end.conv1[0].weight)
    assert not torch.equal(start.layer4[0].conv2.weight, end.layer4[0].conv2.weight)


def test_mixed_precision_trains_on_a_cpu(tmp_path, figures, tiny_ppn):
    mixed = ["steps=2", "optimizer.kind=adamw", "trainer.precision=bf16-mixed"]
    run = train(figures, [*tiny_ppn, *mixed], tmp_path)
    assert all(weight.isfinite().all() for weight in load_network(run.folder / "last.ckpt").parameters())


def test_the_paper_s_ppn_recipe_does_not_diverge(tmp_path):
    overrides = ["experiment=ppn_mpii_single", *QUICK, "steps=10", "schedule.decay=0", "logger.every=1"]
    folder = train(
        "figures", [*overrides, "threshold=0.3", "model.decoding.single_person=true"], tmp_path, "random"
    ).folder
    lines = (folder / "metrics.csv").read_text().splitlines()
    losses = [float(line.rpartition(",")[2]) for line in lines if ",loss/total," in line]
    assert len(losses) == 10 and max(losses) < 500
