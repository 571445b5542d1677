"""Loading the teacher for knowledge distillation."""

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
    """Load a frozen teacher, and check that its method, joints and input size suit the student."""
    method = method_named(student.method)
    name = os.fspath(model)
    if not method.takes_teacher:
        raise PosekitError(f"A model of the method {student.method} can't learn from a teacher. An MPN can.")
    teacher: Any
    if is_hub_model(model):
        from posekit.inference.hub import VitPoseTeacher

        teacher = VitPoseTeacher(model)
    else:
        teacher = load_network(resolve_model(model, method.role))
    teacher_joints = [plain_name(joint) for joint in teacher.spec.skeleton.names]
    student_joints = [plain_name(joint) for joint in student.skeleton.names]
    method_fits = is_hub_model(model) or teacher.spec.method == student.method
    if not method_fits or teacher_joints != student_joints:
        raise PosekitError(f"The teacher {name} must be a {method.role} with this run's joints.")
    if teacher.spec.size != student.size:
        width, height = teacher.spec.size
        raise PosekitError(f"The teacher {name} takes another size. Add 'size=[{width},{height}]'.")
    return teacher.eval().requires_grad_(False)
