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
    """Writes a checkpoint beside its destination and then renames it, so that a crash can't damage it.

    Lightning's own writer goes through the temporary folder, and a move across file systems isn't atomic.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer hides the cause when a disk is full
        torch.save(checkpoint, content)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(path)) as draft:
            draft.write_bytes(content.getbuffer())


def upgrade_checkpoint(checkpoint: dict[str, Any], has_ema: bool) -> None:
    """Rename the weights of a format 1 checkpoint in place, and leave later formats as they are.

    Format 1 calls the trained weights "live", and their EMA "network".
    """
    if json.loads(checkpoint[SPEC_KEY])["format_version"] > 1:
        return
    new_prefixes = {"live": "network", "network": "ema" if has_ema else "network"}
    stored = checkpoint["state_dict"]
    upgraded = {}
    # "live" sorts first, so in a module without an EMA the averaged weights replace the trained ones.
    for name in sorted(stored, key=lambda name: name.partition(".")[0]):
        prefix, _, rest = name.partition(".")
        upgraded[f"{new_prefixes[prefix]}.{rest}"] = stored[name]
    checkpoint["state_dict"] = upgraded
