import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecEnvWrapper
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_tasks import Script

from curiogym.agents import CuriosityLogger
from curiogym.agents.pictures import maps_figure
from curiogym.curiosity import CuriosityWrapper, VecCuriosity


class Infos(BaseCallback):
    def _on_training_start(self):
        self.seen = []

    def _on_step(self):
        self.seen += map(dict, self.locals["infos"])
        return True


class Interrupt(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 100:
            raise KeyboardInterrupt
        return True


class Opaque(VecEnvWrapper):
    """Like SuperSuit's vector envs, it is not SB3's own underneath, and shows no attributes of its envs."""

    unwrapped = has_attr = None

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


def events(folder):
    (run,) = {file.parent for file in folder.rglob("events.*")}
    return EventAccumulator(str(run), {"histograms": 0}).Reload()


def stock_ppo(env, policy="MlpPolicy", **options):
    return PPO(policy, env, n_steps=64, n_epochs=1, seed=0, **options)


def test_the_event_file_matches_the_infos(tmp_path):
    env, infos = VecCuriosity(make_vec_env(Script, 4), seed=0), Infos()
    model = stock_ppo(env, tensorboard_log=str(tmp_path)).learn(768, [CuriosityLogger(every=512), infos])
    logged = events(tmp_path)
    last = {
        key: np.array([info[key] for info in infos.seen[512:]])
        for key in ("epistemic", "aleatoric", "task_reward", "intrinsic_reward")
    }
    expected = {
        "curiosity/epistemic": last["epistemic"].mean(),
        "curiosity/aleatoric": last["aleatoric"].mean(),
        "curiosity/masked_share": env.curiosity.bonus.world.masked.mean(),
        "reward/task_mean": 0.25,
        "reward/intrinsic_mean": last["intrinsic_reward"].mean(),
        "reward/intrinsic_to_task": np.abs(last["intrinsic_reward"]).mean() / 0.25,
        "model/contrastive_loss": env.curiosity.losses["contrastive_loss"],
        "langevin/negative_phi": env.curiosity.losses["negative_phi"],
    }
    for tag, value in expected.items():
        assert [event.step for event in logged.Scalars(tag)] == [512, 768]
        assert logged.Scalars(tag)[-1].value == pytest.approx(value, rel=1e-4), tag
    assert 0 < logged.Scalars("time/bonus_share")[-1].value < 1
    histogram = logged.Histograms("histograms/epistemic")[-1].histogram_value
    assert (histogram.num, histogram.sum) == pytest.approx((256, last["epistemic"].sum()), rel=1e-4)
    pictures = {"maps/visits", "maps/epistemic", "maps/aleatoric", "features/aleatoric_and_mask"}
    assert set(logged.Tags()["images"]) == pictures
    assert {"settings/text_summary", "custom_scalars__config__"} <= set(logged.Tags()["tensors"])
    assert not env.curiosity.listeners
    model.save(tmp_path / "agent")
    assert PPO.load(tmp_path / "agent").num_timesteps == 768


def test_a_rare_bonus_shows_in_an_off_policy_run_whose_episode_never_ends(tmp_path):
    inner = make_vec_env(Script, 1, env_kwargs={"length": -1, "continuous": True})
    env = VecCuriosity(inner, bonus="toy_tasks:Rare", normalize=False, weight=1, warmup=0)
    SAC("MlpPolicy", env, learning_starts=999, buffer_size=999).learn(
        400, CuriosityLogger(200, log_dir=tmp_path)
    )
    logged = events(tmp_path / "SAC_1")
    assert [event.value for event in logged.Scalars("reward/intrinsic_mean")] == pytest.approx([0.01, 0.01])
    assert [event.value for event in logged.Scalars("reward/intrinsic_max")] == [1, 1]
    assert logged.Scalars("model/made_up_loss")[-1].value == 7


def test_images_get_overlays_and_other_outputs_get_scalars(tmp_path, capsys):
    env = VecCuriosity(make_vec_env("curiogym/Room-v0", 2, env_kwargs={"observation": "pixels"}), seed=0)
    model = stock_ppo(env, policy_kwargs={"net_arch": []})
    model.set_logger(configure(str(tmp_path), ["stdout", "csv", "json", "tensorboard"]))
    model.learn(128, CuriosityLogger(every=64))
    assert {"features/obs_aleatoric", "features/obs_mask", "maps/visits"} <= set(
        events(tmp_path).Tags()["images"]
    )
    assert "curiosity/epistemic" in (tmp_path / "progress.csv").read_text()
    assert "intrinsic_mean" in capsys.readouterr().out


@pytest.mark.parametrize("key", ["obs", "view"])
def test_an_image_may_be_flattened_between_the_bonus_and_the_agent(tmp_path, key):
    env = gym.make("curiogym/Room-v0", observation="pixels")
    if key == "view":
        space = gym.spaces.Dict(view=env.observation_space)
        env = gym.wrappers.TransformObservation(env, lambda image: {"view": image}, space)
    env = gym.wrappers.FlattenObservation(CuriosityWrapper(env, seed=0))
    stock_ppo(env, policy_kwargs={"net_arch": []}).learn(64, CuriosityLogger(log_dir=tmp_path))
    assert f"features/{key}_mask" in events(tmp_path).Tags()["images"]


@pytest.mark.parametrize(("axes", "message"), [((0,), "two features"), ((0, 3), "does not see 3")])
def test_bad_axes_are_refused_before_training(axes, message):
    model = stock_ppo(VecCuriosity(make_vec_env("CartPole-v1", 2), ignore=[3]))
    with pytest.raises(ValueError, match=message):
        model.learn(128, CuriosityLogger(axes=axes, log_dir=None))
    assert model.num_timesteps == 0


def test_maps_take_any_two_features_and_go_on_over_several_calls():
    logger = CuriosityLogger(axes=("obs[3]", 1), log_dir=None)
    model = stock_ppo(VecCuriosity(make_vec_env("CartPole-v1", 2), seed=0))
    model.learn(128, logger).learn(128, logger, reset_num_timesteps=False)
    assert logger.maps().labels.tolist() == ["obs[3]", "obs[1]"]
    assert logger.maps().visits.sum() == pytest.approx(256)


def test_instalments_share_a_folder_and_a_new_start_gets_its_own(tmp_path):
    model = stock_ppo(VecCuriosity(make_vec_env(Script, 1), seed=0))
    for reset in False, False, True:
        logger = CuriosityLogger(pictures=False, log_dir=tmp_path)
        model.learn(64, logger, tb_log_name="mine", reset_num_timesteps=reset)
    logged = {run.name: events(run).Scalars("reward/weight") for run in tmp_path.iterdir()}
    assert {name: [e.step for e in each] for name, each in logged.items()} == {
        "mine_1": [64, 128],
        "mine_2": [64],
    }


@pytest.mark.parametrize("same_logger", [True, False])
def test_an_interrupted_learn_keeps_its_log_and_spoils_nothing(tmp_path, same_logger):
    env, logger = VecCuriosity(make_vec_env(Script, 1), seed=0), CuriosityLogger(64, False, log_dir=tmp_path)
    (model := stock_ppo(env)).set_logger(configure(str(tmp_path / "own"), ["csv"]))
    with pytest.raises(KeyboardInterrupt):
        model.learn(128, [logger, Interrupt()])
    assert [event.step for event in events(tmp_path).Scalars("reward/weight")] == [64]
    evaluate_policy(model, env, 20)
    assert len(pickle.dumps(env.curiosity.listeners)) < 2000
    model.learn(64, logger if same_logger else CuriosityLogger(64, False, log_dir=tmp_path))
    assert events(tmp_path / "PPO_2").Histograms("histograms/epistemic")[0].histogram_value.num == 64
    assert not env.curiosity.listeners
    assert len(model.logger.output_formats) == 1


def test_a_vector_env_need_not_show_its_attributes(tmp_path):
    stock_ppo(VecCuriosity(Opaque(make_vec_env(Script, 1)))).learn(64, CuriosityLogger(log_dir=tmp_path))
    assert "maps/visits" in events(tmp_path).Tags()["images"]


def test_keys_and_titles_are_drawn_as_typed(tmp_path):
    env, key = Script(), "$x^$ \u03b8\n_"
    env = gym.wrappers.TransformObservation(
        env, lambda obs: {key: obs}, gym.spaces.Dict({key: env.observation_space})
    )
    logger = CuriosityLogger(log_dir=tmp_path)
    stock_ppo(gym.wrappers.FlattenObservation(CuriosityWrapper(env, seed=0))).learn(64, logger)
    (figure := maps_figure(logger.maps(), "$x^$ " * 40)).savefig(tmp_path / "maps.png", dpi=30)
    assert figure.axes[0].get_xlabel() == f"{key}[0]"


def test_an_env_without_a_bonus_is_refused():
    with pytest.raises(ValueError, match="VecCuriosity"):
        stock_ppo("CartPole-v1").learn(64, CuriosityLogger())


def test_the_package_imports_without_matplotlib_and_minigrid():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'minigrid']))"
    assert subprocess.run([sys.executable, "-c", f"{blocked}; import curiogym.agents"]).returncode == 0
