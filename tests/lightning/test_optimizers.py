import pytest

from posekit.lightning.optimizers import backbone_layers, build_optimizer
from posekit.lightning.options import OptimizerOptions


def test_each_layers_rate(lively_network):
    network = lively_network()
    options = OptimizerOptions(
        "adamw", 0.01, 0.05, 0.9, backbone_lr=0.5, early_lr=0.125, frozen=0, clip=None, ema=True
    )
    groups = build_optimizer(network, options).param_groups
    rate_of = {weight: group["lr"] for group in groups for weight in group["params"]}
    rates = [rate_of[layer.weight] for layer in backbone_layers(network)]
    assert sorted(set(rates)) == pytest.approx([0.000625, 0.00125, 0.0025, 0.005]) and rates == sorted(rates)
    assert all(abs(rates.count(rate) - len(rates) / 4) < 1 for rate in set(rates))
    assert rate_of[network.head.weight] == 0.01 and len(rate_of) == len(list(network.parameters()))
    assert all(
        group["weight_decay"] == 0.05 * (weight.ndim > 1) for group in groups for weight in group["params"]
    )
