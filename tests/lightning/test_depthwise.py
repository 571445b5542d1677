import pytest
import torch
from torch import nn

from posekit.lightning.depthwise import _DepthwiseMode


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1), (9, 1)])
@pytest.mark.parametrize("size", [(8, 6), (7, 9), (1, 2)])
def test_the_gradients_are_torchs_own(kernel, stride, size):
    torch.manual_seed(0)
    layer = nn.Conv2d(16, 16, kernel, stride, kernel // 2, groups=16).to(memory_format=torch.channels_last)
    features = torch.randn(3, 16, *size, requires_grad=True)
    with _DepthwiseMode():
        quick = layer(features)
    assert "Depthwise" in quick.grad_fn.name()
    gradient = torch.randn_like(quick)
    actual, expected = (
        torch.autograd.grad(output, [features, *layer.parameters()], gradient)
        for output in (quick, layer(features))
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
