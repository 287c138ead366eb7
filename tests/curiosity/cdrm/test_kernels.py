"""Each fast path against the plain way to get the same answer."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from curiogym.curiosity.cdrm.network import MembershipNetwork
from curiogym.curiosity.cdrm.summary import Summary, exponentiate, moments
from curiogym.curiosity.common.networks import Adam, mlp


def random_network(outputs, joint, min_width=0.1):
    rng = np.random.default_rng(0)
    network = MembershipNetwork([outputs + 2, 16, 16, outputs], 3, joint, min_width, True, rng)
    for weight in network.parameters():
        weight.data += torch.tensor(rng.normal(0, 0.1, weight.shape)).float()
    return network, rng.standard_normal((7, outputs + 2), np.float32)


def test_the_exponential_is_as_exact_as_float32_and_clipped():
    values = np.linspace(-100, 100, 20_001, dtype=np.float32)
    expected = np.exp((2 * values.astype(float)).clip(-60, 3))
    exponentiate(values, 2.0, 3.0)
    np.testing.assert_allclose(values, expected, rtol=1e-5)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize(("outputs", "joint", "min_width"), [(3, True, 0.003), (70, False, 0.1)])
def test_compiled_moments_are_those_of_the_torch_mixture(outputs, joint, min_width, rows):
    network, x = random_network(outputs, joint, min_width)
    with torch.no_grad():
        mixture, mean = network.read(torch.from_numpy(x[:rows]))
    squares = mixture.centre**2 + mixture.width**2 - min_width**2
    spread = ((mixture.log_weight.exp()[:, :, None] * squares).sum(0) - mean**2).sqrt()
    heights = mixture.log_weight + (6 / (2 * np.pi) ** 0.5 / mixture.width).log().sum(2)
    peak = heights.amax(0).sigmoid()[:, None].expand_as(mean)
    units = np.zeros(2 * outputs + 2), np.ones(2 * outputs + 2)
    found = moments(x[:rows], None, *units, Summary(network, 0.0).network)
    for ours, theirs in zip(found, (mean, spread, peak), strict=True):
        np.testing.assert_allclose(ours, theirs.flatten(0, 1).T, atol=2e-5)


@pytest.mark.parametrize("drift", [-100, 100])
def test_moments_ignore_a_drift_that_all_logits_share(drift):
    network, x = random_network(3, True, 0.003)
    units = np.zeros(8), np.ones(8)
    before = moments(x, None, *units, Summary(network, 0.0).network)
    network.biases[-1].data.view(3, -1)[2] += drift
    np.testing.assert_allclose(moments(x, None, *units, Summary(network, 0.0).network), before, atol=1e-3)


def test_some_groups_have_the_mixture_that_they_have_among_all():
    (network, x), groups = random_network(40, False), torch.tensor([31, 2, 17])
    (every, mean), (some, same_mean) = (network.read(torch.from_numpy(x), each) for each in (None, groups))
    torch.testing.assert_close(same_mean, mean)
    for name, part in vars(some).items():
        torch.testing.assert_close(part, getattr(every, name)[:, groups])


@pytest.mark.parametrize("max_norm", [None, 0.1, 1e3])
def test_adam_takes_the_steps_of_torchs_own(max_norm):
    ours = mlp([4, 8, 2], np.random.default_rng(0))
    ours[0].weight.data = ours[0].weight.data.T.contiguous().T
    theirs, x = deepcopy(ours), torch.linspace(-3, 3, 20).view(5, 4)
    optimizer, reference = Adam(ours.parameters(), 0.1), torch.optim.Adam(theirs.parameters(), 0.1)
    for _ in range(5):
        optimizer.step([ours(x).square().mean()], max_norm)
        reference.zero_grad()
        theirs(x).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm or np.inf)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
