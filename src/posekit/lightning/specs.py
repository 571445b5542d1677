"""Turning a user's choices into a checked `ModelSpec`."""

from collections.abc import Mapping, Sequence
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.options import checked_options, option_values
from posekit.core.skeleton import Skeleton
from posekit.core.spec import ModelSpec
from posekit.datasets.dataset import Split
from posekit.methods.backbone import needs_fixed_size
from posekit.methods.registry import method_named

DEFAULT_THRESHOLD = 0.4
"""The score threshold that "auto" starts from. Calibration can only lower it."""


def model_spec(
    method_name: str,
    skeleton: Skeleton,
    backbone: str | None,
    size: int | Sequence[int] | str,
    architecture: Mapping[str, Any],
    decoding: Mapping[str, Any],
    threshold: float | str,
    split: Split | None = None,
) -> ModelSpec:
    """Build and check a `ModelSpec`, with defaults for the options that are left out.

    A size of "auto" is chosen to suit the `split`, if one is given.
    """
    method = method_named(method_name)
    options = checked_options(method.Architecture, architecture, "model.architecture.")
    if threshold != "auto" and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise PosekitError(f'The threshold is "auto" or a score from 0 to 1, not {threshold!r}.')
    spec = ModelSpec(
        method=method_name,
        backbone=backbone,
        architecture=option_values(options),
        decoding=option_values(checked_options(method.Decoding, decoding, "model.decoding.")),
        skeleton=skeleton,
        size=method.input_size(size, options, split),
        threshold=DEFAULT_THRESHOLD if threshold == "auto" else float(threshold),
        fixed_size=backbone is not None and needs_fixed_size(backbone),
    )
    method.check(spec)
    return spec
