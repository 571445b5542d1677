"""A quicker backward pass for depthwise convolutions on x86 CPUs.

oneDNN has fast kernels only for weight gradients up to 3 taps wide, and for input gradients at stride 1.
For the others its reference code takes half of a mobile network's training step, so they are rewritten
in terms of the fast ones. The gradients are the same.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode

FAST_WIDTH = 3
"""The widest kernel for which oneDNN computes the weight gradient quickly."""


def quick_depthwise(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context for the forward pass, in which depthwise convolutions get the quick backward pass."""
    helps = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return _DepthwiseMode() if helps else nullcontext()


class _DepthwiseMode(TorchFunctionMode):
    """Intercepts `conv2d`, and hands the convolutions with a slow backward pass to `_Depthwise`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # nn.Conv2d passes all seven arguments by position.
        is_conv_layer = func is functional.conv2d and not kwargs and len(args) == 7
        if not is_conv_layer or not _is_slow(*args):
            return func(*args, **(kwargs or {}))
        features, weight, bias, stride = args[:4]
        if torch.is_autocast_enabled("cpu"):
            dtype = torch.get_autocast_dtype("cpu")
            features, weight = features.to(dtype), weight.to(dtype)
            bias = None if bias is None else bias.to(dtype)
        return _Depthwise.apply(features, weight, bias, stride[0])


def _is_slow(
    features: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> bool:
    """Say whether this is a depthwise convolution that is slow in oneDNN and that `_Depthwise` supports."""
    kernel = weight.shape[-1]
    is_plain = weight.shape == (groups, 1, kernel, kernel) and kernel % 2 == 1 and dilation == (1, 1)
    is_supported = padding == (kernel // 2,) * 2 and stride in ((1, 1), (2, 2)) and features.ndim == 4
    lacks_fast_kernel = kernel > FAST_WIDTH or stride != (1, 1)
    return is_plain and is_supported and lacks_fast_kernel


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.stride = stride
        return functional.conv2d(features, weight, bias, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = context.saved_tensors
        (gradient,) = gradients
        needed = context.needs_input_grad
        return (
            _input_gradient(gradient, features, weight, context.stride) if needed[0] else None,
            _weight_gradient(gradient, features, weight, context.stride) if needed[1] else None,
            gradient.sum((0, 2, 3)) if needed[2] else None,
            None,
        )


def _input_gradient(gradient: Tensor, features: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Spread the gradient over the input's grid, and convolve it with the mirrored kernel."""
    if stride > 1:
        spread = torch.zeros_like(features)
        spread[..., ::stride, ::stride] = gradient
        gradient = spread
    return functional.conv2d(gradient, weight.flip(2, 3), None, 1, weight.shape[-1] // 2, groups=len(weight))


def _weight_gradient(gradient: Tensor, features: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Take the kernel's columns three at a time, each group from its own shifted view of the input."""
    kernel = weight.shape[-1]
    reach = (gradient.shape[-1] - 1) * stride  # from the first output column to the last, in input pixels
    padded = functional.pad(features, (kernel // 2,) * 4)
    parts = []
    for first in range(0, kernel, FAST_WIDTH):
        width = min(FAST_WIDTH, kernel - first)
        view = padded[..., first : first + reach + width].contiguous(memory_format=torch.channels_last)
        shape = (len(weight), 1, kernel, width)
        parts.append(conv2d_weight(view, shape, gradient, stride, groups=len(weight)))
    return torch.cat(parts, dim=3)
