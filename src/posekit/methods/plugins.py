"""Imports plug-ins: a user's own classes, named in a config or a model file as `package.module.Name`.

Importing runs code, so a name from a model file is imported only if the user trusts its package.
"""

import hashlib
import sys
from collections.abc import Iterable
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError

_allowed: set[str] = set()
_imported_sources: dict[str, str] = {}


def names_class(name: str | None) -> bool:
    """Say whether `name` is a plug-in class. Unlike in resnet18.a1_in1k, a capital follows its last dot."""
    module, _, attribute = (name or "").rpartition(".")
    return attribute[:1].isupper() and all(part.isidentifier() for part in module.split("."))


def allow(packages: Iterable[str]) -> None:
    """Trust the top-level packages of these names for the rest of the process."""
    _allowed.update(package.partition(".")[0] for package in packages)


def allowed_among(names: Iterable[str]) -> list[str]:
    """Return the names whose packages are trusted."""
    return [name for name in names if name.partition(".")[0] in _allowed]


def import_plugin(name: str) -> Any:
    """Import what a dotted name refers to, or raise a PosekitError if its package is not trusted."""
    package = name.partition(".")[0]
    if package not in _allowed:
        raise PosekitError(
            f"This model needs {name}, and importing it would run that package's code. If you trust it, "
            f"pass `--trust {package}` (in Python, `trust=[{package!r}]`)."
        )
    module, _, attribute = name.rpartition(".")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise PosekitError(
            f"Could not import {name}: {error}. Install it, or add it to PYTHONPATH."
        ) from error


def import_subclass(name: str, base: type, role: str) -> Any:
    """Import a plug-in that must be a subclass of `base`. `role`, such as "backbone", is for the message.

    The name may come from a model file, so it must not be able to reach an arbitrary callable.
    """
    plugin = import_plugin(name)
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        public_module = base.__module__.replace("nn.modules.module", "nn")  # as users write torch.nn.Module
        raise PosekitError(f"The {role} {name} must be a subclass of {public_module}.{base.__name__}.")
    return plugin


def dotted_name(value: Any) -> Any:
    """Return a class's importable name. Any other value is returned unchanged."""
    return f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else value


def source_fingerprint(name: str) -> str:
    """Hash the source of a plug-in's whole package, since a change to a helper changes the model too.

    If the source has changed since the last call, the package is unloaded, so that it is imported afresh.
    """
    import_plugin(name)
    package = name.partition(".")[0]
    if package == "__main__":
        raise PosekitError(f"No other program could load {name}. Move it into a module of its own.")
    sources = (file.read_bytes() for file in _source_files(package))
    fingerprint = hashlib.sha256(b"\0".join(sources)).hexdigest()[:16]
    if _imported_sources.setdefault(package, fingerprint) != fingerprint:
        # It was edited during a sweep or in a notebook, and the new run must not train the old code.
        _unload(package)
        _imported_sources[package] = fingerprint
    return fingerprint


def _source_files(package: str) -> list[Path]:
    """List the Python files of a package, or the one file of a plain module."""
    module = import_module(package)
    files: list[Path] = []
    for folder in getattr(module, "__path__", []):
        files += sorted(Path(folder).rglob("*.py"))
    # Hidden files are the copies that editors keep, such as those in .ipynb_checkpoints.
    files = [file for file in files if not (file.name.startswith(".") or file.parent.name.startswith("."))]
    if not files:
        return [Path(str(module.__file__))]
    return files


def _unload(package: str) -> None:
    for module in list(sys.modules):
        if module.partition(".")[0] == package:
            del sys.modules[module]
    invalidate_caches()
