"""Making the objects that a config names with `_target_`.

This runs code, so it is only ever given a config that the user composed, and never a stored one.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from posekit.core.errors import PosekitError


def instantiated(node: Any, key: str, kind: Any = object) -> Any:
    """Make the object that a config node names with `_target_`, and check that it is a `kind`.

    `key` is the node's place in the config, for error messages.
    """
    try:
        made = instantiate(node, _convert_="all")
    except InstantiationException as error:
        raise PosekitError(f"Could not make {key}: {error.__cause__ or error}") from error
    if not isinstance(made, kind):
        raise PosekitError(
            f"{key} must give a {kind.__name__} through its _target_, and gives {type(made).__name__}."
        )
    return made


def targets_in(value: Any) -> Iterator[str]:
    """Yield every `_target_` in nested mappings and lists."""
    if isinstance(value, Mapping):
        if "_target_" in value:
            yield value["_target_"]
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from targets_in(inner)
