"""Modules from a user's own package, named in a config or a model file as `package.module.Name`.

Importing runs code, so a name from a model file is followed only with the user's leave.
"""

import hashlib
import inspect
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError

_allowed: set[str] = set()


def allow(packages: Iterable[str]) -> None:
    _allowed.update(package.partition(".")[0] for package in packages)


def import_plugin(name: str) -> Any:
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


def source_fingerprint(name: str) -> str:
    """Covers the plug-in's whole package, since a change to a helper changes the model too."""
    import_plugin(name)
    package = import_module(name.partition(".")[0])
    folders = getattr(package, "__path__", [])
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    sources = (file.read_bytes() for file in files or [Path(inspect.getfile(package))])
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]
