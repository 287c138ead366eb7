"""Parameters by name, and the refusal of those that have no effect."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv

from curiogym import credal
from curiogym.credal.returns.parameters import EnvBuilder

pytestmark = pytest.mark.filterwarnings("ignore::curiogym.credal.ConvergenceWarning")


class Shop(gym.Env):
    """One step, which pays the price less the cost and the rent, or with the chance `risk`, -100."""

    observation_space = action_space = gym.spaces.Discrete(2)
    RENT = 0.0

    def __init__(self, price=1.0, risk=0.0, sale=False, discount=0.0, colour=0.0, **extras):
        self.price, self.risk, self.sale, self.discount, self.colour = price, risk, sale, discount, colour
        self.wage, self.tax = 0.0, 2 * extras.get("tax", 0.0)
        self._work_out_cost()

    def _work_out_cost(self):
        self.cost = 3 * self.wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        price = self.price - self.discount if self.sale else self.price
        pay = price - self.cost - self.RENT - self.tax + 0.01 * action * self.np_random.random()
        return 0, -100 if self.np_random.random() < self.risk else pay, True, False, {}


def lower(parameters, env=Shop, policy=lambda _: 0, episodes=300, **options):
    return credal.lower_return(policy, env, parameters, episodes=episodes, **options)


def built(env, **values):
    builder = EnvBuilder(env)
    builder.locate(values, {name: value / 2 for name, value in values.items()})
    return builder(values).unwrapped


# Each parameter's mean runs from 0.2 to 0.8.
@pytest.mark.parametrize(("name", "exact"), [("price", 0.2), ("RENT", 0.2), ("wage", -1.4), ("tax", -0.6)])
def test_arguments_and_attributes_are_found_by_name(name, exact):
    result = lower({name: (0, 1)})
    assert result.value == pytest.approx(exact, rel=0.15)
    assert (result.no_effect, result.n_evals, Shop.RENT) == ((), 300 + 75 + 2, 0)


def test_cart_poles_derived_values_follow_its_attributes():
    pole = built("CartPole-v1", masspole=2.0, length=3.0)
    assert (type(pole), pole.masspole, pole.total_mass, pole.polemass_length) == (CartPoleEnv, 2, 3, 6)
    assert CartPoleEnv().total_mass == 1.1


def test_what_the_users_function_set_is_kept():
    def heavy_cart():
        env = gym.make("CartPole-v1", sutton_barto_reward=True)
        env.unwrapped.masscart = 5.0
        return env

    pole = built(heavy_cart, masspole=2.0)
    assert (pole.masscart, pole.total_mass, pole._sutton_barto_reward) == (5, 7, True)


@pytest.mark.slow
def test_attributes_reach_other_processes():
    options = {"env": "CartPole-v1", "episodes": 64}
    assert lower({"length": (0.2, 2)}, **options) == lower({"length": (0.2, 2)}, processes=2, **options)


@pytest.mark.parametrize(
    ("env", "name", "options", "message"),
    [
        (Shop, "colour", {}, "colour has no effect"),
        (Shop, "discount", {}, "discount has no effect"),
        (Shop, "swallowed", {}, "swallowed has no effect"),
        (Shop, "tip", {"configure": lambda env, tip: None}, "tip has no effect"),
        ("CartPole-v1", "screen_width", {}, "screen_width has no effect"),
        ("FrozenLake-v1", "success_rate", {"env_kwargs": {"is_slippery": False}}, "no effect"),
        ("CartPole-v1", "maspole", {}, "did you mean 'masspole'"),
        (Shop, "sale", {}, "sale is a switch"),
        (lambda: Shop(price=2), "wage", {}, "derives other values from wage"),
        ("Pendulum-v1", "g", {"env_kwargs": {"h": 1}}, "cannot be built.*'h'"),
    ],
)
def test_a_parameter_that_cannot_be_varied_is_refused(env, name, options, message):
    with pytest.raises(ValueError, match=message):
        lower({name: (0, 1)}, env, episodes=50, **options)


def test_neither_a_random_policy_nor_another_parameter_hides_the_lack_of_an_effect():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="colour has no effect"):
        lower({"price": (0, 1), "colour": (0, 1)}, policy=lambda _: rng.integers(2))
    assert lower({"discount": (0, 1)}, env_kwargs={"sale": True}).value == pytest.approx(0.2, abs=0.03)
    assert lower({"colour": (0, 1)}, check_effects=False).value == 1


def test_observations_that_cannot_be_compared_refuse_nothing():
    def tensors(price):
        return gym.wrappers.TransformObservation(Shop(price), lambda obs: torch.zeros(2), None)

    assert lower({"price": (0, 1)}, tensors).value == pytest.approx(0.2, abs=0.03)


def test_the_chance_of_a_rare_event_is_not_refused():
    result = lower({"risk": (0, 1e-5)}, return_range=(-100, 1))
    assert result.no_effect == ("risk",)
    assert "risk showed no effect" in str(result)
    assert result.interval[0] < 1 - 101 * 0.8e-5 < result.interval[1]


@pytest.mark.parametrize(
    ("name", "field", "index"),
    [
        ("body_mass[thigh]", "body_mass", 2),
        ("body_mass", "body_mass", np.s_[1:]),
        ("geom_friction[foot_geom]", "geom_friction", (4, 0)),
        ("geom_friction", "geom_friction", np.s_[:, 0]),
        ("dof_damping[leg_joint]", "dof_damping", 4),
        ("dof_frictionloss[leg_joint]", "dof_frictionloss", 4),
        ("dof_armature[leg_joint]", "dof_armature", 4),
        ("jnt_stiffness[leg_joint]", "jnt_stiffness", 4),
    ],
)
def test_a_mujoco_field_changes_where_it_is_named_and_nowhere_else(name, field, index):
    pytest.importorskip("mujoco")
    expected = getattr(gym.make("Hopper-v5").unwrapped.model, field).copy()
    expected[index] = 0.7
    model = built("Hopper-v5", **{name: 0.7}).model
    assert getattr(model, field).tolist() == expected.tolist()
    assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())


@pytest.mark.parametrize(("name", "value"), [("gravity", 4.0), ("gravity", -4.0), ("gravity[z]", -4.0)])
def test_a_hopper_in_the_air_falls_with_the_given_gravity(name, value):
    pytest.importorskip("mujoco")
    env = built("Hopper-v5", **{name: value}, reset_noise_scale=0.0)
    env.reset(seed=0)
    env.step(np.zeros(3))
    assert env.data.qvel[1] == pytest.approx(-4 * env.dt)


def test_a_heavy_pole_is_the_pendulums_worst_case():
    pytest.importorskip("mujoco")
    options = {"policy": lambda obs: 2 * obs[1:2] + 0.2 * obs[3:], "max_steps": 100, "return_range": (0, 100)}
    result = lower({"body_mass[pole]": (1, 31)}, "InvertedPendulum-v5", episodes=100, **options)
    assert result.argmin["body_mass[pole]"]["mean"] > 22
    assert result.interval[1] < 80


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"geom_friction[floor]": (0.1, 1.9)}, "no effect"),  # a contact takes the foot's 2, which is greater
        ({"body_mass[torsoo]": (1, 2)}, r"did you mean 'body_mass\[torso\]'"),
        ({"body_mass[torso]": (-2, -1)}, "cannot be negative"),
    ],
)
def test_a_bad_mujoco_parameter_is_refused(parameters, message):
    pytest.importorskip("mujoco")
    with pytest.raises(ValueError, match=message):
        lower(parameters, "Hopper-v5", lambda _: np.zeros(3), episodes=50, max_steps=20)
