"""Checking that an exported graph gives the checkpoint's maps and poses."""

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
from posekit.inference.loading import estimator_of
from posekit.media.warp import warp
from posekit.methods.network import PoseNetwork
from posekit.methods.runtime import Runtime

BATCH_SHAPES = {1: (0.7, 1.0), 3: (1.0, 0.6), 8: (1.0, 1.0)}
"""Each batch size, with its width and height as shares of the model's, so that a frozen shape shows."""
TIED_SHARE = 0.1
"""A decoder picks winners, so rounding can move a joint where two cells tie. So many joints may, at most."""


@dataclass(frozen=True)
class Tolerance:
    maps: float
    """As a share of an output's largest value."""
    pixels: float


FLOAT = Tolerance(maps=1e-3, pixels=0.1)
HALF = Tolerance(maps=3e-2, pixels=1.0)


@dataclass(frozen=True)
class Parity:
    map_error: float
    """The largest difference, as a share of that output's largest value."""
    people: int
    """Those whom the checkpoint finds, at its own threshold."""
    joint_errors: Array = field(repr=False)
    """(N, K) in pixels, and infinite for a person or joint that only one side has."""
    tolerance: Tolerance

    @property
    def moved_joints(self) -> int:
        return int((self.joint_errors > self.tolerance.pixels).sum())

    @property
    def holds(self) -> bool:
        ties = max(self.joint_errors.shape[1], TIED_SHARE * self.joint_errors.size)
        return self.map_error <= self.tolerance.maps and self.moved_joints <= ties

    def __str__(self) -> str:
        maps = f"maps differ by at most {self.map_error:.1e} of their range"
        if not self.joint_errors.size:
            return f"{maps}, which passes; the check's pictures gave no poses to compare"
        if not self.moved_joints:
            return f"{maps}; the same {self.people} people, joints within {self.joint_errors.max():.4f} px"
        return (
            f"{maps}; {self.people} people, with {self.moved_joints} of {self.joint_errors.size} joints "
            f"more than {self.tolerance.pixels} px apart or found by one side alone"
        )


def check_parity(
    network: PoseNetwork, spec: ModelSpec, runtime: Runtime, photos: Sequence[Pixels], tolerance: Tolerance
) -> Parity:
    """`spec` and `runtime` are those of the written file. Raises PosekitError if it differs."""
    expected, actual = _Watched(_Eager(network)), _Watched(runtime)
    reference, exported = estimator_of(network.spec, expected), estimator_of(spec, actual)
    endless = cycle(photos)
    map_errors: list[float] = []
    joint_errors, people = [], 0
    for count, (across, down) in BATCH_SHAPES.items():
        size = (round(spec.size[0] * across), round(spec.size[1] * down))
        batch = [_fitted(photo, size) for photo in islice(endless, count)]
        truths = reference.estimate(batch)
        try:
            results = exported.estimate(batch)
        except Exception as error:  # the runtimes' exceptions share no other base
            raise _refusal(f"it fails on {count} pictures of {size[0]}x{size[1]} pixels ({error})") from error
        for truth, found in zip(truths, results, strict=True):
            joint_errors.append(pose_errors(truth, found))
            people += len(truth)
        map_errors += map(_map_error, network.output_names, expected.outputs, actual.outputs)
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
    """Each joint's distance once the people are paired, as in `Parity.joint_errors`."""
    distances = np.linalg.norm(first.xy[:, None] - second.xy, axis=-1)
    rows, columns = linear_sum_assignment(distances.sum(-1))
    seen, seen_too = first.confidence[rows] > 0, second.confidence[columns] > 0
    errors = np.full((max(len(first), len(second)), len(first.skeleton)), np.inf)
    errors[: len(rows)] = np.where(seen == seen_too, distances[rows, columns] * seen, np.inf)
    return errors


def _map_error(name: str, expected: Array, actual: Array) -> float:
    if expected.shape != actual.shape:
        return np.inf
    difference = np.abs(expected - actual)
    if name == "scores":
        # A PPN may keep only local maxima, and on level ground rounding decides which cells those are.
        best = np.abs(expected.max(axis=(2, 3)) - actual.max(axis=(2, 3)))
        return float(np.maximum((difference * (expected * actual != 0)).max(), best.max()))
    return float(difference.max() / max(np.abs(expected).max(), 1e-6))


def _fitted(photo: Pixels, size: Size) -> Pixels:
    own = np.array(photo.shape[1::-1])
    return warp(photo, crop_matrix((own - 1) / 2, float((size / own).min()), size), size)


class _Eager:
    """The network exactly as it was trained, with nothing folded."""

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


class _Watched:
    """Runs whole batches, and keeps the last outputs."""

    batch_size = max(BATCH_SHAPES)

    def __init__(self, runtime: Runtime) -> None:
        self.name, self._runtime = runtime.name, runtime
        self.outputs: list[Array] = []

    def __call__(self, images: Array) -> list[Array]:
        self.outputs = self._runtime(images)
        return [output.copy() for output in self.outputs]
