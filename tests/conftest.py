import os
from pathlib import Path

import pytest

import posekit  # noqa: F401  (switches off other packages' telemetry before any test imports them)

# The tests run in one process per core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real photos, labels and reference scores."""
    folder = os.environ.get("POSEKIT_TEST_DATA")
    if not folder:
        pytest.skip("POSEKIT_TEST_DATA does not name the folder of reference data")
    assert Path(folder).is_dir(), f"POSEKIT_TEST_DATA names {folder}, which is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def labelled():
    """Makes a Split from each photo's joints, (N, K, 2) with NaN where unlabelled."""
    import numpy as np

    from posekit.core.geometry import bounding_boxes, box_sizes
    from posekit.datasets.dataset import Split

    def make(skeleton, photos, **fields):
        xy = np.concatenate([np.reshape(people, (-1, len(skeleton), 2)) for people in photos], dtype=float)
        given = np.isfinite(xy).all(axis=-1)
        boxes = bounding_boxes(xy, given)
        derived = {
            "files": np.array([f"{photo}.png" for photo in range(len(photos))]),
            "photo_ids": np.arange(len(photos)),
            "sizes": np.full((len(photos), 2), 640),
            "first_person": np.cumsum([0, *map(len, photos)]),
            "boxes": boxes,
            "areas": 0.53 * box_sizes(boxes).prod(axis=-1),
            "crowd": np.zeros(len(xy), bool),
            "known_joints": np.ones(len(skeleton), bool),
        }
        return Split(skeleton, xy=np.nan_to_num(xy), visibility=2 * given, **derived | fields)

    return make


@pytest.fixture(scope="session")
def predicted():
    """Makes Predictions from each photo's joints. Every joint's confidence is its pose's score."""
    import numpy as np

    from posekit.metrics.predictions import Predictions

    def make(skeleton, photos, scores=None):
        xy = np.concatenate([np.reshape(poses, (-1, len(skeleton), 2)) for poses in photos], dtype=float)
        score = np.ones(len(xy)) if scores is None else np.array(scores, float)
        photo = np.repeat(np.arange(len(photos)), list(map(len, photos)))
        return Predictions(photo, xy, score[:, None] + 0 * xy[..., 0], score, np.ones(len(skeleton), bool))

    return make


@pytest.fixture(scope="session")
def lively_network():
    """Makes a small untrained network whose batch norms have seen pictures, and which "finds" people."""
    import numpy as np
    import torch

    from posekit.core.skeletons import LSP
    from posekit.core.spec import ModelSpec
    from posekit.datasets.figures import scene
    from posekit.methods.backbone import needs_fixed_size
    from posekit.methods.registry import build_network

    pyramid = {"neck": "pyramid", "stride": 16, "widths": [24, 16], "depths": [1, 1]}
    architectures = {
        "ppn": {"widths": [32, 32], "reach": 64},
        "ppn_fast": pyramid | {"links": "vector", "loss": "entropy"},
        "mpn": {"blocks": 1, "width": 16, "head_width": 16, "pyramid_widths": [16, 16]},
    }

    @torch.no_grad()
    def make(kind="ppn_fast", backbone="test_resnet", **architecture):
        torch.manual_seed(0)
        size = (64, 96) if kind == "mpn" else (96, 96)
        fixed = backbone is not None and needs_fixed_size(backbone)
        spec = ModelSpec(kind[:3], backbone, architectures[kind] | architecture, {}, LSP, size, 0.002, fixed)
        network = build_network(spec)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = None
                layer.weight.uniform_(0.3, 0.8)
                layer.bias.normal_(0.2, 0.1)
        last = network.head.predict if kind == "mpn" else network.head
        last.weight.normal_(0, 2 / last.weight[0].numel() ** 0.5)
        last.bias.fill_(0 if kind == "ppn" else -1)
        rng = np.random.default_rng(0)
        network.train()(torch.from_numpy(np.stack([scene(rng)[0][:96, : size[0]] for _ in range(8)])))
        return network.eval()

    return make


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """Saves a network as training would, and gives the run folder."""
    import torch

    def save(network):
        folder = tmp_path_factory.mktemp("run")
        weights = {f"network.{name}": value for name, value in network.state_dict().items()}
        weights["live.head.bias"] = torch.zeros(1)
        torch.save({"posekit": network.spec.to_json(), "state_dict": weights}, folder / "last.ckpt")
        return folder

    return save
