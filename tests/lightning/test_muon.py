import pytest
import torch

from posekit.lightning.muon import Muon


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (48, 12, 1, 1), (12, 20)])
def test_it_steps_as_torchs_muon_does_on_the_flattened_matrix(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours = start.clone(
        memory_format=torch.channels_last if len(shape) == 4 else torch.preserve_format
    ).requires_grad_()
    theirs = start.flatten(1).clone().requires_grad_()
    optimizers = [
        Muon([{"params": [ours], "orthogonal": True, "weight_decay": 0.1}], lr=0.1, momentum=0.9),
        torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        gradient = torch.randn(shape)
        for weight, optimizer in zip((ours, theirs), optimizers, strict=True):
            optimizer.zero_grad()
            (weight * gradient.view(weight.shape)).sum().backward()
            optimizer.step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * (
        theirs - start.flatten(1)
    ).norm()  # torch's is bfloat16


def test_the_other_weights_take_adamws_step():
    torch.manual_seed(0)
    ours, theirs = (torch.ones(5, requires_grad=True) for _ in range(2))
    optimizers = [
        Muon([{"params": [ours]}], 0.1, 0.9),
        torch.optim.AdamW([theirs], 0.1, (0.9, 0.99), weight_decay=0),
    ]
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(5)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)
