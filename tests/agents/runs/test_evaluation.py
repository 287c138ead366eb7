import pytest
from toy_tasks import Script, quick

from curiogym.agents import evaluate_run, train


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    train(quick(success_return=0), folder := tmp_path_factory.mktemp("run"))
    return folder


def test_evaluating_returns_data_and_writes_nothing(run):
    before = sorted(run.rglob("*"))
    evaluation = evaluate_run(run, video=True, episodes=3)
    assert (evaluation.steps, evaluation.returns, len(evaluation.video.frames)) == (128, [1, 1, 1], 4)
    assert sorted(run.rglob("*")) == before


@pytest.mark.parametrize(("max_steps", "rate", "cut"), [(3, 0, 5), (4, 1, 0)])
def test_an_episode_cut_short_is_no_success(run, max_steps, rate, cut):
    evaluation = evaluate_run(run, episodes=5, max_steps=max_steps)
    assert (evaluation.success_rate.value, evaluation.cut_episodes) == (rate, cut)


def test_a_range_reaches_a_class_attribute(run, monkeypatch):
    def step(self, action):
        return self.observation_space.low, self.PRIZE, True, False, {}

    monkeypatch.setattr(Script, "PRIZE", 1.0, raising=False)
    monkeypatch.setattr(Script, "step", step)
    bounds = evaluate_run(run, episodes=2, ranges={"PRIZE": (0, 10)}, credal_episodes=600).bounds
    assert (bounds.lower.value, bounds.upper.value) == pytest.approx((2, 8), abs=0.3)


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"pya": (0, 1)}, "did you mean 'pay'"),
        ({"pay": 1}, "pay=LOW,HIGH"),
        ({"pay": ("a", "b")}, "pay=LOW,HIGH"),
        ({"continuous": (0, 1)}, "continuous is a switch"),
        ({"episode": (0, 1)}, "overwrites episode"),
    ],
)
def test_a_bad_range_is_named(run, ranges, message):
    with pytest.raises(ValueError, match=message):
        evaluate_run(run, ranges=ranges)


def test_a_range_with_no_effect_is_refused(tmp_path):
    train(quick(env="CartPole-v1"), tmp_path)
    with pytest.raises(ValueError, match="screen_width has no effect"):
        evaluate_run(tmp_path, ranges={"screen_width": (100, 900)}, credal_episodes=50)


def test_a_return_range_needs_ranges(run):
    with pytest.raises(ValueError, match="need ranges"):
        evaluate_run(run, return_range=(0, 1))


def test_evaluating_builds_no_callbacks(tmp_path, monkeypatch):
    train(quick(callbacks=["toy_tasks:Interrupt(-1)"]), tmp_path)
    monkeypatch.delattr("toy_tasks.Interrupt")
    assert evaluate_run(tmp_path, episodes=2).returns == [1, 1]
