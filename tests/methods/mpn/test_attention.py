import pytest
import torch

from posekit.core.errors import PosekitError
from posekit.methods import plugins
from posekit.methods.mpn.attention import build_attention


def shuffled(f):
    """Eq. 4: channel n of group g moves to place g of group n."""
    return f + f[:, [group * 26 + n for n in range(26) for group in range(4)]]


def spatially_weighted(f, sam):
    """Eq. 5 and 6."""
    layer = sam.spatial[0]
    alpha = torch.sigmoid(torch.einsum("c,bchw->bhw", layer.weight.flatten(), f) + layer.bias)
    return f * (alpha[:, None] + 1)


def channel_weighted(f, sam):
    """Eq. 7 to 9."""
    first, second = sam.channel[1], sam.channel[3]
    z = f.sum((2, 3)) / (f.shape[2] * f.shape[3])
    hidden = torch.relu(z @ first.weight[..., 0, 0].T + first.bias)
    beta = torch.sigmoid(hidden @ second.weight[..., 0, 0].T + second.bias)
    return f * (beta[..., None, None] + 1)


def test_sam_equals_the_papers_equations():
    torch.manual_seed(0)
    f = torch.randn(2, 104, 6, 5)
    a, b = build_attention("sam_a", 104), build_attention("sam_b", 104)
    torch.testing.assert_close(a(f), channel_weighted(shuffled(spatially_weighted(f, a)), a))
    torch.testing.assert_close(b(f), channel_weighted(spatially_weighted(shuffled(f), b), b))


@pytest.mark.parametrize("name", ["sam_a", "sam_b"])
def test_sam_has_21945_parameters(name):
    assert sum(weight.numel() for weight in build_attention(name, 104).parameters()) == 21_945


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(PosekitError, match="sam_a, sam_b, prm, scarb"):
        build_attention("sam", 8)


def test_a_plugin_needs_leave_and_must_be_a_layer(tmp_path, monkeypatch):
    (tmp_path / "own_attention.py").write_text(
        "from torch import nn\n"
        "class Gate(nn.Conv2d):\n"
        "    def __init__(self, channels):\n"
        "        super().__init__(channels, channels, 1)\n"
        "class Needy(nn.Conv2d): ...\n"
        "def helper(channels): ...\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_allowed", set())
    with pytest.raises(PosekitError, match="trust"):
        build_attention("own_attention.Gate", 8)
    plugins.allow(["own_attention"])
    assert build_attention("own_attention.Gate", 8).in_channels == 8
    with pytest.raises(PosekitError, match="subclass"):
        build_attention("own_attention.helper", 8)
    with pytest.raises(PosekitError, match="channel count"):
        build_attention("own_attention.Needy", 8)
