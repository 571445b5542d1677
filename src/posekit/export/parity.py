"""The parity check, which tests that an exported graph gives the same maps and poses as its checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.geometry import Size, crop_matrix
from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.core.words import counted
from posekit.inference.loading import estimator_of
from posekit.media.warp import warp
from posekit.methods.network import PoseNetwork
from posekit.methods.runtime import Runtime

BATCH_SHAPES = {1: (0.7, 1.0), 3: (1.0, 0.6), 8: (1.0, 1.0)}
"""The batch sizes to check, each with its pictures' width and height as shares of the model's.

They vary so that the check catches a shape that tracing has turned into a constant.
"""
TIED_SHARE = 0.1
"""The share of joints that may exceed the tolerance, since rounding can move a peak where two cells tie."""


@dataclass(frozen=True)
class Tolerance:
    maps: float
    """The largest difference allowed in an output, as a share of its largest value."""
    pixels: float
    """The largest distance allowed between a joint's two positions."""


FLOAT = Tolerance(maps=1e-3, pixels=0.1)
HALF = Tolerance(maps=3e-2, pixels=1.0)


@dataclass(frozen=True)
class Parity:
    """How far an exported graph's results are from its checkpoint's."""

    map_error: float
    """The largest difference in any output, as a share of that output's largest value."""
    people: int
    """How many people the checkpoint finds, at its own threshold."""
    joint_errors: Array = field(repr=False)
    """(N, K) distances in pixels; infinite for a person or joint that only one of the two finds."""
    tolerance: Tolerance

    @property
    def moved_joints(self) -> int:
        return int((self.joint_errors > self.tolerance.pixels).sum())

    @property
    def holds(self) -> bool:
        """Whether the check passes. One person's worth of joints may always have moved."""
        allowed_moves = max(self.joint_errors.shape[1], TIED_SHARE * self.joint_errors.size)
        return self.map_error <= self.tolerance.maps and self.moved_joints <= allowed_moves

    def __str__(self) -> str:
        maps = f"maps differ by at most {self.map_error:.1e} of their range"
        if not self.joint_errors.size:
            return f"{maps}, which passes; the check's pictures gave no poses to compare"
        people = counted(self.people, "person", "people")
        if not self.moved_joints:
            return f"{maps}; the same {people}, joints within {self.joint_errors.max():.4f} px"
        return (
            f"{maps}; {people}, with {self.moved_joints} of {self.joint_errors.size} joints "
            f"more than {self.tolerance.pixels} px apart or found by one side alone"
        )


def check_parity(
    network: PoseNetwork, spec: ModelSpec, runtime: Runtime, photos: Sequence[Pixels], tolerance: Tolerance
) -> Parity:
    """Compare the written file, given as its `spec` and `runtime`, with the `network` on these photos.

    Raises a PosekitError if they differ by more than the tolerance.
    """
    expected = _OutputRecorder(_EagerRuntime(network))
    actual = _OutputRecorder(runtime)
    reference = estimator_of(network.spec, expected)
    exported = estimator_of(spec, actual)
    endless_photos = cycle(photos)
    map_errors: list[float] = []
    joint_errors = []
    people = 0
    for count, (width_share, height_share) in BATCH_SHAPES.items():
        size = (round(spec.size[0] * width_share), round(spec.size[1] * height_share))
        batch = [_fitted(photo, size) for photo in islice(endless_photos, count)]
        expected_poses = reference.estimate(batch)
        try:
            actual_poses = exported.estimate(batch)
        except Exception as error:  # the runtimes' exceptions share no other base
            pictures = counted(count, "picture")
            raise _refusal(f"it fails on {pictures} of {size[0]}x{size[1]} pixels ({error})") from error
        for wanted, found in zip(expected_poses, actual_poses, strict=True):
            joint_errors.append(pose_errors(wanted, found))
            people += len(wanted)
        map_errors += map(_map_error, network.output_names, expected.outputs, actual.outputs, strict=True)
    parity = Parity(float(np.max(map_errors)), people, np.concatenate(joint_errors), tolerance)
    if not parity.holds:
        raise _refusal(str(parity))
    return parity


def _refusal(cause: str) -> PosekitError:
    return PosekitError(
        f"The exported graph does not match the checkpoint: {cause}. Nothing was written. "
        "Export it without --half if you gave that, predict from the checkpoint, or choose another backbone."
    )


def pose_errors(first: Poses, second: Poses) -> Array:
    """Pair up two sets of poses, and return each joint's distance in pixels, (N, K).

    The distance is infinite for a person or joint that only one set has, and 0 for a joint that both lost.
    """
    distances = np.linalg.norm(first.xy[:, None] - second.xy, axis=-1)
    rows, columns = linear_sum_assignment(distances.sum(-1))
    in_first = first.confidence[rows] > 0
    in_second = second.confidence[columns] > 0
    errors = np.full((max(len(first), len(second)), len(first.skeleton)), np.inf)
    errors[: len(rows)] = np.where(in_first == in_second, distances[rows, columns] * in_first, np.inf)
    return errors


def _map_error(name: str, expected: Array, actual: Array) -> float:
    """Return the largest difference between two versions of an output, as in `Parity.map_error`."""
    if expected.shape != actual.shape:
        return np.inf
    difference = np.abs(expected - actual)
    if name == "scores":
        # A PPN may keep only local maxima, and in a flat area rounding decides which cells those are.
        # So this compares the cells that both keep, and each map's highest score.
        kept_by_both = expected * actual != 0
        peak_difference = np.abs(expected.max(axis=(2, 3)) - actual.max(axis=(2, 3)))
        return float(np.maximum((difference * kept_by_both).max(), peak_difference.max()))
    return float(difference.max() / max(np.abs(expected).max(), 1e-6))


def _fitted(photo: Pixels, size: Size) -> Pixels:
    """Scale the photo to fit `size`, and centre it there."""
    photo_size = np.array(photo.shape[1::-1])
    zoom = float((size / photo_size).min())
    return warp(photo, crop_matrix((photo_size - 1) / 2, zoom, size), size)


class _EagerRuntime:
    """Runs the network exactly as it was trained, with no layers folded."""

    name = "torch"
    batch_size = 1

    def __init__(self, network: PoseNetwork) -> None:
        self._network = network

    @torch.no_grad()
    def __call__(self, images: Array) -> list[Array]:
        outputs = [output.numpy() for output in self._network(torch.from_numpy(images))]
        if not all(np.isfinite(output).all() for output in outputs):
            raise PosekitError(
                "The model's outputs are not finite, so its training diverged. Train it again."
            )
        return outputs


class _OutputRecorder:
    """Wraps a runtime so that it runs each of the check's batches whole, and keeps the last outputs."""

    batch_size = max(BATCH_SHAPES)

    def __init__(self, runtime: Runtime) -> None:
        self.name = runtime.name
        self._runtime = runtime
        self.outputs: list[Array] = []

    def __call__(self, images: Array) -> list[Array]:
        self.outputs = self._runtime(images)
        return [output.copy() for output in self.outputs]
