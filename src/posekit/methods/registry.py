"""Looks up a method by the name that a config or a model file gives it."""

from typing import TYPE_CHECKING

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.methods.method import Method, Pretrained
from posekit.methods.mpn.method import Mpn
from posekit.methods.plugins import import_subclass, names_class
from posekit.methods.ppn.method import Ppn

if TYPE_CHECKING:
    from posekit.methods.network import PoseNetwork

BUILT_IN: dict[str, Method] = {"ppn": Ppn(), "mpn": Mpn()}


def method_named(name: str) -> Method:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if not names_class(name):
        raise PosekitError(
            f"Unknown method {name!r}. Choose one of {', '.join(BUILT_IN)}, "
            "or name a class of your own, as in my_package.MyMethod."
        )
    method_class = import_subclass(name, Method, "method")
    return method_class()


def build_network(spec: ModelSpec, pretrained: Pretrained = False) -> PoseNetwork:
    return method_named(spec.method).build_network(spec, pretrained)


def plugin_names(spec: ModelSpec) -> list[str]:
    """Name every plug-in class that the model needs."""
    named = [str(name) for name in (spec.backbone, spec.method) if names_class(name)]
    return [*method_named(spec.method).plugin_names(spec), *named]
