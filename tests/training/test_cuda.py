import pytest
import torch

from posekit.inference.networks import load_network
from posekit.training.train import train

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU"),
]
SHORT = "size=64 steps=6 batch_size=8 data.limit=8 logger=csv trainer.validations=1 trainer.workers=1"


@pytest.mark.parametrize("model", ["ppn", "ppn_fast", "mpn_fast"])
def test_a_graphed_run_learns_what_an_eager_one_does(tmp_path, model):
    overrides = [f"model={model}", "backbone=test_resnet", "optimizer.kind=sgd", "trainer.precision=32-true"]

    def weights(name, *extra):
        run = train("figures", [*overrides, *SHORT.split(), *extra], tmp_path / name, init="random")
        return torch.nn.utils.parameters_to_vector(load_network(run.folder / "last.ckpt").parameters())

    start, eager = weights("start", "optimizer.lr=1e-9"), weights("eager", "trainer.cuda_graph=false")
    assert (weights("graphed") - eager).norm() < 0.05 * (eager - start).norm()


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_trains(tmp_path, precision):
    run = train("figures", [*SHORT.split(), f"trainer.precision={precision}"], tmp_path, init="random")
    assert all(weight.isfinite().all() for weight in load_network(run.folder / "last.ckpt").parameters())
