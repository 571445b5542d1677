"""Explaining an `ablation=` that belongs to another method than the config's model."""

from collections.abc import Sequence

import yaml

from posekit.core.errors import PosekitError
from posekit.core.options import option_names
from posekit.core.shipped import shipped_folder
from posekit.methods.method import Method
from posekit.methods.registry import BUILT_IN
from posekit.training.config import key_of


def require_fitting_ablations(overrides: Sequence[str], model_name: str, method: Method) -> None:
    """Refuse an ablation of conf/ that sets architecture options which only another method has."""
    for ablation in _chosen_ablations(overrides):
        options = _architecture_options(ablation)
        if options.issubset(option_names(method.Architecture)):
            continue
        for name, other in BUILT_IN.items():
            if options.issubset(option_names(other.Architecture)):
                raise PosekitError(
                    f"ablation={ablation} is for the {name.upper()}, but the model is {model_name}. "
                    f"Add model={name}."
                )


def _chosen_ablations(overrides: Sequence[str]) -> list[str]:
    """Return the names in the last `ablation=`, which may be a list such as [sam_a,mpb16]."""
    values = [override.partition("=")[2] for override in overrides if key_of(override) == "ablation"]
    if not values:
        return []
    return [name.strip("[]'\" ") for name in values[-1].split(",")]


def _architecture_options(ablation: str) -> set[str]:
    """Name the architecture options that an ablation of conf/ sets. A user's own ablation gives none."""
    file = shipped_folder("conf") / "ablation" / f"{ablation}.yaml"
    if not file.is_file():
        return set()
    config = yaml.safe_load(file.read_bytes()) or {}
    return set(config.get("model", {}).get("architecture", {}))
