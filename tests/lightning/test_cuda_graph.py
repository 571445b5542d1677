"""The check of a replayed pass, with stand-ins for the recording, since a CPU has no graphs."""

import pytest
import torch
from torch import nn

from posekit.lightning.cuda_graph import GraphedPass
from posekit.sampling.sample import Sample


def descend(record, steps=6):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 1))
    batches = [Sample(*[torch.randn(16, 4)] * 6) for _ in range(steps)]
    optimizer = torch.optim.SGD(network.parameters(), 0.1)

    def losses(batch):
        return {"error": (network(batch.image).float() - batch.xy[:, :1]).square().mean()}

    with torch.autocast("cpu", torch.bfloat16, cache_enabled=record is not None):
        graphed = record and GraphedPass(losses, network, Sample(*[torch.ones(16, 4)] * 6), record)
        for batch in batches:
            if graphed:
                graphed(batch)
            else:
                optimizer.zero_grad()
                losses(batch)["error"].backward()
            optimizer.step()
    return graphed, torch.cat([value.flatten() for value in network.state_dict().values()])


def test_a_faithful_replay_is_kept_and_its_checks_leave_no_trace():
    graphed, weights = descend(lambda run: (run(), run)[1])
    assert graphed.replay is not None and torch.equal(weights, descend(None)[1])


def test_a_stale_replay_is_dropped_before_it_does_harm():
    def stale(run):
        terms = run()
        return lambda: terms

    with pytest.warns(UserWarning, match="differs from an eager step"):
        graphed, weights = descend(stale)
    assert graphed.replay is None and torch.equal(weights, descend(None)[1])


def test_a_failed_recording_trains_eagerly():
    def failing(run):
        raise RuntimeError("operation not permitted when stream is capturing")

    with pytest.warns(UserWarning, match="without a CUDA graph"):
        assert torch.equal(descend(failing)[1], descend(None)[1])
