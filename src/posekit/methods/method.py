"""The base classes of a method, which name its options, network, training samples and Estimator stage.

Importing a method must not import PyTorch, because prediction from an ONNX file works without it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from posekit.core.errors import PosekitError
from posekit.core.geometry import SIZE_MULTIPLE, Size, box_sizes
from posekit.core.spec import ModelSpec
from posekit.methods.finder import Finder
from posekit.methods.refiner import Refiner, RefinerDecoding
from posekit.methods.runtime import Runtime

if TYPE_CHECKING:
    from posekit.datasets.dataset import Split
    from posekit.methods.network import PoseNetwork
    from posekit.sampling.augmentation import Augmentation
    from posekit.sampling.samples import Samples

Role = Literal["finder", "refiner"]
"""A finder is bottom-up and sees whole photos. A refiner is top-down and sees a crop of one person."""
Pretrained = bool | Path
"""Whether to download the backbone's published weights, or a local file that holds them."""
LARGEST_TRAINING_SIZE = 4096


@dataclass(frozen=True)
class NoOptions:
    """Stands in for a group of options that a method doesn't have."""


class Method:
    """Everything that training, export and prediction need to know about one kind of model.

    Subclass `BottomUpMethod` or `TopDownMethod`. `Architecture`, `Loss` and `Decoding` are frozen dataclasses
    of options. Never change a released default: a model stored before an option existed relies on it.
    """

    role: ClassVar[Role]
    Architecture: ClassVar[type[Any]] = NoOptions
    Loss: ClassVar[type[Any]] = NoOptions
    Decoding: ClassVar[type[Any]] = NoOptions
    Stage: ClassVar[type[Finder] | type[Refiner]]
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {"full": {}}
    """Named changes to the decoding, which need no training of their own."""
    takes_teacher: ClassVar[bool] = False
    """Whether it supports distillation: `losses` then takes a teacher's first output as a third argument."""
    size_multiple: ClassVar[int] = SIZE_MULTIPLE

    def build_network(self, spec: ModelSpec, pretrained: Pretrained = False) -> PoseNetwork:
        raise NotImplementedError

    def build_stage(self, spec: ModelSpec, runtime: Runtime) -> Finder | Refiner:
        return self.Stage(spec, runtime)

    def sample_class(self) -> type[Samples]:
        """Return the class that makes this method's training samples."""
        raise NotImplementedError

    def input_size(self, size: int | Sequence[int] | str, architecture: Any, split: Split | None) -> Size:
        """Turn a user's `size`, which may be "auto", into a width and a height that suit the `split`."""
        raise NotImplementedError

    def check(self, spec: ModelSpec) -> None:
        """Raise a PosekitError if the backbone, the architecture and the decoding don't go together."""

    def unused_options(self, spec: ModelSpec, taught: bool) -> set[str]:
        """Name the options that have no effect on this model, such as "loss.iou".

        They are left out of a run's identity. `taught` says whether the run has a teacher.
        """
        return set()

    def plugin_names(self, spec: ModelSpec) -> list[str]:
        """Name the plug-in classes that the architecture options refer to."""
        return []

    def prefers_openvino(self, spec: ModelSpec) -> bool:
        """Say whether the float model runs enough faster on OpenVINO to be worth its slower start-up."""
        return False

    def prefers_bfloat16(self, spec: ModelSpec) -> bool:
        """Say whether a half-precision export runs faster in bfloat16, and keeps its accuracy there."""
        return False

    def takes_any_size(self, spec: ModelSpec) -> bool:
        """Say whether the network accepts inputs of other sizes than `spec.size`."""
        return self.role == "finder" and not spec.fixed_size

    def build_samples(
        self,
        spec: ModelSpec,
        splits: Sequence[Split],
        repeats: Sequence[int],
        augmentation: Augmentation,
        seed: int,
    ) -> Samples:
        return self.sample_class()(splits, repeats, spec.size, augmentation, seed, spec.fixed_size)

    def _checked_size(self, size: Sequence[int]) -> Size:
        multiple = self.size_multiple
        if len(size) != 2 or any(not 0 < side <= LARGEST_TRAINING_SIZE or side % multiple for side in size):
            raise PosekitError(
                f"size must be a multiple of {multiple}, up to {LARGEST_TRAINING_SIZE}, and is {list(size)}."
            )
        return int(size[0]), int(size[1])


class BottomUpMethod(Method):
    """A method whose network sees whole photos."""

    role = "finder"
    # size=auto gives the usual size without labels, and otherwise one between the smallest and the largest.
    USUAL_SIZE = 384
    SMALLEST_SIZE = 160
    LARGEST_SIZE = 512

    def sample_class(self) -> type[Samples]:
        from posekit.sampling.scenes import Scenes

        return Scenes

    def subject_pixels(self, architecture: Any) -> int:
        """Return how many input pixels the median subject's longer side should span, for size=auto."""
        return 160

    def input_size(self, size: int | Sequence[int] | str, architecture: Any, split: Split | None) -> Size:
        if isinstance(size, str):
            size = self.USUAL_SIZE if split is None else self._side_for(split, architecture)
        if not isinstance(size, int) and len(set(size)) > 1:
            raise PosekitError(
                f"This method's size is one number, a photo's longer side, and not {list(size)}."
            )
        return self._checked_size((size, size) if isinstance(size, int) else size)

    def _side_for(self, split: Split, architecture: Any) -> int:
        """Choose the input size at which the split's median subject spans `subject_pixels`."""
        subject_lengths = box_sizes(split.boxes[split.posed]).max(axis=1)
        photo_lengths = split.sizes[split.photo_of_person[split.posed]].max(axis=1)
        share_of_photo = max(np.median(subject_lengths / photo_lengths), 1e-3)
        side = self.subject_pixels(architecture) / share_of_photo
        side = min(max(side, self.SMALLEST_SIZE), self.LARGEST_SIZE)
        return SIZE_MULTIPLE * round(side / SIZE_MULTIPLE)


class TopDownMethod(Method):
    """A method whose network sees a crop of one person."""

    role = "refiner"
    Decoding: ClassVar[type[Any]] = RefinerDecoding
    size_multiple = 16
    USUAL_HEIGHT = 256
    UPRIGHT = 0.85
    """Subjects whose median width is less than this share of their height get a 3:4 crop."""

    def sample_class(self) -> type[Samples]:
        from posekit.sampling.crops import Crops

        return Crops

    def input_size(self, size: int | Sequence[int] | str, architecture: Any, split: Split | None) -> Size:
        size = self.USUAL_HEIGHT if isinstance(size, str) else size
        if not isinstance(size, int):
            return self._checked_size(size)
        upright = True
        if split is not None:
            widths, heights = box_sizes(split.boxes[split.posed]).T
            upright = bool(np.median(widths / np.maximum(heights, 1)) < self.UPRIGHT)
        width = size
        if upright:
            width = 32 * math.ceil(size * 0.75 / 32)  # 3:4, rounded up to a backbone's coarsest stride
        return self._checked_size((width, size))
