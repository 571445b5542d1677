from dataclasses import replace

import pytest
import torch

from posekit import PosekitError, Skeleton
from posekit.lightning.initial_weights import starting_network
from posekit.lightning.start import Start, choose_start
from posekit.methods import backbone

OWN = Skeleton.create(["tail", "left_wrist", "right_ankle"])


@pytest.mark.parametrize("kind", ["ppn_fast", "mpn"])
def test_joints_carry_over_by_name(lively_network, run_of, kind):
    source = lively_network(kind)
    spec = replace(source.spec, skeleton=OWN)
    network, origin = starting_network(choose_start(str(run_of(source)), spec), spec)
    assert "carried over: left_wrist, right_ankle; new joints: tail" in origin
    images = torch.randint(255, (1, 96, 64, 3), dtype=torch.uint8)
    first = kind != "mpn"  # a PPN's first map is the person's
    before, after = source(images)[0][:, first:], network.eval()(images)[0][:, first:]
    torch.testing.assert_close(after[:, 1:], before[:, OWN.positions_in(source.spec.skeleton)[1:]])


def test_a_run_is_named_by_its_folder_and_unchanged_joints_are_not_listed(lively_network, run_of):
    source = lively_network("mpn")
    folder = run_of(source)
    _, origin = starting_network(choose_start(str(folder), source.spec), source.spec)
    assert origin == f"the run in {folder}; all joints carried over"


def test_a_model_of_another_kind_is_refused(lively_network, run_of):
    start = Start("model", run_of(lively_network("mpn")) / "last.ckpt")
    with pytest.raises(PosekitError, match="Choose the same model="):
        starting_network(start, lively_network().spec)


def test_a_head_that_does_not_fit_is_not_said_to_carry_over(lively_network, run_of):
    source = lively_network("mpn")
    spec = replace(source.spec, architecture=source.spec.architecture | {"head_width": 5})
    assert "without its last layer" in starting_network(choose_start(str(run_of(source)), spec), spec)[1]
    with pytest.raises(PosekitError, match="has no backbone"):
        choose_start("trunk.safetensors", replace(spec, backbone=None))


def test_a_failed_download_names_the_way_out(lively_network, monkeypatch):
    def unreachable(*args, **options):
        raise OSError("no route to the hub")

    spec = lively_network().spec
    monkeypatch.setattr(backbone.timm.models._builder, "load_pretrained", unreachable)
    with pytest.raises(PosekitError, match=r"no route to the hub\n.*--init random"):
        starting_network(Start("imagenet"), spec)


def test_a_local_file_replaces_the_download(lively_network, tmp_path):
    published = backbone.timm.create_model("test_resnet")
    torch.save(published.state_dict(), tmp_path / "trunk.pth")
    spec = lively_network().spec
    network, _ = starting_network(choose_start(str(tmp_path / "trunk.pth"), spec), spec)
    assert torch.equal(network.backbone.trunk.layer4[0].conv1.weight, published.layer4[0].conv1.weight)
