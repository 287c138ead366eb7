"""The `paper` preset against the paper's text, written out one candidate at a time with autograd."""

import numpy as np
import pytest
import torch

from curiogym.curiosity import CDRM
from curiogym.curiosity.cdrm import Langevin
from curiogym.curiosity.cdrm.langevin import plain_loss
from curiogym.envs.datasets import toy

CHAINS = Langevin(samples=12, steps=8, step_size=0.5, noise=0.1)
DATA = toy(rows=200)


@pytest.fixture(scope="module")
def model():
    chains = Langevin(samples=8, steps=2, step_size=0.1, noise=0.01)
    model = CDRM(
        0, "paper", hidden=(32, 32), fit_steps=300, negatives=chains, inference=CHAINS, negative_inputs=False
    )
    return model.fit(DATA.x, DATA.y)


def standard(values, data):
    return torch.tensor((values - data.mean()) / data.std()).float()


def phi(model, x, y):
    return model.head.network.layers(torch.stack([x, y]))[0].sigmoid().clamp(1e-6, 1 - 1e-6)


def chains(model, x):
    """Lines 1 to 4 of Algorithm 1: for each step, each candidate and its phi."""
    generator = torch.Generator().manual_seed(0)
    low, high = standard(DATA.y.min(), DATA.y), standard(DATA.y.max(), DATA.y)
    ys, history = list(low + (high - low) * torch.rand(CHAINS.samples, generator=generator)), []
    for _ in range(CHAINS.steps):
        for i, noise in enumerate(CHAINS.noise * torch.randn(CHAINS.samples, generator=generator)):
            y = ys[i].clone().requires_grad_()
            (gradient,) = torch.autograd.grad(phi(model, x, y), y)
            ys[i] = (ys[i] + CHAINS.step_size * gradient + noise).clamp(low, high)
        history.append([(y.item(), phi(model, x, y).item()) for y in ys])
    return history


def kde(x):
    return np.exp(-0.5 * ((x - DATA.x) / (0.1 * np.ptp(DATA.x))) ** 2).mean()


@pytest.mark.parametrize("x", [-0.9, -0.5, 0.1, 0.8])
def test_algorithm_1_and_equation_5(model, x):
    history = chains(model, standard(x, DATA.x))
    valid = {y * DATA.y.std() + DATA.y.mean(): rho for step in history for y, rho in step if rho > 0.4}
    densities = [kde(point) for point in DATA.x]
    base = 1 / (1 + np.exp((kde(x) - np.mean(densities)) / np.std(densities)))
    wobble = np.std([np.mean([rho for _, rho in step]) for step in history])

    estimate = model.predict([x])
    assert estimate.prediction[0] == pytest.approx(max(valid, key=valid.get), abs=1e-3)
    assert estimate.epistemic[0] == pytest.approx((base + (1 - max(valid.values())) * wobble) / 2, abs=1e-4)
    assert estimate.aleatoric[0] == pytest.approx(np.std(list(valid)), abs=1e-3)
    assert model.valid_set([x])[0] == pytest.approx(sorted(valid), abs=1e-3)
    assert set(model.sample([x], 20)[0]) <= set(model.valid_set([x])[0])


def test_the_loss_and_its_gradient(model):
    x, y = standard(DATA.x[0, 0], DATA.x), standard(DATA.y[0], DATA.y)
    negatives = [phi(model, x, torch.tensor(candidate)) for candidate, _ in chains(model, x)[-1]]
    expected = -torch.log(phi(model, x, y) + 1e-6) - torch.log(1 - torch.stack(negatives) + 1e-6).mean()
    generator = torch.Generator().manual_seed(0)
    loss, _ = plain_loss(model.head.network(x.view(1, 1)), y.view(1, 1, 1), CHAINS, generator)
    ours, theirs = (
        torch.autograd.grad(each, list(model.head.network.parameters())) for each in (loss, expected)
    )
    torch.testing.assert_close((loss, ours), (expected, theirs), atol=1e-3, rtol=1e-3)


def test_it_learns_the_curve(model):
    assert model.predict([-0.7]).prediction == pytest.approx([np.sin(-0.7)], abs=0.1)
    assert model.modes([-0.7]).value[0, 0] == pytest.approx(np.sin(-0.7), abs=0.15)


def test_negatives_that_move_x_empty_the_valid_set_where_there_is_no_data(model):
    settings = vars(model.settings) | {"negative_inputs": True, "fit_steps": 500}
    epistemic = CDRM(0, **settings).fit(DATA.x, DATA.y).predict([-0.7, 0.7, 0, 1.4]).epistemic
    assert (epistemic == 1).tolist() == [False, False, True, True]
    assert (model.predict([0, 1.4]).epistemic < 1).all()


def test_an_empty_valid_set_means_no_data():
    model = CDRM(0, "paper", fit_steps=1, inference=CHAINS, alpha=0.9999).fit(DATA.x, DATA.y)
    estimate = model.predict([0.5])
    assert estimate.epistemic == 1
    assert np.isnan([estimate.prediction, estimate.aleatoric, model.sample([0.5])[0]]).all()
    assert model.valid_set([0.5])[0].shape == (0,)
