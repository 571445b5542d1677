import numpy as np
import pytest
import torch

from posekit.core.errors import PosekitError
from posekit.core.options import checked_options, option_values
from posekit.core.skeletons import COCO, LSP
from posekit.core.spec import ModelSpec
from posekit.export.graph import build_graph
from posekit.inference.networks import load_network
from posekit.inference.runtimes.onnx_runtime import OnnxRuntime
from posekit.methods.mpn.decode import decode
from posekit.methods.mpn.loss import heatmap_losses
from posekit.methods.mpn.network import MpnNetwork
from posekit.methods.mpn.options import MpnArchitecture, MpnDecoding, MpnLoss
from posekit.methods.mpn.targets import build_targets
from posekit.sampling.sample import LABELLED, Sample

TINY = {"blocks": 2, "width": 16, "head_width": 16, "pyramid_widths": [16, 16]}
VARIANTS = {
    **{name: {"attention": name} for name in ("none", "sam_a", "sam_b", "prm", "scarb")},
    "skip": {"connection": "skip"},
    "convolutional": {"backbone": "test_resnet", "size": (64, 96)},
    "convolutional_at_16s": {"backbone": "test_resnet", "size": (48, 80)},
    "transformer": {"backbone": "test_vit", "size": (48, 80)},
}


def tiny(backbone=None, size=(48, 64), skeleton=LSP, **architecture):
    torch.manual_seed(0)
    options = option_values(
        checked_options(MpnArchitecture, TINY | {"residual": bool(backbone)} | architecture)
    )
    return MpnNetwork(ModelSpec("mpn", backbone, options, {}, skeleton, size))


def random_batch(network, count):
    (width, height), joints = network.spec.size, len(network.spec.skeleton)
    images = torch.randint(256, (count, height, width, 3), dtype=torch.uint8)
    xy = (0.2 + 0.6 * torch.rand(count, 1, joints, 2)) * torch.tensor([width, height])
    return Sample(images, xy, torch.full((count, 1, joints), LABELLED, dtype=torch.uint8), None, None, None)


def train(network, batch, steps, rate):
    optimiser = torch.optim.Adam(network.parameters(), rate)
    for _ in range(steps):
        optimiser.zero_grad()
        sum(network.losses(batch, {}).values()).backward()
        optimiser.step()
    return network.eval()


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_trains_at_batch_1_exports_and_loads_back(variant, tmp_path):
    network = tiny(**VARIANTS[variant])
    train(network, random_batch(network, 1), steps=1, rate=0.01)
    idle = [name for name, weight in network.named_parameters() if weight.grad is None]
    assert not idle
    assert all(weight.grad.isfinite().all() for weight in network.parameters())

    path = tmp_path / "model.onnx"
    path.write_bytes(build_graph(network).SerializeToString())
    assert b"training_heads" not in path.read_bytes()
    images = random_batch(network, 3).image
    with torch.no_grad():
        (maps,) = network(images)
        torch.testing.assert_close(load_network(path)(images)[0], maps)
    assert maps.shape == (3, 14, images.shape[1] // 4, images.shape[2] // 4)
    exported = OnnxRuntime(path.read_bytes(), threads=1)(images.numpy())[0]
    np.testing.assert_allclose(exported, maps, atol=1e-3 * maps.std().item())


@pytest.mark.parametrize("backbone", [None, "test_resnet"])
def test_it_learns_where_the_joints_are(backbone):
    network = tiny(backbone, (64, 64), blocks=1, width=32, head_width=32)
    batch = random_batch(network, 1)
    with torch.no_grad():
        (untrained,) = network(batch.image)
    train(network, batch, steps=80, rate=0.01).train()
    with torch.no_grad():
        (trained,) = network(batch.image)
    before, after = (
        np.linalg.norm(decode(maps.numpy(), MpnDecoding())[0] - batch.xy[:, 0].numpy(), axis=-1).mean()
        for maps in (untrained, trained)
    )
    assert after < 1.5 < 10 < before


def test_the_loss_never_reads_the_labels_on_the_host():
    """Meta tensors have no values, so whatever a CUDA graph could not hold raises."""

    batch = Sample(*(part if part is None else part.to("meta") for part in random_batch(tiny(), 2)))
    maps = torch.empty(2, 14, 16, 12, device="meta")
    terms = heatmap_losses(maps, [maps], build_targets(batch, MpnLoss(), maps), MpnLoss(), logits=True)
    assert all(term.is_meta and term.shape == () for term in terms.values())


def test_the_loss_stays_float32_under_autocast():
    network = tiny(logits=True)
    batch = random_batch(network, 2)
    exact = network.losses(batch, {})
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(network.losses(batch, {}), exact, rtol=0.02, atol=0)


def test_the_papers_network_has_the_size_of_its_reading():
    with torch.device("meta"):
        network = MpnNetwork(ModelSpec("mpn", None, {"blocks": 32}, {}, COCO, (192, 256)))
    step_block = 2 * (104 * 104 + 2 * 104) + 10 * (26 * 26 * 9 + 2 * 26)
    assert sum(weight.numel() for weight in network.blocks.parameters()) == 32 * 2 * step_block
    assert len(network.training_heads) == 32


def test_joint_rows_name_all_that_depends_on_the_skeleton():
    lsp, coco = tiny(), tiny(skeleton=COCO).state_dict()
    differing = {name for name, weight in lsp.state_dict().items() if weight.shape != coco[name].shape}
    assert lsp.joint_rows() == {name: list(LSP.names) for name in differing}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"size": (50, 64)}, "multiples of 8"),
        ({"size": (56, 64), "backbone": "test_resnet"}, "multiples of 16"),
        ({"width": 18}, "multiple of 4"),
        ({"blocks": 0}, "greater than or equal to 1"),
        ({"connection": "dense"}, "'cascade' or 'skip'"),
    ],
)
def test_a_mistaken_setting_is_named(mistake, message):
    with pytest.raises(PosekitError, match=message):
        tiny(**mistake)
