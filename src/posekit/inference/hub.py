"""Wraps Hugging Face models as stages: any object detector as the finder, and ViTPose as the refiner.

Only safetensors weights and the architectures that `transformers` ships are loaded, so a model runs no code.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.geometry import box_centres, box_sizes
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO
from posekit.core.spec import ModelSpec
from posekit.inference.model_files import HUB_PREFIX, Model
from posekit.inference.runtimes.torch_runtime import TorchRuntime, choose_device
from posekit.methods.backbone import Normalise
from posekit.methods.finder import SMALLEST_PHOTO, Finder
from posekit.methods.heatmaps import HEATMAP_STRIDE, locate_peaks
from posekit.methods.network import PoseNetwork
from posekit.methods.precision import has_fast_bfloat16
from posekit.methods.refiner import Refiner

DETECTOR_THRESHOLD = 0.7
"""The default lowest score of a detector's box."""
VITPOSE_THRESHOLD = 0.4
"""The default lowest score of a ViTPose's pose."""
_BOX_CENTRE = Skeleton.create(["centre"])
"""A detector's stand-in skeleton, since `Poses` needs one: a single keypoint in the middle of the box."""
_VITPOSE_COCO_NAMES = [name.replace("left_", "l_").replace("right_", "r_") for name in COCO.names]
_MAX_CLASSES_IN_ERROR = 12


def open_hub_model(model: Model, device: str | None, threads: int | None) -> Finder | Refiner:
    """Load a ViTPose as a refiner, or any other model as an object detector that finds people."""
    if threads:
        torch.set_num_threads(threads)
    if _load("AutoConfig", model).model_type == "vitpose":
        network = VitPoseNetwork(model)
        return VitPoseRefiner(network.spec, TorchRuntime(network, device))
    detector = _Detector(model, choose_device(device))
    # A processor either limits a picture's longer side, or resizes every picture to one shape.
    size = dict(detector.processor.size)
    fixed_size = not size.get("longest_edge")
    side = max(value for value in size.values() if value) if fixed_size else size["longest_edge"]
    spec = ModelSpec(
        "detector", None, {}, {}, _BOX_CENTRE, (side, side), DETECTOR_THRESHOLD, subject="person"
    )
    return HubFinder(replace(spec, fixed_size=fixed_size), detector)


class _Detector:
    """A Hugging Face object detector with its image processor. It takes the place of a finder's runtime."""

    name = "transformers"
    batch_size = 1

    def __init__(self, model: Model, device: torch.device) -> None:
        self.source = os.fspath(model)
        self.device = device
        self.processor = _load("AutoImageProcessor", model)
        self.network = _load("AutoModelForObjectDetection", model, use_safetensors=True).to(device).eval()
        self.classes = {int(index): name.lower() for index, name in self.network.config.id2label.items()}

    def __call__(self, images: Array) -> list[Array]:
        raise NotImplementedError("A detector prepares its own input; see `detect`.")

    @torch.inference_mode()
    def detect(self, image: Pixels, longest_side: int | None, threshold: float) -> list[Array]:
        """Return the boxes in the image's pixels, their scores and their classes."""
        resize = {}
        if longest_side is not None:
            usual_shortest = dict(self.processor.size).get("shortest_edge")
            shortest = min(longest_side, usual_shortest) if usual_shortest else longest_side
            resize["size"] = {"shortest_edge": shortest, "longest_edge": longest_side}
        inputs = self.processor(
            np.array(image), return_tensors="pt", input_data_format="channels_last", **resize
        )
        with torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device)):
            outputs = self.network(**inputs.to(self.device))
        outputs.logits = outputs.logits.float()
        outputs.pred_boxes = outputs.pred_boxes.float()
        (found,) = self.processor.post_process_object_detection(outputs, threshold, [image.shape[:2]])
        return [found[key].cpu().numpy() for key in ("boxes", "scores", "labels")]


class HubFinder(Finder):
    """Finds the boxes of the class that `spec.subject` names. It has no keypoints, so it needs a refiner."""

    title = "detector"
    finds_joints = False
    runtime: _Detector

    def for_subject(self, subject: str) -> HubFinder:
        if subject.lower() not in self.runtime.classes.values():
            known = ", ".join(list(self.runtime.classes.values())[:_MAX_CLASSES_IN_ERROR])
            raise PosekitError(
                f"{self.runtime.source} has no class {subject!r} to find. Its classes begin: {known}."
            )
        return self.with_spec(subject=subject)

    def __call__(self, images: Sequence[Pixels], threshold: float) -> list[Poses]:
        return [self._find(image, threshold) for image in images]

    def _find(self, image: Pixels, threshold: float) -> Poses:
        if min(image.shape[:2]) < SMALLEST_PHOTO:
            return Poses.empty(self.spec.skeleton)
        side = None if self.spec.fixed_size else max(self.spec.size)
        boxes, scores, classes = self.runtime.detect(image, side, threshold)
        subject = str(self.spec.subject).lower()
        wanted = [index for index, name in self.runtime.classes.items() if name == subject]
        chosen = np.flatnonzero(np.isin(classes, wanted))
        chosen = chosen[np.argsort(-scores[chosen], kind="stable")]
        height, width = image.shape[:2]
        # A detector counts from the picture's corner, and posekit from the first pixel's centre.
        boxes = boxes[chosen].astype(float).clip(0, [width, height, width, height]) - 0.5
        scores = scores[chosen].astype(float)
        return Poses(self.spec.skeleton, box_centres(boxes)[:, None], scores[:, None], scores, boxes)


class VitPoseNetwork(PoseNetwork):
    """Wraps a ViTPose as a posekit network, which takes uint8 crops and returns their heatmaps."""

    output_names = ("heat_maps",)

    def __init__(self, model: Model) -> None:
        vitpose = _load("VitPoseForPoseEstimation", model, use_safetensors=True)
        processor = _load("AutoImageProcessor", model)
        size = (processor.size["width"], processor.size["height"])
        skeleton = _vitpose_skeleton(vitpose.config)
        super().__init__(
            ModelSpec(
                "vitpose", None, {}, {}, skeleton, size, VITPOSE_THRESHOLD, fixed_size=True, subject="person"
            )
        )
        self.vitpose = vitpose.eval()
        self.normalise = Normalise(processor.image_mean, processor.image_std)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        # ViTPose+ has an expert for each data set, and the first is COCO's.
        experts = torch.zeros(len(images), dtype=torch.long, device=images.device)
        return (self.vitpose(self.normalise(images), dataset_index=experts).heatmaps.float(),)


class VitPoseRefiner(Refiner):
    """Crops and decodes by ViTPose's own convention, which differs from posekit's.

    The centres of a crop's first and last pixels lie on the edges of the padded box, and so do the centres
    of a heatmap's first and last cells.
    """

    title = "ViTPose"

    def crop_matrix(self, box: Array) -> Array:
        size = np.array(self.spec.size, float)
        extent = size * (np.maximum(box_sizes(box), 1.0) / size).max() * self.options.margin
        zoom = (size - 1) / extent
        return np.column_stack([np.diag(zoom), (size - 1) / 2 - zoom * box_centres(box)])

    def decode(self, heatmaps: Array) -> tuple[Array, Array]:
        cells, confidence = locate_peaks(heatmaps, blur=3, subpixel="dark")
        height, width = heatmaps.shape[2:]
        last_cell = np.array([width, height]) - 1
        return cells * (np.array(self.spec.size) - 1) / last_cell, confidence


class VitPoseTeacher(nn.Module):
    """Resamples a ViTPose's heatmaps onto posekit's heatmap grid, as targets for distillation."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        if _load("AutoConfig", model).model_type != "vitpose":
            raise PosekitError(f"{os.fspath(model)} is no ViTPose, so it can't be a teacher.")
        self.network = VitPoseNetwork(model)
        self.spec = self.network.spec

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        (maps,) = self.network(images)
        width, height = self.spec.size
        x = _cell_centres(width, maps.device)
        y = _cell_centres(height, maps.device)
        grid = 2 * torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1) - 1
        return (functional.grid_sample(maps, grid.expand(len(maps), -1, -1, -1), align_corners=True),)


def _cell_centres(side: int, device: torch.device) -> Tensor:
    """Return posekit's heatmap cell centres along a crop's side: 0 at its first pixel, 1 at its last."""
    cells = torch.arange(side // HEATMAP_STRIDE, device=device)
    pixels = (cells + 0.5) * HEATMAP_STRIDE - 0.5
    return pixels / (side - 1)


def _vitpose_skeleton(config: Any) -> Skeleton:
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    if [name.lower() for name in names] in (_VITPOSE_COCO_NAMES, list(COCO.names)):
        return COCO
    return Skeleton.create(names, getattr(config, "edges", None) or ())


def _load(class_name: str, model: Model, **options: Any) -> Any:
    """Call `from_pretrained` of the named `transformers` class, and turn any failure into a PosekitError."""
    try:
        import transformers
    except ModuleNotFoundError as error:
        raise PosekitError(
            "A Hugging Face model needs the package transformers. "
            "In posekit's folder, run: pip install '.[hub]'"
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    name = os.fspath(model)
    if "use_safetensors" in options:
        options["use_kernels"] = False  # custom kernels would be downloaded and run
    location = name.removeprefix(HUB_PREFIX) if name.startswith(HUB_PREFIX) else Path(name).expanduser()
    try:
        return getattr(transformers, class_name).from_pretrained(location, trust_remote_code=False, **options)
    except Exception as error:  # the hub, the network and the file formats each raise their own kinds
        cause = str(error).strip().splitlines()[0]
        raise PosekitError(f"Could not load {name} as an object detector or a ViTPose: {cause}") from error
