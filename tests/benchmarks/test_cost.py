import torch

from posekit.benchmarks.cost import network_cost
from posekit.core.skeletons import COCO, MPII
from posekit.core.spec import ModelSpec
from posekit.methods.registry import build_network


def test_the_papers_ppn():
    cost = network_cost(ModelSpec("ppn", "resnet18", {}, {}, MPII, (384, 384)))
    assert cost.parameters == 16_569_183
    assert round(cost.multiply_adds / 1e9, 2) == 6.11


def test_an_mpn_costs_the_layers_that_predict():
    spec = ModelSpec("mpn", None, {"blocks": 2, "width": 16, "attention": "none"}, {}, COCO, (64, 96))
    network, products, weights = build_network(spec).eval(), [], set()

    def count(layer, _, output):
        weights.update(layer.parameters(recurse=False))
        if isinstance(layer, torch.nn.Conv2d):
            products.append(output.numel() * layer.weight[0].numel())

    for layer in network.modules():
        layer.register_forward_hook(count)
    network.train()(torch.zeros(1, 96, 64, 3, dtype=torch.uint8))
    assert network_cost(spec) == (sum(weight.numel() for weight in weights), sum(products))
