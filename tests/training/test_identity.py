"""What makes another run, what doesn't, and who may use a folder."""

import json
import shutil

import pytest
import torch
from filelock import FileLock

import posekit
from posekit.core.errors import PosekitError
from posekit.export.export import export
from posekit.inference import model_files
from posekit.lightning import start
from posekit.lightning.loaders import TrainingBatches
from posekit.training.config import compose_config
from posekit.training.earlier_runs import plan_run
from posekit.training.plan import training_samples
from posekit.training.records import read_run, read_runs
from posekit.training.request import Request
from posekit.training.schema import checked


@pytest.fixture(scope="module")
def recipe(tiny_ppn):
    return [*tiny_ppn, "steps=2"]


@pytest.fixture(scope="module")
def finished(figures, recipe, tmp_path_factory):
    return posekit.train(figures, recipe, tmp_path_factory.mktemp("finished"))


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "run")


@pytest.fixture
def plan(figures, recipe):
    return lambda *overrides: plan_run(
        checked(compose_config([*recipe, *overrides])), Request((str(figures),))
    )


def move_a_joint(data, split):
    file = data / "annotations" / f"person_keypoints_{split}.json"
    labels = json.loads(file.read_text())
    labels["annotations"][0]["keypoints"][15] += 1
    file.write_text(json.dumps(labels))


def test_only_what_affects_the_weights_counts(plan):
    same = ["logger=wandb", "trainer.workers=3", "trainer.devices=2", "ablation=no_scale", "data.split=train"]
    same += ["model.decoding.nms_iou=0.1", "threshold=0.5", "data.metric=pck"]
    assert plan(*same).settings == plan().settings
    others = ["steps=3", "optimizer.lr=0.1", "augment.mirror=0", "model.loss.limb=3", "data.limit=5"]
    assert len({plan(*change).variant for change in [[], *zip(others)]}) == len(others) + 1
    assert plan("seed=1").variant == plan().variant and plan("seed=1").folder != plan().folder


def test_init_auto_outlasts_new_bundled_weights(plan, tmp_path, monkeypatch):
    bundled, spec = tmp_path / "bundled.onnx", plan().spec
    monkeypatch.setitem(model_files.BUNDLED, "ppn_fast", bundled)
    monkeypatch.setattr(start, "read_spec", lambda _: spec)
    bundled.write_text("this release's")
    before = plan("init=auto").settings
    bundled.write_text("the next release's")
    assert (
        before
        == plan("init=auto").settings
        == plan("init=default").settings
        != plan("init=imagenet").settings
    )


def test_seeds_ranks_and_epochs_give_other_pictures(plan):
    def pictures(seed, steps, rank=0, ranks=1):
        own = plan(f"seed={seed}")
        samples = training_samples(own.config, own.spec, own.data)
        batches = TrainingBatches(samples, 4, rank, ranks)
        return [image.numpy().tobytes() for step in steps for image in batches[step].image]

    three_epochs = pictures(0, range(9))
    assert three_epochs == pictures(0, range(9))
    assert len({*three_epochs, *pictures(1, range(9))}) == 72
    assert [pictures(0, [0], rank, 2) for rank in (0, 1)] == [three_epochs[0:2], three_epochs[2:4]]


def test_the_seed_decides_the_run(figures, recipe, finished, same_weights, tmp_path):
    again, other = (
        posekit.train(figures, [*recipe, f"seed={seed}"], tmp_path / str(seed)) for seed in (0, 1)
    )
    assert same_weights(again.folder, finished.folder) and not same_weights(other.folder, finished.folder)


def test_corrected_labels_never_give_the_old_result(figures, recipe, finished, folder, tmp_path):
    data = shutil.copytree(figures, tmp_path / figures.name)
    saved = (folder / "last.ckpt").stat().st_mtime_ns
    assert posekit.train(data, recipe, folder).score == finished.score  # moved data is the same data

    move_a_joint(data, "val")
    posekit.train(data, recipe, folder)
    (now,), (before,) = read_run(folder).scores, read_run(finished.folder).scores
    assert now.fingerprint != before.fingerprint and (folder / "last.ckpt").stat().st_mtime_ns == saved

    move_a_joint(data, "train")
    with pytest.raises(PosekitError, match="differs in data"):
        posekit.train(data, recipe, folder)
    (folder / "model.onnx").write_text("the old weights")
    posekit.train(data, recipe, folder, fresh=True)
    assert not (folder / "model.onnx").exists() and (folder / "earlier-1" / "model.onnx").exists()
    assert read_run(folder).variant != read_run(folder / "earlier-1").variant
    assert (folder / "earlier-1" / "last.ckpt").stat().st_mtime_ns == saved


def test_another_split_or_metric_is_scored_without_training(figures, recipe, finished, folder, same_weights):
    score = posekit.train(figures, [*recipe, "data.split=train", "data.metric=pck"], folder).score
    assert score == posekit.evaluate(folder, figures, "train", metric="pck")
    assert [scored.score for scored in read_run(folder).scores] == [finished.score, score]
    assert posekit.train(figures, recipe, folder).score == finished.score
    assert same_weights(folder, finished.folder)


def test_setting_nothing_aside_validates_on_the_val_split_or_says_otherwise(plan, figures, recipe, tmp_path):
    def warns(planned):
        return any("training photos, so it overstates" in note for note in planned.data.notes)

    on_val = plan("data.set_aside=0")
    on_train = plan("data.set_aside=0", "data.split=train")
    assert on_val.scoring.split == "val" and not warns(on_val)
    assert on_train.scoring.split == "train" and warns(on_train)
    assert on_val.settings == on_train.settings == plan().settings

    without_val = shutil.copytree(figures, tmp_path / "one split", ignore=shutil.ignore_patterns("*val*"))
    config = checked(compose_config([*recipe, "data.set_aside=0"]))
    planned = plan_run(config, Request((str(without_val),)))
    assert planned.scoring.split == "train" and warns(planned)


def test_a_second_data_set_never_leaks_the_scored_photos(figures, recipe, tmp_path):
    other = shutil.copytree(figures, tmp_path / "other")
    shutil.copy(min((figures / "val").iterdir()), min((other / "train").iterdir()))
    sources = plan_run(checked(compose_config(recipe)), Request((str(figures), str(other)))).data
    assert [len(split) for split in sources.train] == [12, 11]


def test_a_second_process_is_turned_away(command, figures, recipe, folder):
    with FileLock(folder / ".lock"):
        ended = command("train", "--data", figures, "--out", folder, "--fresh", *recipe)
    assert ended.status == 1 and "Another process is training" in ended.output
    assert read_run(folder).status == "finished"


def test_nothing_of_the_users_is_overwritten(figures, recipe, folder, tmp_path):
    with pytest.raises(PosekitError, match="which it learns from"):
        posekit.train(figures, recipe, folder, init=folder, fresh=True)
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(PosekitError, match=r"holds a config\.yaml"):
        posekit.train(figures, recipe, tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_fresh_leaves_the_export_that_the_run_starts_from(figures, recipe, folder):
    export(folder)
    posekit.train(figures, recipe, folder, init=folder / "model.onnx", fresh=True)
    assert (folder / "model.onnx").exists() and (folder / "earlier-1" / "last.ckpt").exists()


def test_damaged_files_are_named(figures, recipe, folder):
    with (folder / "last.ckpt").open("r+b") as stream:
        stream.seek((folder / "last.ckpt").stat().st_size // 2)
        stream.write(b"x" * 4096)
    with pytest.raises(PosekitError, match=r"last\.ckpt.*damaged"):
        posekit.train(figures, recipe, folder)
    (folder / "result.json").unlink()
    torch.save({}, folder / "last.ckpt")
    with pytest.raises(PosekitError, match=r"last\.ckpt is damaged"):
        posekit.train(figures, recipe, folder)
    (folder / "run.json").write_text("[")
    with pytest.raises(PosekitError, match=r"run\.json is damaged"):
        read_runs(folder.parent)
    assert read_run(posekit.train(figures, recipe, folder, fresh=True).folder).status == "finished"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("lr=0.1", "Did you mean optimizer.lr?"),
        ("+trainer.max_epoch=3", "no setting trainer.max_epoch"),
        ("+trainer.max_epochs=3", "length once"),
        ("trainer.profiler=simple", "is set with +trainer.profiler="),
        ("augment.mirror=5", "augment.mirror=5 should be less than or equal to 1"),
        ("augment.crop=100", "augment.crop=100 should be a multiple of 32"),
        ("augment.zoom=[2,1]", "augment.zoom=[2.0, 1.0] should be [least, most]"),
        ("model.architecture.widths=[]", "model.architecture.widths=[] should have at least 1 item"),
        ("ablation=sam_a", "ablation=sam_a is for the MPN, but the model is ppn. Add model=mpn."),
        ("ablation=[no_scale,mpb16]", "ablation=mpb16 is for the MPN"),
        ("+model.architecture.attention=sam_a", "no setting model.architecture.attention"),
        ("size=[64,96]", "one number"),
        ("+augment.flip=1", "no setting augment.flip"),
        ("seed=0,1", "Add -m"),
        ("seed=first", "seed=first should be a valid integer"),
        ("seed=${nothing}", "Bad override of seed"),
        ("model.loss.limb=much", "model.loss.limb=much should be a valid number"),
        ("model=yolo", "ppn_fast"),
        ("logger=null", "Bad override"),
        ("my photos", "give paths with --data"),
        ("trainer.precision=8", "'bf16-mixed'"),
        ("trainer.accelerator=tpu", "'cuda'"),
        ("trainer.devices=[7]", "trainer.devices=[7] can't be met"),
        ("trainer.devices=3", "can't be shared evenly"),
        ("trainer.nodes=2", "needs torchrun"),
        ("data.metric=pckh", "needs MPII's"),
        ("data.split=test", "has only train and val"),
        ("backbone=resnet81.a1_in1k", "timm has no backbone"),
        ("epochs=1", "length once"),
    ],
)
def test_a_mistake_gets_one_message(figures, recipe, tmp_path, override, message):
    with pytest.raises(PosekitError) as refusal:
        posekit.train(figures, [*recipe, override], tmp_path / "run")
    assert message in str(refusal.value) and not (tmp_path / "run").exists()
