"""Composing a config from conf/ and a command's overrides."""

from collections.abc import Sequence
from pathlib import Path

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from posekit.core.errors import PosekitError


def shipped_folder(name: str) -> Path:
    """A wheel holds conf/ and experiments/ inside the package; a checkout has them at its root."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name


def compose_config(overrides: Sequence[str]) -> DictConfig:
    try:
        with initialize_config_dir(str(shipped_folder("conf")), version_base="1.3"):
            return compose("config", list(overrides))
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).partition("Config search path")[0].strip()
        raise PosekitError(f"Bad override: {cause}") from error
