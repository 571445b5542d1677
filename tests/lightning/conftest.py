import pytest
import pytorch_lightning as pl

from posekit.datasets.figures import write_figures


@pytest.fixture(scope="session")
def figures(tmp_path_factory):
    return write_figures(tmp_path_factory.mktemp("data") / "coco", train=12, val=9, side=96)


@pytest.fixture
def trainer_with(tmp_path):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    quiet |= {"enable_checkpointing": False, "accelerator": "cpu", "default_root_dir": tmp_path}
    return lambda **options: pl.Trainer(**quiet | options)
