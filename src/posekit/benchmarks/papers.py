"""The papers' networks as posekit runs them, against eager PyTorch and the papers' own timings."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import onnx
import torch

from posekit.benchmarks.cost import network_cost
from posekit.benchmarks.frames import crowd
from posekit.benchmarks.ratio import Finding, Ratio, Setting
from posekit.benchmarks.stages import time_stages
from posekit.core.arrays import Array
from posekit.core.skeletons import COCO
from posekit.core.spec import ModelSpec
from posekit.core.timing import seconds_in_turns
from posekit.export.export import export
from posekit.export.graph import build_graph, describe
from posekit.export.quantise import quantise
from posekit.inference.loading import estimator_of, load
from posekit.inference.model_files import resolve_model
from posekit.inference.networks import load_network
from posekit.inference.runtimes.choice import open_model
from posekit.media.warp import letterbox
from posekit.methods.network import PoseNetwork
from posekit.methods.ppn.channels import SIZE_UNIT
from posekit.methods.ppn.parse import WindowDecoder
from posekit.methods.registry import build_network
from posekit.methods.runtime import Runtime

PPN_SIDE = 384
MPN_SIZE = (192, 256)
PUBLISHED_PARSE_MS = 1.6
EAGER = "the bare network in eager PyTorch"


def int8(setting: Setting) -> Iterator[Finding]:
    """Time a trained PPN in int8 against eager PyTorch, and report the accuracy that int8 costs."""
    if setting.resnet is None or setting.data is None:
        yield "int8 was left out: it needs a run of model=ppn as --resnet, and its --data."
        return
    network = load_network(resolve_model(setting.resnet))
    frame = setting.frame
    out = setting.scratch / "int8.onnx"
    trial = export(setting.resnet, out, int8=True, data=setting.dataset, threads=setting.threads).int8
    estimator = load(out, size=PPN_SIDE, threads=setting.threads)
    assert trial is not None and estimator.finder is not None
    side = min(frame.shape[:2])
    square = np.ascontiguousarray(frame[:side, :side])  # so that both networks see all 384x384 pixels
    eager = _eager(network, letterbox(square, PPN_SIDE, PPN_SIDE)[0][None])
    ms = _milliseconds({"int8": lambda: estimator(square), "eager": eager}, setting)
    runtime = estimator.finder.runtime.name
    what = f"int8 PPN on {network.spec.backbone} at {PPN_SIDE} px, frame to poses ({runtime})"
    yield Ratio(what, "ms", ms["int8"], ms["eager"], EAGER)
    yield f"int8 PPN: {trial.accuracy}."


def parse(setting: Setting) -> Iterator[Finding]:
    """Time the PPN paper's NMS and limb matching against the figure that the paper gives."""
    decoder = WindowDecoder(ModelSpec("ppn", None, {}, {}, COCO, (PPN_SIDE, PPN_SIDE)))
    scores, fields = crowd_outputs(decoder)
    ms = _milliseconds({"parse": lambda: decoder(scores, fields, 0.3)}, setting)["parse"]
    what = f"NMS and parse of {len(decoder(scores, fields, 0.3))} people on one core"
    yield Ratio(what, "ms", ms, PUBLISHED_PARSE_MS, "the paper's figure, on its own machine")
    proposals = np.count_nonzero(scores > decoder.options.proposal_threshold)
    yield f"The parse is given ideal maps of generated figures, with duplicates: {proposals} proposals."


def crowd_outputs(decoder: WindowDecoder) -> tuple[Array, Array]:
    """Imitate a well-trained network's outputs for `crowd`: all cells near a part propose the same box."""
    stride = decoder.architecture.stride
    reach = decoder.architecture.window // 2
    parents = decoder.parts.parents
    side = PPN_SIDE // stride
    _, figures = crowd((PPN_SIDE, PPN_SIDE))
    points = (np.array([[figure.centre, *figure.xy] for figure in figures]) + 0.5) / stride
    middles = np.stack(np.meshgrid(np.arange(side), np.arange(side)), axis=-1) + 0.5
    offsets = points[:, :, None, None] - middles
    distances = np.linalg.norm(offsets, axis=-1)
    owners = distances.argmin(0)
    scores = np.exp(-2 * distances.min(0) ** 2)
    sizes = np.full((2, *scores.shape), np.sqrt(0.15 * figures[0].height / SIZE_UNIT))
    sizes[:, 0] *= 1.5
    steps = range(2 * reach + 1)
    around = np.pad(owners[1:], ((0, 0), (reach, reach), (reach, reach)), constant_values=-1)
    ends = np.stack(
        [around[:, down : down + side, across : across + side] for down in steps for across in steps], 1
    )
    maps = {
        "response": scores,
        "offset": np.moveaxis(np.take_along_axis(offsets, owners[None, ..., None], 0)[0], -1, 0),
        "iou": np.ones_like(scores),
        "size": sizes,
        "limb": np.where(ends == owners[parents, None], 0.9, 0.03),
    }
    fields = np.concatenate([maps[name].reshape(-1, side, side) for name in decoder.channels.fields])
    return scores.astype(np.float32), fields.astype(np.float32)


def mpn(setting: Setting) -> Iterator[Finding]:
    """Time the paper's MPNs, exported, against eager PyTorch. The smallest is also timed in int8."""
    picture = crowd(MPN_SIZE)[0]
    crop = picture[None]
    for blocks in (8, 16, 24, 32):
        in_detail = blocks == 8
        network = _untrained_mpn(blocks, crop)
        spec = network.spec
        graph = build_graph(network)
        cost = network_cost(spec)
        runtimes = {"float": _as_loaded(graph, spec, setting)}
        if in_detail:
            runtimes["int8"] = _as_loaded(quantise(graph, runtimes["float"], [crop]), spec, setting)
        estimators = {kind: estimator_of(spec, runtime) for kind, runtime in runtimes.items()}
        rivals = {kind: partial(estimator, picture) for kind, estimator in estimators.items()}
        ms = _milliseconds({**rivals, "eager": _eager(network, crop)}, setting)
        name = f"MPN-{blocks} ({cost.parameters / 1e6:.2f} M parameters, {cost.multiply_adds / 1e9:.2f} G)"
        for kind, runtime in runtimes.items():
            yield Ratio(f"{name}, box to pose in {kind} ({runtime.name})", "ms", ms[kind], ms["eager"], EAGER)
            if in_detail:
                stages = time_stages(estimators[kind], picture, setting.seconds / 2)
                finish, total = 1e3 * stages.seconds["finish"], 1e3 * stages.total
                yield Ratio(f"MPN-{blocks}'s decoding in {kind}", "ms", finish, total, "box to pose", "share")
    yield "The MPNs are untrained, and take one crop of {}x{} without the flip test.".format(*MPN_SIZE)


def _as_loaded(graph: onnx.ModelProto, spec: ModelSpec, setting: Setting) -> Runtime:
    """Open the graph from a file, so that it gets the runtime that a user's export would."""
    file = setting.scratch / "mpn.onnx"
    describe(graph, spec)
    onnx.save(graph, file)
    return open_model(file, threads=setting.threads)[1]


@torch.no_grad()
def _untrained_mpn(blocks: int, crop: Array) -> PoseNetwork:
    """Build an MPN whose batch norms are fitted to the crop, so that its activations have usual sizes."""
    network = build_network(ModelSpec("mpn", None, {"blocks": blocks}, {}, COCO, MPN_SIZE, threshold=0.0))
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    network.train()(torch.from_numpy(crop))
    return network.eval()


def _eager(network: PoseNetwork, images: Array) -> Callable[[], object]:
    return torch.inference_mode()(lambda: network(torch.from_numpy(images)))


def _milliseconds(rivals: dict[str, Callable[[], object]], setting: Setting) -> dict[str, float]:
    return {name: 1e3 * time for name, time in seconds_in_turns(rivals, setting.seconds).items()}
