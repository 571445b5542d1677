import pytest
import torch

from posekit.methods.mpn.blocks import Mpb, StepBlock


def test_steps_are_wired_as_in_rsn():
    torch.manual_seed(0)
    steps, x = StepBlock(16), torch.randn(2, 16, 6, 4)
    s1, s2, s3, s4 = steps.spread(x).split(4, dim=1)
    (c11,), (c21, c22), (c31, c32, c33), (c41, c42, c43, c44) = steps.rows
    o11 = c11(s1)
    o21 = c21(s2 + o11)
    o22 = c22(o21)
    o31 = c31(s3 + o21)
    o32 = c32(o31 + o22)
    o33 = c33(o32)
    o44 = c44(c43(c42(c41(s4 + o31) + o32) + o33))
    torch.testing.assert_close(steps(x), steps.merge(torch.cat([o11, o22, o33, o44], dim=1)))


@pytest.mark.parametrize("training", [True, False])
def test_an_mpb_is_the_sum_of_its_blocks(training):
    torch.manual_seed(0)
    mpb, f, stem = Mpb(16, residual=False).train(training), torch.rand(2, 16, 8, 6), torch.rand(2, 16, 8, 6)
    x = torch.relu(mpb.coarse(f) + f.reshape(2, 16, 4, 2, 3, 2).mean((3, 5)) / 2)
    x = x.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
    y = torch.relu(mpb.fine(x) + x)
    torch.testing.assert_close(mpb(f), x + y)
    torch.testing.assert_close(mpb(f, stem), stem + y)


def test_32_mpbs_keep_the_features_scale():
    torch.manual_seed(0)
    features = torch.rand(2, 8, 8, 8)
    assert 0.25 < torch.nn.Sequential(*(Mpb(8, residual=False) for _ in range(32)))(features).mean() < 5
