"""Hugging Face models: the real DETR, and a tiny ViTPose against transformers' own processing."""

import numpy as np
import pytest
import torch

import posekit
from posekit.core.skeletons import COCO
from posekit.datasets.figures import scene, write_figures
from posekit.inference.hub import VitPoseTeacher
from posekit.media.photos import read_photo
from posekit.methods.heatmaps import cells_to_pixels, locate_peaks

transformers = pytest.importorskip("transformers")
DETR = "hf:facebook/detr-resnet-50"
BOXES = np.array([[40.0, 30, 120, 190], [100, 60, 220, 150]])


@pytest.fixture(scope="module")
def vitpose(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "out_indices": [1]}
    backbone = transformers.VitPoseBackboneConfig(image_size=[128, 96], **sizes)
    names = [name.title().replace("Left", "L").replace("Right", "R") for name in COCO.names]
    config = transformers.VitPoseConfig(backbone_config=backbone, id2label=dict(enumerate(names)))
    model, folder = transformers.VitPoseForPoseEstimation(config).eval(), tmp_path_factory.mktemp("vitpose")
    model.save_pretrained(folder)
    transformers.VitPoseImageProcessor(size={"height": 128, "width": 96}).save_pretrained(folder)
    return folder


def theirs(folder):
    model = transformers.VitPoseForPoseEstimation.from_pretrained(folder, use_kernels=False)
    return transformers.AutoImageProcessor.from_pretrained(folder), model


def as_coco_boxes():
    return [np.hstack([BOXES[:, :2], BOXES[:, 2:] - BOXES[:, :2]]).tolist()]


def test_vitpose_sees_the_crops_that_its_processor_makes(vitpose):
    (processor, model), image = (
        theirs(vitpose),
        np.pad(scene(np.random.default_rng(0))[0], ((0, 40), (0, 40), (0, 0))),
    )
    refiner = posekit.load(vitpose, device="cpu").refiner
    assert refiner.spec.skeleton == COCO and refiner.spec.size == (96, 128)
    with torch.no_grad():
        expected = model(**processor(image, boxes=as_coco_boxes(), return_tensors="pt")).heatmaps.numpy()
    actual = refiner.heatmaps([(image, refiner.crop_matrix(box)) for box in BOXES])
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.999


def gaussian_maps():
    centres = np.random.default_rng(0).uniform(5, 18, (2, 17, 2, 1, 1))
    rows, columns = np.mgrid[:32, :24]
    return np.exp(-((columns - centres[:, :, 0]) ** 2 + (rows - centres[:, :, 1]) ** 2) / 8).astype(
        np.float32
    )


def test_vitposes_heatmaps_give_the_joints_that_its_processor_does(vitpose):
    maps, refiner = gaussian_maps(), posekit.load(vitpose, device="cpu", decoding={"oks_nms": None}).refiner
    refiner.heatmaps = lambda views: maps
    (poses,) = refiner([np.zeros((300, 300, 3), np.uint8)], [np.column_stack([BOXES, [1, 1]])])
    outputs = transformers.models.vitpose.modeling_vitpose.VitPoseEstimatorOutput(heatmaps=torch.tensor(maps))
    (expected,) = theirs(vitpose)[0].post_process_pose_estimation(outputs, as_coco_boxes())
    np.testing.assert_allclose(poses.xy, [person["keypoints"] for person in expected], atol=0.05)
    np.testing.assert_allclose(poses.confidence, [person["scores"] for person in expected], atol=1e-5)


def test_as_a_teacher_its_peaks_stay_on_their_pixels(vitpose):
    maps, teacher = gaussian_maps(), VitPoseTeacher(vitpose)
    teacher.network.forward = lambda images: (torch.tensor(maps),)
    taught = cells_to_pixels(locate_peaks(teacher(None)[0].numpy(), 1, "dark")[0])
    np.testing.assert_allclose(taught, posekit.load(vitpose, device="cpu").refiner.decode(maps)[0], atol=0.1)


def test_vitpose_teaches_a_run_and_cannot_be_exported(vitpose, tmp_path):
    figures = write_figures(tmp_path / "figures", train=4, val=2, side=96)
    recipe = [
        "model=mpn",
        "model.architecture.blocks=1",
        "size=[96,128]",
        "steps=1",
        "batch_size=2",
        "logger=csv",
    ]
    alone, taught = (
        posekit.train(figures, recipe, tmp_path / str(bool(own)), teacher=own) for own in (None, vitpose)
    )
    assert (alone.folder / "metrics.csv").read_text().splitlines()[1:4] != (
        taught.folder / "metrics.csv"
    ).read_text().splitlines()[1:4]
    with pytest.raises(posekit.PosekitError, match="Hugging Face model"):
        posekit.export_onnx(vitpose)


def test_detr_finds_the_people_of_a_real_photo_for_the_refiner(reference_data):
    split = posekit.load_dataset(reference_data / "coco").splits["train"]
    photo = int(np.flatnonzero((split.posed_counts == 2) & (split.sizes.max(axis=1) == 640))[0])
    estimator = posekit.load(DETR, size=480, device="cpu")
    poses, truth = estimator(read_photo(split.files[photo])), split.boxes[split.people(photo)]
    assert poses.skeleton.names == COCO.names
    gaps = abs(poses.boxes[:, None] - truth).max(axis=-1).min(axis=0)
    assert (gaps < 0.1 * (truth[:, 2:] - truth[:, :2]).max(axis=1)).all()
    assert not len(estimator(np.full((64, 64, 3), 128, np.uint8)))


def test_a_folder_that_holds_no_such_model_is_named(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(posekit.PosekitError, match="as an object detector or a ViTPose"):
        posekit.load(tmp_path)
