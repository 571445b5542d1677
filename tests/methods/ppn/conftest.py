import numpy as np
import pytest
import torch

from posekit.core.spec import ModelSpec
from posekit.methods.ppn.network import PpnNetwork
from posekit.sampling.sample import ABSENT, LABELLED, Sample


@pytest.fixture(scope="session")
def small_ppn():
    def make(skeleton, side=384, decoding=None, **architecture):
        torch.manual_seed(0)
        spec = ModelSpec(
            "ppn", "test_resnet", {"widths": [8, 8]} | architecture, decoding or {}, skeleton, (side, side)
        )
        return PpnNetwork(spec)

    return make


@pytest.fixture(scope="session")
def batch_of():
    """One picture's people as a batch."""

    def make(xy, labelled, boxes, side=384):
        state = np.where(labelled, LABELLED, ABSENT).astype(np.uint8)
        image, trusted = np.zeros((side, side, 3), np.uint8), np.ones((side // 8, side // 8), np.uint8)
        fields = (image, np.float32(xy), state, np.float32(boxes), np.zeros(len(xy), np.float32), trusted)
        return Sample(*(torch.from_numpy(field)[None] for field in fields))

    return make
