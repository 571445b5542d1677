"""The defaults of a model in conf/, for modules that are made without Hydra."""

from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from posekit.core.errors import PosekitError
from posekit.core.shipped import shipped_folder


def preset_config(name: str | None) -> dict[str, Any]:
    """Return the config that `model=NAME` composes, apart from the data, the trainer and the logger.

    This reads the files itself, because Hydra can't compose inside a user's own Hydra program.
    """
    base = OmegaConf.load(shipped_folder("conf") / "config.yaml")
    merged = OmegaConf.merge(base, *_model_files(name)) if name else base
    return cast(dict[str, Any], OmegaConf.to_container(merged))


def _model_files(name: str) -> list[DictConfig]:
    """Load a model's file of conf/model, preceded by the files there that it extends."""
    files = {file.stem: file for file in sorted((shipped_folder("conf") / "model").glob("*.yaml"))}
    if name not in files:
        raise PosekitError(f"There is no preset {name!r}. Choose one of {', '.join(files)}.")
    config = cast(DictConfig, OmegaConf.load(files[name]))
    inherited: list[DictConfig] = []
    for parent in config.pop("defaults", []):
        if parent in files:
            inherited += _model_files(parent)
    return [*inherited, config]
