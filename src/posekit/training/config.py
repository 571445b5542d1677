"""Composing a config from conf/, a user's own config folder and a command's overrides.

`hydra.main` would read the command line itself and exit on an error, so this drives Hydra's own class.
That class is internal, which is why pyproject.toml bounds Hydra's version.
"""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra._internal.hydra import Hydra
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from posekit.core.errors import PosekitError
from posekit.core.options import option_values
from posekit.core.shipped import shipped_folder
from posekit.methods.registry import BUILT_IN
from posekit.sampling.augmentation import Augmentation

RENAMED = {"optimizer.average": "optimizer.ema", "trainer.num_nodes": "trainer.nodes"}
"""Aliases that an override may use, and the key that each stands for."""
_OPEN_SECTIONS = ("model.", "augment.", "trainer.", "callbacks.", "data.source")
"""The sections that accept `+key=`, since conf/ can't list the options of Lightning or of a user's classes.
"""
_EXTRAS = {"hydra/launcher/submitit": "slurm", "hydra/sweeper/optuna": "optuna"}
"""Hydra's plug-ins, and the pip extra of posekit that installs each."""


def compose_config(overrides: Sequence[str], config_dir: Path | None = None) -> DictConfig:
    """Compose the config of one job."""
    with composing(overrides, config_dir):
        for override in OverridesParser.create().parse_overrides(list(overrides)):
            if override.is_sweep_override():
                raise PosekitError(
                    f"{override.input_line} gives several values. Add -m to run one job for each, "
                    "or write a list as [a,b]."
                )
        return compose("config", for_hydra(overrides))


def asks_for_sweep(overrides: Sequence[str], config_dir: Path | None = None) -> bool:
    """Say whether an override or an experiment file sets `hydra.mode` to MULTIRUN."""
    with composing(overrides, config_dir) as hydra:
        return hydra.get_mode("config", for_hydra(overrides)) == RunMode.MULTIRUN


@contextmanager
def composing(overrides: Sequence[str], config_dir: Path | None = None) -> Iterator[Hydra]:
    """Set Hydra up on conf/ for the block, and turn its errors about these overrides into PosekitErrors."""
    if config_dir is not None and not config_dir.is_dir():
        raise PosekitError(f"--config-dir names {config_dir}, which is no folder.")
    _store_options()
    with _own_hydra(config_dir) as hydra:
        try:
            for override in for_hydra(overrides):
                key = key_of(override)
                if override.startswith("+") and not key.startswith((*_OPEN_SECTIONS, "hydra")):
                    _require_setting(key, hydra)  # Hydra would add a mistyped key, which nothing reads
            yield hydra
        except OverrideParseException as error:
            raise PosekitError(
                f"Can't read the override {error.override!r}. Write key=value, and give paths with "
                "--data, --out or --init."
            ) from error
        except (HydraException, OmegaConfBaseException) as error:
            raise _explained(error, overrides, hydra) from error
        except ValueError as error:
            if "Config group override" not in str(error):  # such as logger=null
                raise
            raise PosekitError(f"Bad override: {error}.") from error


def _explained(error: Exception, overrides: Sequence[str], hydra: Hydra) -> PosekitError:
    """Reword an error of Hydra's, where it has a likely cause."""
    cause = str(error).partition("Config search path")[0].strip()
    for plugin, extra in _EXTRAS.items():
        if f"'{plugin}" in cause:
            return PosekitError(f"That needs an extra. In posekit's folder, run: pip install '.[{extra}]'")
    for key in map(key_of, for_hydra(overrides)):
        if cause.startswith(f"Could not override '{key}'.\nTo append"):
            _require_setting(key, hydra)
    return PosekitError(f"Bad override: {cause}")


def for_hydra(overrides: Sequence[str]) -> list[str]:
    """Prepare a user's overrides for Hydra.

    Aliases are replaced, and in the open sections `+key=` becomes `++key=`, which sets an option whether
    or not the config lists it.
    """
    adapted = []
    for override in overrides:
        typed_key = key_of(override)
        key = RENAMED.get(typed_key, typed_key)
        override = override.replace(typed_key, key, 1)
        if override.startswith("+") and key.startswith(_OPEN_SECTIONS):
            override = f"++{override.lstrip('+')}"
        adapted.append(override)
    return adapted


def key_of(override: str) -> str:
    """Return the key of an override, such as "trainer.profiler" for "+trainer.profiler=simple"."""
    return override.lstrip("+~").partition("=")[0]


def plain(node: DictConfig) -> dict[str, Any]:
    """Convert a config to ordinary dicts and lists, with its interpolations resolved."""
    return cast(dict[str, Any], OmegaConf.to_container(node, resolve=True))


def flattened(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested mappings into one dict with dotted keys, such as "optimizer.lr"."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{key}.")
        else:
            flat[key] = value
    return flat


@contextmanager
def _own_hydra(config_dir: Path | None) -> Iterator[Hydra]:
    """Replace the global Hydra for the block. The caller may be a Hydra program, so its own is put back."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().hydra = None
    try:
        with initialize_config_dir(str(shipped_folder("conf")), job_name="posekit", version_base="1.3"):
            hydra = cast(Hydra, GlobalHydra.instance().hydra)
            if config_dir is not None:
                search_path = hydra.config_loader.get_search_path()
                search_path.prepend(
                    "command-line", f"file://{config_dir.absolute()}", SearchPathQuery("schema")
                )
                GlobalHydra.instance().clear()
                hydra = Hydra.create_main_hydra2("posekit", search_path)
            yield hydra
    finally:
        GlobalHydra.instance().hydra = outer


def _store_options() -> None:
    """Register the defaults of the option dataclasses as the config group `options`, which conf/ extends."""
    store = partial(ConfigStore.instance().store, group="options", package="_global_")
    for name, method in BUILT_IN.items():
        kinds = {"architecture": method.Architecture, "loss": method.Loss, "decoding": method.Decoding}
        model = {section: option_values(kind()) for section, kind in kinds.items()}
        store(name, {"model": model})
    store("augment", {"augment": option_values(Augmentation())})


def _require_setting(key: str, hydra: Hydra) -> None:
    """Raise an error that suggests similar keys, unless `key` is a setting, a section or a config group."""
    known = list(flattened(plain(compose("config"))))
    is_setting_or_section = any(name == key or name.startswith(f"{key}.") for name in known)
    if is_setting_or_section or key in hydra.list_all_config_groups():
        return
    close = [name for name in known if name.endswith(f".{key}")]
    if not close:
        close = difflib.get_close_matches(key, known)
    hint = f"Did you mean {' or '.join(close)}?" if close else "`posekit train --cfg job` shows them all."
    if key.startswith(_OPEN_SECTIONS):
        hint += f" An option that the config leaves out, such as a Trainer's argument, is set with +{key}=."
    raise PosekitError(f"This config has no setting {key}. {hint}")
