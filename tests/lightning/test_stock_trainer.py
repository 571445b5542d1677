"""The modules, as a user of Lightning drives them."""

import csv
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import timm
import torch
from torch.utils.data import DataLoader

import posekit
from posekit.lightning.layers import restore_activations

SCRIPT = re.search(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/lightning.md").read_text(), re.S
)[1]
TINY_MODELS = {
    "mpn": 'MpnModule(data.skeleton, blocks=1, width=16, attention="sam_b", size=64)',
    "ppn": 'PpnModule(data.skeleton, backbone="test_resnet", size=64, init="random", widths=[16, 16])',
}
CHECKS = """
if trainer.is_global_zero:
    print("score", model.spec.method, trainer.callback_metrics.get("val/score"), best.best_model_score)
    assert all(isinstance(poses, posekit.Poses) for batch in batches for poses in batch) and batches
    assert posekit.evaluate(estimator, "coco/").value == pytest.approx(float(best.best_model_score), abs=1e-4)
"""

pytestmark = pytest.mark.filterwarnings("ignore")


def tiny_mpn(skeleton, **options):
    torch.manual_seed(0)
    return posekit.MpnModule(skeleton, **{"blocks": 1, "width": 16, "size": 64, "threshold": 0.0} | options)


@pytest.fixture
def data(figures):
    return posekit.CocoDataModule(figures, batch_size=4, workers=0)


@pytest.mark.parametrize(("method", "ranks"), [("mpn", 1), ("ppn", 1), ("mpn", 2), ("ppn", 2)])
def test_the_documented_script(figures, tmp_path, monkeypatch, method, ranks):
    script = re.sub(r"MpnModule\(.*", TINY_MODELS[method], SCRIPT, count=1).replace(
        "batch_size=32", "batch_size=4"
    )
    devices = f'devices={ranks}, strategy="{"ddp" if ranks > 1 else "auto"}", accelerator="cpu"'
    script = script.replace("max_epochs=10", f"max_epochs=2, log_every_n_steps=1, {devices}")
    script = f"import pytest\n{script}{CHECKS}"
    monkeypatch.chdir(tmp_path)
    Path("coco").symlink_to(figures)
    if ranks == 1:
        exec(script, {})
    else:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            monkeypatch.setenv("MASTER_PORT", str(probe.getsockname()[1]))
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
        Path("script.py").write_text(script)
        done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
    with next(Path("logs").glob("**/metrics.csv")).open() as stream:
        rows = list(csv.DictReader(stream))
    assert sum(bool(row["val/score"]) for row in rows) == 3 and any(row["loss/total"] for row in rows)
    assert list(Path("logs").glob("**/events.out.tfevents.*"))
    stored = torch.load(next(Path("logs").glob("**/*.ckpt")), weights_only=True)
    assert stored["hyper_parameters"]["method"] == method


@pytest.mark.parametrize(
    "length", [{"max_epochs": 2}, {"max_steps": 7}, {"max_epochs": 2, "accumulate_grad_batches": 2}]
)
def test_the_rate_follows_the_trainers_length(data, trainer_with, length):
    rates = []

    class Watch(pl.Callback):
        def on_before_optimizer_step(self, trainer, module, optimizer):
            rates.append(optimizer.param_groups[0]["lr"])

    model = tiny_mpn(data.skeleton, optimizer={"lr": 0.01}, schedule={"warmup": 0.0, "decay": 1.0})
    trainer = trainer_with(callbacks=[Watch()], limit_val_batches=0, **length)
    trainer.fit(model, data)
    people = data.data.train[0].posed.sum()
    steps = length.get("max_steps") or 2 * -(-people // (4 * length.get("accumulate_grad_batches", 1)))
    assert rates == pytest.approx([0.01 * (1 - step / steps) for step in range(steps)])


def test_the_ema_is_the_literal_average(data, trainer_with):
    history = []

    class Watch(pl.Callback):
        def on_train_batch_end(self, trainer, module, *_):
            history.append({name: value.clone() for name, value in module.network.state_dict().items()})

    model = tiny_mpn(data.skeleton)
    trainer_with(callbacks=[Watch()], max_steps=6, limit_val_batches=0).fit(model, data)
    for name in ("head.predict.weight", "stem.1.1.running_mean"):
        expected = history[0][name]
        for step, weights in enumerate(history[1:], start=1):
            decay = 0.04 * step / (1 + 0.04 * step)
            expected = decay * expected + (1 - decay) * weights[name]
        torch.testing.assert_close(model.ema.state_dict()[name], expected)
        assert not torch.equal(expected, history[-1][name])


@pytest.mark.parametrize(("stop", "accumulated"), [(3, 1), (3, 2), ("an epoch", 1)])
def test_a_resumed_fit_ends_with_the_same_weights(figures, trainer_with, tmp_path, stop, accumulated):
    def fit(checkpoint=None, callbacks=()):
        data = posekit.PoseDataModule(figures, batch_size=4, workers=1)
        model = tiny_mpn(data.skeleton)
        options = {
            "enable_checkpointing": bool(callbacks),
            "callbacks": list(callbacks),
            "limit_val_batches": 0,
        }
        trainer_with(max_epochs=2, accumulate_grad_batches=accumulated, **options).fit(
            model, data, ckpt_path=checkpoint
        )
        return model.state_dict()

    when = {"every_n_epochs": 1} if stop == "an epoch" else {"every_n_train_steps": stop}
    unbroken = fit(
        callbacks=[pl.callbacks.ModelCheckpoint(tmp_path / "saves", "{step:03}", save_top_k=-1, **when)]
    )
    resumed = fit(min((tmp_path / "saves").iterdir()))
    assert all(torch.equal(value, resumed[name]) for name, value in unbroken.items())


def test_overfit_batches_repeats_the_same_pictures(data, trainer_with):
    seen = []

    class Watch(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            seen.append(batch.image.numpy().tobytes())

    trainer_with(callbacks=[Watch()], max_epochs=2, overfit_batches=2).fit(tiny_mpn(data.skeleton), data)
    assert seen[:2] == seen[2:] and seen[0] != seen[1]


def test_forward_predict_and_test(data, figures, trainer_with):
    model, trainer = tiny_mpn(data.skeleton).eval(), trainer_with(fast_dev_run=True)
    assert model(torch.zeros(2, 64, 64, 3, dtype=torch.uint8))[0].shape == (2, 17, 16, 16)
    photos = sorted((figures / "val").iterdir())[:2]
    ((first, _),) = trainer.predict(model, DataLoader(photos, batch_size=2, collate_fn=list))
    np.testing.assert_allclose(first.xy, model.estimator()(photos[0]).xy, atol=1e-3)
    with pytest.raises(posekit.PosekitError, match="no labelled test split"):
        trainer.test(model, data)
    with pytest.raises(posekit.PosekitError, match="is not MPII"):
        posekit.MpiiDataModule(figures)


def test_a_benchmarks_test_photos_are_tested_and_never_validated_on(reference_data, trainer_with):
    data = posekit.PoseDataModule(reference_data / "lsp", limit=20)
    model, trainer = tiny_mpn(data.skeleton), trainer_with()
    trainer.validate(model, data, verbose=False)
    assert "set aside from train" in model.score.scored_on
    (logged,) = trainer.test(model, data, verbose=False)
    assert "test split (20 photos" in model.score.scored_on
    assert logged["test/score"] == pytest.approx(model.score.value)


def test_sync_batchnorm_keeps_timms_activations():
    network = timm.create_model("test_efficientnet").eval()
    images = torch.randn(1, 3, 32, 32)
    expected = network(images)
    converted = torch.nn.SyncBatchNorm.convert_sync_batchnorm(network)
    assert not torch.allclose(converted(images), expected)
    for _ in range(2):
        restore_activations(converted)
    torch.testing.assert_close(converted(images), expected)
