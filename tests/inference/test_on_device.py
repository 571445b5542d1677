"""Preparing, cropping and decoding on tensors give what the NumPy ones do. They run on a CPU too."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import posekit
from posekit.export.parity import pose_errors
from posekit.inference.loading import estimator_of
from posekit.inference.runtimes.torch_runtime import TorchRuntime
from posekit.media.photos import read_photo
from posekit.media.warp import letterbox, warp

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, needs_cuda])]


def noise(seed, height, width):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)


def on_device(estimator, works=True):
    for stage in estimator.stages:
        stage.runtime.works_on_device = works
    return estimator


def watching_inputs(stage, monkeypatch):
    inputs, running = [], stage.runtime.running
    monkeypatch.setattr(
        stage.runtime, "running", lambda batch: inputs.extend(batch.cpu().numpy()) or running(batch)
    )
    return inputs


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["ppn", "ppn_fast"])
def test_pictures_of_any_size_are_fitted_as_opencv_does(lively_network, monkeypatch, kind, device):
    network = lively_network(kind)
    estimator = on_device(estimator_of(network.spec, TorchRuntime(network, device)))
    inputs = watching_inputs(estimator.finder, monkeypatch)
    images = [noise(0, 150, 333), noise(1, 31, 70)[:, ::-1], noise(2, 96, 50), noise(3, 1, 1)]
    found = estimator(images)
    assert len(inputs) == 3 and any(map(len, found)) and not len(found[3])
    for image, given in zip(images, inputs, strict=False):
        assert np.abs(given - letterbox(image, 96, 32)[0].astype(int)).max() <= 1


@pytest.mark.parametrize("device", DEVICES)
def test_crops_that_leave_the_picture_are_cut_as_opencv_does(lively_network, monkeypatch, device):
    network = lively_network("mpn")
    refiner = on_device(estimator_of(network.spec, TorchRuntime(network, device))).refiner
    inputs = watching_inputs(refiner, monkeypatch)
    images, boxes = [noise(0, 80, 120), noise(1, 50, 40)], [[-30, -9, 50, 70, 1], [10.3, 20.7, 90, 66, 1]]
    refiner(images, [np.array([box]) for box in boxes])
    for image, box, given in zip(images, boxes, inputs, strict=True):
        expected = warp(image, refiner.crop_matrix(np.array(box[:4])), refiner.spec.size)
        assert np.abs(given - expected.astype(int)).mean() < 1  # OpenCV 4 rounds places to 1/32 px


@pytest.mark.parametrize("decoding", [{}, {"snap_radius": 5.0, "nms_oks": 0.1}, {"single_person": True}])
@pytest.mark.parametrize("threshold", [0.0, 0.15, 0.99])
def test_the_finder_s_decoders_agree(lively_network, decoding, threshold):
    network = lively_network()
    finder = estimator_of(replace(network.spec, decoding=decoding), TorchRuntime(network, "cpu")).finder
    outputs = finder.runtime(np.stack([noise(seed, 192, 256) for seed in range(3)]))
    batch = finder.tensor_decoder(threshold)(*map(torch.from_numpy, outputs))
    for picture in range(3):
        expected = finder.decode([output[picture] for output in outputs], threshold)
        assert bool(len(expected)) == (threshold < 0.9)
        for name, field in batch._asdict().items():
            found = field[picture][batch.score[picture] >= 0]
            np.testing.assert_allclose(found, getattr(expected, name), rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("decoding", [{}, {"subpixel": "quarter", "blur": 1}])
def test_the_refiner_s_decoders_agree(lively_network, decoding):
    network = lively_network("mpn")
    refiner = estimator_of(replace(network.spec, decoding=decoding), TorchRuntime(network, "cpu")).refiner
    heatmaps = np.random.default_rng(0).random((5, 14, 24, 16), np.float32) ** 8
    heatmaps[0, 0] = 0
    for found, expected in zip(
        refiner.tensor_decoder()(torch.from_numpy(heatmaps)), refiner.decode(heatmaps), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("flip_test", [False, True])
def test_the_bundled_pair_finds_the_same_people(reference_data, device, flip_test):
    files = sorted((reference_data / "lsp" / "images").glob("*.jpg"))[:4]
    photos = [*map(read_photo, files), np.zeros((40, 60, 3), np.uint8)]
    estimator = posekit.load(runtime="torch", device=device, threshold=0.3)
    estimator.refiner = estimator.refiner.with_spec(
        decoding=estimator.refiner.spec.decoding | {"flip_test": flip_test}
    )
    expected, found = (on_device(estimator, works).estimate(photos) for works in (False, True))
    assert list(map(len, found)) == list(map(len, expected)) and sum(map(len, found)) >= 4
    assert np.median(np.concatenate(list(map(pose_errors, expected, found, strict=True)))) < 0.1
