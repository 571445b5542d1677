"""The model that another one is distilled from."""

import os
from typing import Any

from torch import nn

from posekit.core.errors import PosekitError
from posekit.core.joint_names import plain_name
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import Model, is_hub_model, resolve_model
from posekit.inference.networks import load_network
from posekit.methods.registry import method_named


def load_teacher(model: Model, student: ModelSpec) -> nn.Module:
    method, name = method_named(student.method), os.fspath(model)
    if not method.takes_teacher:
        raise PosekitError(f"A model of the method {student.method} can't learn from a teacher. An MPN can.")
    teacher: Any
    if is_hub_model(model):
        from posekit.inference.hub import VitPoseTeacher

        teacher = VitPoseTeacher(model)
    else:
        teacher = load_network(resolve_model(model, method.role))
    theirs, ours = (list(map(plain_name, spec.skeleton.names)) for spec in (teacher.spec, student))
    if not (is_hub_model(model) or teacher.spec.method == student.method) or theirs != ours:
        raise PosekitError(f"The teacher {name} must be a {method.role} with this run's joints.")
    if teacher.spec.size != student.size:
        width, height = teacher.spec.size
        raise PosekitError(f"The teacher {name} takes another size. Add 'size=[{width},{height}]'.")
    return teacher.eval().requires_grad_(False)
