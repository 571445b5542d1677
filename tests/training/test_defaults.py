import os
import subprocess
import sys

import numpy as np
import pytest

from posekit import PosekitError, Skeleton
from posekit.lightning.options import Schedule
from posekit.methods.registry import method_named
from posekit.training.config import compose_config
from posekit.training.length import Length, run_length


@pytest.mark.parametrize(
    ("overrides", "box", "expected"),
    [
        ([], (300, 600), (160, 160)),
        ([], (140, 290), (320, 320)),
        ([], (10, 20), (512, 512)),
        (["model=mpn"], (100, 200), (192, 256)),
        (["model=mpn"], (200, 100), (256, 256)),
        (["model=mpn", "size=[64,96]"], (200, 100), (64, 96)),
    ],
)
def test_the_size_suits_the_people(labelled, overrides, box, expected):
    split = labelled(Skeleton.create(["a", "b"]), [np.array([[[0, 0], box]])])
    config = compose_config(overrides)
    method = method_named(config.model.method)
    assert method.input_size(config.size, method.Architecture(**config.model.architecture), split) == expected


def test_the_users_length_beats_the_recipes():
    def length(*overrides):
        return run_length(compose_config(["experiment=ppn_mpii", *overrides]), 27_100)

    assert length() == Length(steps=260_000)
    assert length("epochs=422").steps == pytest.approx(260_000, rel=0.01)  # as the paper says
    assert length("minutes=5").progress(step=1, seconds=150) == 0.5
    with pytest.raises(PosekitError, match="steps and minutes"):
        length("minutes=5", "steps=3")


def test_the_papers_schedule_is_equation_17():
    config = compose_config(["experiment=ppn_mpii"])
    for step in (0, 1000, 200_000):
        factor = Schedule(config.schedule.warmup, config.schedule.decay).factor(step / 260_000)
        assert config.optimizer.lr * factor == pytest.approx(0.007 * (1 - step / 260_000))


@pytest.mark.skipif(sys.platform != "linux", reason="PyTorch uses GNU OpenMP only on Linux")
def test_the_command_shortens_openmps_spinning_before_pytorch_loads_it(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-m", "posekit", "train", "--data", "missing"]

    ended = subprocess.run(
        command,
        env=environment | {"OMP_DISPLAY_ENV": "verbose"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert "GOMP_SPINCOUNT = '1000'" in ended.stderr
