"""Composing a config from conf/ and a command's overrides."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from posekit.core.errors import PosekitError

_OPEN_SECTIONS = ("model.", "augment.", "hydra", "experiment")
"""Where `+key=` makes sense: conf/ doesn't list every option of a method."""


def shipped_folder(name: str) -> Path:
    """A wheel holds conf/ and experiments/ inside the package; a checkout has them at its root."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name


def compose_config(overrides: Sequence[str]) -> DictConfig:
    with composing(overrides):
        for override in OverridesParser.create().parse_overrides(list(overrides)):
            if override.is_sweep_override():
                raise PosekitError(
                    f"{override.input_line} gives several values. Add -m to run one job for each, "
                    "or write a list as [a,b]."
                )
        try:
            return compose("config", list(overrides))
        except ValueError as error:  # such as logger=null
            raise PosekitError(f"Bad override: {error}.") from error


@contextmanager
def composing(overrides: Sequence[str]) -> Iterator[None]:
    """Hydra, set up on conf/, with its complaints about these overrides put plainly."""
    with initialize_config_dir(str(shipped_folder("conf")), job_name="posekit", version_base="1.3"):
        try:
            for override in overrides:
                if override.startswith("+") and not key_of(override).startswith(_OPEN_SECTIONS):
                    _require_setting(key_of(override))  # it would be added, and never read
            yield
        except OverrideParseException as error:
            raise PosekitError(
                f"Can't read the override {error.override!r}. Write key=value, and give paths with "
                "--data, --out or --init."
            ) from error
        except (HydraException, OmegaConfBaseException) as error:
            cause = str(error).partition("Config search path")[0].strip()
            if "hydra/launcher/submitit" in cause:
                raise PosekitError("Slurm needs: pip install hydra-submitit-launcher") from error
            for key in map(key_of, overrides):
                if cause.startswith(f"Could not override '{key}'.\nTo append"):
                    _require_setting(key)
            raise PosekitError(f"Bad override: {cause}") from error


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _require_setting(key: str) -> None:
    known = list(flattened(plain(compose("config"))))
    if any(f"{name}.".startswith(f"{key}.") for name in known):
        return
    close = [name for name in known if name.endswith(f".{key}")] or difflib.get_close_matches(key, known)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"{shipped_folder('conf')} has them all."
    if key.startswith(_OPEN_SECTIONS):
        hint += f" An option that conf/ leaves out is set with +{key}=."
    raise PosekitError(f"This config has no setting {key}. {hint}")


def plain(node: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(node, resolve=True))


def flattened(nested: Mapping[str, Any], prefix: str = "", joint: str = ".") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        key = f"{prefix}{name}"
        flat |= flattened(value, key + joint, joint) if isinstance(value, Mapping) else {key: value}
    return flat
