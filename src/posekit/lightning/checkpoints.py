"""Writing checkpoints safely, and reading those of earlier formats."""

import io
import json
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from posekit.core.files import replacing
from posekit.inference.onnx_file import SPEC_KEY


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning stages a save in the temporary folder, and a move across file systems isn't atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer hides the cause when a disk is full
        torch.save(checkpoint, content)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(path)) as draft:
            draft.write_bytes(content.getbuffer())


def upgrade_checkpoint(checkpoint: dict[str, Any], has_ema: bool) -> None:
    """Rename the weights in place. Format 1 calls the trained ones "live", and their EMA "network"."""
    if json.loads(checkpoint[SPEC_KEY])["format_version"] > 1:
        return
    renamed = {"live": "network", "network": "ema" if has_ema else "network"}
    parts = ((name.partition("."), value) for name, value in checkpoint["state_dict"].items())
    weights = sorted(parts, key=lambda entry: entry[0][0])  # without an EMA, the average replaces the others
    checkpoint["state_dict"] = {f"{renamed[owner]}.{rest}": value for (owner, _, rest), value in weights}
