import threading

import numpy as np
import pytest
import torch
from torch import nn

from posekit import PosekitError
from posekit.inference.runtimes import torch_runtime
from posekit.inference.runtimes.folding import fold_batch_norms
from posekit.inference.runtimes.torch_runtime import CALLS_BEFORE_CAPTURE, TorchRuntime, choose_device

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")
CUDA = pytest.param("cuda", marks=[pytest.mark.cuda, needs_cuda])


def pictures(seed, count=2, height=96, width=64):
    return np.random.default_rng(seed).integers(0, 256, (count, height, width, 3), dtype=np.uint8)


@torch.no_grad()
def assert_runs_like(network, runtime, images):
    # The last output, since rounding may choose other local maxima among the scores.
    expected, actual = network(torch.from_numpy(images.copy()))[-1].numpy(), runtime(images)[-1]
    assert actual.dtype == np.float32 and actual.flags.c_contiguous
    tolerance = 3e-2 if runtime.device.type == "cuda" else 1e-4
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(
    ("kind", "backbone"), [("ppn", "test_resnet"), ("ppn_fast", "test_efficientnet"), ("mpn", None)]
)
def test_it_gives_the_networks_outputs_with_every_norm_folded(lively_network, kind, backbone, device):
    network = lively_network(kind, backbone)
    runtime = TorchRuntime(network, device)
    for seed in range(CALLS_BEFORE_CAPTURE + 3):
        assert_runs_like(network, runtime, pictures(seed))
    left = [name for name, layer in runtime._network.named_modules() if isinstance(layer, nn.BatchNorm2d)]
    assert not [name for name in left if not name.startswith("training_heads")]


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_a_network_in_training_is_left_alone(lively_network, device):
    network = lively_network().to(device).train()
    before = {name: value.clone() for name, value in network.state_dict().items()}
    with torch.inference_mode(), torch.autocast(device, torch.bfloat16):
        runtime = TorchRuntime(network, device)
        outputs = [runtime(pictures(0))[-1].copy() for _ in range(CALLS_BEFORE_CAPTURE + 2)]
    torch.testing.assert_close(dict(network.state_dict()), before, rtol=0, atol=0)
    assert all(layer.training for layer in network.modules())
    assert all(weight.requires_grad for weight in network.parameters())
    np.testing.assert_allclose(outputs[-1], TorchRuntime(network, device)(pictures(0))[-1], atol=1e-4)


def test_read_only_and_mirrored_arrays_are_taken(lively_network):
    network, images = lively_network(), pictures(0)[:, :, ::-1]
    images.flags.writeable = False
    assert_runs_like(network, TorchRuntime(network, "cpu"), images)


@pytest.mark.parametrize(
    "forward",
    [
        lambda net, x: net.norm(y := net.conv(x)) + y,
        lambda net, x: net.norm(net.conv(x).relu_()),
        lambda net, x: net.norm(net.conv(x)) + net.conv(-x),
        lambda net, x: net.norm(net.conv(x)) + net.norm(x),
    ],
    ids=["output used twice", "changed in between", "shared convolution", "shared norm"],
)
def test_folding_leaves_what_it_would_change(forward):
    network = type("Network", (nn.Module,), {"forward": forward})()
    network.conv, network.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
    nn.init.constant_(network.norm.running_var, 5.0)
    example = torch.randn(1, 3, 4, 4)
    expected = network.eval()(example)
    fold_batch_norms(network, example)
    torch.testing.assert_close(network(example), expected)


@pytest.mark.parametrize(
    ("device", "message"), [("gpu", "Unknown device 'gpu'"), ("cuda:99", "no device cuda:99")]
)
def test_a_wrong_device_is_explained(device, message):
    with pytest.raises(PosekitError, match=message):
        choose_device(device)


@pytest.mark.cuda
@needs_cuda
def test_only_repeated_shapes_get_a_graph_and_old_graphs_go(lively_network, monkeypatch):
    monkeypatch.setattr(torch_runtime, "MAX_GRAPHS", 2)
    network = lively_network()
    runtime = TorchRuntime(network, "cuda")
    for width in (32, 64, 96):
        assert_runs_like(network, runtime, pictures(0, width=width))
    assert not runtime._graphs
    for seed in range(3 * CALLS_BEFORE_CAPTURE):
        for width in (32, 64, 96):
            assert_runs_like(network, runtime, pictures(seed, width=width))
    assert len(runtime._graphs) == 2


@pytest.mark.cuda
@needs_cuda
def test_a_capture_survives_a_thread_that_pins_memory(lively_network):
    network, done = lively_network(), threading.Event()
    runtime = TorchRuntime(network, "cuda")

    def pin():
        held = []
        while not done.wait(0.001):
            held = [*held[-200:], torch.zeros(100_000).pin_memory()]

    pinner = threading.Thread(target=pin)
    pinner.start()
    try:
        for seed in range(CALLS_BEFORE_CAPTURE + 2):
            assert_runs_like(network, runtime, pictures(seed))
    finally:
        done.set()
        pinner.join()
    assert len(runtime._graphs) == 1


@pytest.mark.cuda
@needs_cuda
@pytest.mark.parametrize(
    "backbone", ["resnet18", "mobilenetv4_conv_small", "convnext_pico", "vit_small_patch14_dinov2"]
)
def test_real_trunks_can_be_captured(lively_network, backbone):
    network = lively_network("mpn", backbone)
    runtime = TorchRuntime(network, "cuda")
    for seed in range(CALLS_BEFORE_CAPTURE + 2):
        assert_runs_like(network, runtime, pictures(seed))
    assert len(runtime._graphs) == 1


@pytest.mark.cuda
@needs_cuda
def test_a_network_that_cannot_be_captured_still_runs(lively_network, monkeypatch):
    def fail(self, shape):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(TorchRuntime, "_capture", fail)
    network = lively_network()
    runtime = TorchRuntime(network, "cuda")
    with pytest.warns(UserWarning, match="without CUDA graphs") as caught:
        for seed in range(3 * CALLS_BEFORE_CAPTURE):
            assert_runs_like(network, runtime, pictures(seed))
    assert sum("CUDA graphs" in str(warning.message) for warning in caught) == 1
