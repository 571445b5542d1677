"""Joins exported networks into one ONNX graph, from a picture of any size to its poses.

Each step is an ONNX function. Those that resample pixels are written in ONNX's text syntax, since PyTorch
would do that in float on the whole picture. The others are traced from the code that a GPU runs.
"""

from collections.abc import Callable, Sequence

import onnx
import onnx.inliner
import torch
from onnx import helper
from torch import Tensor, nn

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.export.graph import OPSET, trace
from posekit.inference.estimator import Estimator
from posekit.media.warp import PADDING
from posekit.methods.finder import SMALLEST_PHOTO, Finder
from posekit.methods.on_device import with_mirrored, without_mirrored
from posekit.methods.refiner import Refiner
from posekit.methods.tensor_poses import TensorPoses, best_distinct, mean_confidence

INPUT = "image"
OUTPUTS = TensorPoses._fields
_IR_VERSION = 8
"""The oldest version of the ONNX file format that has opset 18, so that older runtimes open the file."""
_HEADER = f'<ir_version: {_IR_VERSION}, opset_import: ["": {OPSET}, "step": 1]>'
_CROP = (
    'Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", '
    f"extrapolation_value = {float(PADDING[1])}>"
)


def build_pose_graph(estimator: Estimator, networks: Sequence[onnx.ModelProto]) -> onnx.ModelProto:
    """Build one graph that does what the estimator does. `networks` are the graphs of its stages."""
    finder = estimator.finder
    refiner = estimator.refiner
    joints = len(estimator.skeleton)
    steps = []
    lines = []
    if finder is None:
        steps.append(_traced("WholePicture", _whole_picture, torch.tensor([4.0, 3.0])))
        lines.append("found_score, found_boxes = step.WholePicture (size)")
    else:
        steps += [_as_step("Finder", networks[0]), *_finder_steps(finder, estimator.threshold)]
        steps.append(_padding_step())
        lines.append(_finder_text(is_last_stage=refiner is None))
    if refiner is not None:
        steps += [_as_step("Refiner", networks[-1]), *_refiner_steps(refiner, estimator.threshold)]
        lines.append(_refiner_text(refiner))
    model = onnx.parser.parse_model(f"""{_HEADER}
        poses (uint8[height, width, 3] {INPUT}) => (float[people, {joints}, 2] xy,
                float[people, {joints}] confidence, float[people] score, float[people, 4] boxes) {{
            first = Constant <value_ints = [0]> ()
            batch = Unsqueeze ({INPUT}, first)
            shape = Shape ({INPUT})
            width_and_height = Constant <value_ints = [1, 0]> ()
            sides = Gather (shape, width_and_height)
            size = Cast <to = 1> (sides)
            {"".join(lines)}
        }}""")
    model.functions.extend(steps)
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[1:]
    return model


def _finder_text(is_last_stage: bool) -> str:
    """Write the main graph's lines that letterbox the picture, run the finder and decode its poses."""
    results = ", ".join(OUTPUTS) if is_last_stage else "found_xy, found_confidence, found_score, found_boxes"
    return f"""
        fitted, fitted_shape, padded_shape = step.Fit (size)
        inner = Resize <mode = "linear"> (batch, "", "", fitted_shape)
        margins = Sub (padded_shape, fitted_shape)
        picture = step.Pad (inner, margins)
        scores, fields = step.Finder (picture)
        {results} = step.Decode (scores, fields, size, fitted)"""


def _refiner_text(refiner: Refiner) -> str:
    """Write the main graph's lines that loop over the found boxes, and run the refiner on each one's crop."""
    width, height = refiner.spec.size
    joints = len(refiner.spec.skeleton)
    return f"""
        regions, zooms, corners, pads = step.Regions (found_boxes, size)
        outside = Constant <value = uint8 {{{PADDING[1]}}}> ()
        source = Pad (batch, pads, outside)
        counts = Shape (found_score)
        count = Squeeze (counts)
        crop_xy, crop_confidence = Loop (count, "") <body = each_person (int64 person, bool go_on)
                => (bool going_on, float[{joints}, 2] one_xy, float[{joints}] one_confidence) {{
            going_on = Identity (go_on)
            region = Gather (regions, person)
            crop_shape = Constant <value_ints = [1, {height}, {width}, 3]> ()
            crop = {_CROP} (source, region, "", crop_shape)
            zoom = Gather (zooms, person)
            corner = Gather (corners, person)
            crops = step.Views (crop, zoom, corner, size)
            heatmaps = step.Refiner (crops)
            one_xy, one_confidence = step.Locate (heatmaps)
        }}>
        {", ".join(OUTPUTS)} = step.Finish (
            crop_xy, crop_confidence, found_score, found_boxes, zooms, corners)"""


def _whole_picture(size: Tensor) -> tuple[Tensor, Tensor]:
    """Return the score and the box of one person who fills the picture, for a refiner without a finder."""
    return torch.ones(1), torch.cat([torch.zeros(2), size])[None] - 0.5


def _finder_steps(finder: Finder, threshold: float) -> list[onnx.FunctionProto]:
    """Trace the steps before and after the finder's network. `size` is the picture's width and height."""
    decoder = finder.tensor_decoder(threshold)
    side, multiple = finder.input_shape
    if decoder is None:
        raise PosekitError(
            f"--poses can't hold this {finder.title}'s decoding. The paper's PPN, for one, matches its limbs "
            "with the Hungarian method. Export it without --poses, or train model=ppn_fast."
        )

    def fit(size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the resized picture's size, and its shape as a batch before and after padding."""
        fitted = (size.double() * (side / size.double().max())).round().clamp(min=1).float()
        return fitted, _batch_shape(fitted), _batch_shape((fitted / multiple).ceil() * multiple)

    def decode(scores: Tensor, fields: Tensor, size: Tensor, fitted: Tensor) -> tuple[Tensor, ...]:
        """Return the poses in the original picture's pixels, without padding rows."""
        xy, confidence, score, boxes = (field[0] for field in decoder(scores, fields))
        zoom = size / fitted
        poses = ((xy + 0.5) * zoom - 0.5, confidence, score, (boxes + 0.5) * zoom.repeat(2) - 0.5)
        return _rows(poses, (score >= 0) & (size.min() >= SMALLEST_PHOTO))

    size = torch.tensor([64.0, 48.0])
    example = [torch.tensor(output) for output in finder.runtime(_blank(side, side))]
    return [_traced("Fit", fit, size), _traced("Decode", decode, *example, size, size + 1)]


def _blank(width: int, height: int) -> Array:
    return torch.zeros(1, height, width, 3, dtype=torch.uint8).numpy()


def _batch_shape(size: Tensor) -> Tensor:
    """Turn a width and height into the shape (1, height, width, 3)."""
    return torch.cat([torch.ones(1), size.flip(0), torch.full((1,), 3.0)]).long()


def _padding_step() -> onnx.FunctionProto:
    """Build the step that pads a picture on the right and below.

    ONNX's Pad fills all colour channels with one value, so the margins are concatenated instead.
    """
    return onnx.parser.parse_function(f"""<domain: "step", opset_import: ["": {OPSET}]>
        Pad (inner, margins) => (picture) {{
            colour = Constant <value = uint8[3] {{{", ".join(map(str, PADDING))}}}> ()
            is_row = Constant <value = bool[4] {{0, 1, 0, 0}}> ()
            is_column = Constant <value = bool[4] {{0, 0, 1, 0}}> ()
            inner_shape = Shape (inner)
            right_shape = Where (is_column, margins, inner_shape)
            right = Expand (colour, right_shape)
            wide = Concat <axis = 2> (inner, right)
            wide_shape = Shape (wide)
            below_shape = Where (is_row, margins, wide_shape)
            below = Expand (colour, below_shape)
            picture = Concat <axis = 1> (wide, below)
        }}""")


def _refiner_steps(refiner: Refiner, threshold: float) -> list[onnx.FunctionProto]:
    """Trace the steps before and after the refiner's network. `size` is the picture's width and height."""
    decoder = refiner.tensor_decoder()
    if decoder is None:
        raise PosekitError(f"--poses can't hold this {refiner.title}'s decoding. Export it without --poses.")
    options = refiner.options
    joints = len(refiner.spec.skeleton)
    sigmas = torch.tensor(refiner.spec.skeleton.sigmas)
    width, height = refiner.spec.size
    crop_size = torch.tensor(refiner.spec.size).float()
    # These describe a crop as (height, 3 * width), with the colours flattened into the rows for speed.
    columns = torch.arange(width).repeat_interleave(3)[None].float()
    rows = torch.arange(height)[:, None].float()
    padding = torch.tensor(PADDING, dtype=torch.uint8).repeat(height, width)

    def regions(boxes: Tensor, size: Tensor) -> tuple[Tensor, ...]:
        """Work out where each box's crop lies in the picture.

        Returns each crop's `roi` for Resize (N, 8), the side of its pixels in the picture's (N, 1), the
        position of its first pixel (N, 2), and the `pads` with which Pad puts a rim around the picture.
        """
        # A rim of one pixel lets the picture's edge fade out. ONNX Runtime ignores the region along a side
        # that has the crop's length, so such a side gets a second pixel.
        rim_after = 1 + (size + 2 == crop_size).float()
        pads = torch.cat([torch.tensor([0.0, 1, 1, 0, 0]), rim_after.flip(0), torch.zeros(1)]).long()
        spans = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1) * options.margin / crop_size
        zooms = torch.maximum(spans[:, :1], spans[:, 1:])
        corners = (boxes[:, :2] + boxes[:, 2:] - zooms * (crop_size - 1)) / 2
        far_corners = corners + zooms * (crop_size - 1)
        # A `roi` has the starts and then the ends of batch, y, x and colour, each as a share of that axis.
        first = (corners + 1) / (size + rim_after)
        last = (far_corners + 1) / (size + rim_after)
        zeros = torch.zeros_like(zooms)
        ones = torch.ones_like(zooms)
        roi = [zeros, first[:, 1:], first[:, :1], zeros, ones, last[:, 1:], last[:, :1], ones]
        return torch.cat(roi, dim=1), zooms, corners, pads

    def views(crop: Tensor, zoom: Tensor, corner: Tensor, size: Tensor) -> tuple[Tensor]:
        """Make the network's input from one crop, with its mirror image if the flip test is on.

        What lies outside the picture is painted in the padding colour, since Resize can only make it grey.
        """
        x = corner[0] + zoom * columns
        y = corner[1] + zoom * rows
        inside = ((x > -1) & (x < size[0])) & ((y > -1) & (y < size[1]))
        painted = torch.where(inside, crop.reshape(height, 3 * width), padding)
        return (with_mirrored(refiner, painted.reshape(1, height, width, 3)),)

    def locate(heatmaps: Tensor) -> tuple[Tensor, ...]:
        """Decode one crop's heatmaps into keypoints and confidences."""
        return tuple(field[0] for field in decoder(without_mirrored(refiner, heatmaps)))

    def finish(
        xy: Tensor, confidence: Tensor, score: Tensor, boxes: Tensor, zooms: Tensor, corners: Tensor
    ) -> tuple[Tensor, ...]:
        """Score the poses, move them to the picture's pixels, and apply OKS-NMS and the threshold."""
        score = score * mean_confidence(confidence, options.joint_threshold)
        fields = (xy * zooms[:, None] + corners[:, None], confidence, score, boxes)
        batch_of_one = TensorPoses(*(field[None] for field in fields))
        poses = best_distinct(batch_of_one, sigmas, options.oks_nms, threshold)
        return _rows([field[0] for field in poses], poses.score[0] >= 0)

    blank = torch.tensor(_blank(*refiner.spec.size))
    heatmaps = torch.tensor(refiner.runtime(with_mirrored(refiner, blank).numpy())[0])
    # Tracing needs only the shapes of its example inputs, which are for three people.
    example_poses = (torch.ones(3, joints, 2), torch.ones(3, joints), torch.ones(3), torch.ones(3, 4))
    example_zooms = torch.ones(3, 1)
    example_corners = torch.ones(3, 2)
    return [
        _traced("Regions", regions, torch.ones(3, 4), crop_size.clone()),
        _traced("Views", views, blank, torch.ones(1), torch.ones(2), crop_size.clone(), fixed=True),
        _traced("Locate", locate, heatmaps, fixed=True),
        _traced("Finish", finish, *example_poses, example_zooms, example_corners),
    ]


def _rows(fields: Sequence[Tensor], chosen: Tensor) -> tuple[Tensor, ...]:
    """Keep the rows of each field where `chosen` is True."""
    rows = chosen.nonzero()[:, 0]
    return tuple(field.index_select(0, rows) for field in fields)


class _Function(nn.Module):
    """Wraps a function as a module, which is what the ONNX exporter takes."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.forward = function


def _traced(
    name: str, function: Callable[..., tuple[Tensor, ...]], *example: Tensor, fixed: bool = False
) -> onnx.FunctionProto:
    """Trace a function on `example` inputs into a step. Every axis is dynamic, unless `fixed` is set."""
    inputs = [f"input{index}" for index in range(len(example))]
    dynamic_axes = {}
    if not fixed:
        for input_name, value in zip(inputs, example, strict=True):
            dynamic_axes[input_name] = {axis: f"{input_name}_{axis}" for axis in range(value.dim())}
    return _as_step(name, trace(_Function(function), example, input_names=inputs, dynamic_axes=dynamic_axes))


def _as_step(name: str, model: onnx.ModelProto) -> onnx.FunctionProto:
    """Turn a model into the ONNX function `step.<name>`. Its weights become Constant nodes."""
    graph = model.graph
    weights = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
    inputs = [value.name for value in graph.input]
    outputs = [value.name for value in graph.output]
    for node in graph.node:
        node.ClearField("name")
    return helper.make_function(
        "step", name, inputs, outputs, [*weights, *graph.node], [helper.make_opsetid("", OPSET)]
    )
