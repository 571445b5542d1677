"""Detects whether a device computes quickly in bfloat16."""

import torch


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether the device multiplies in bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8  # Ampere or newer
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
