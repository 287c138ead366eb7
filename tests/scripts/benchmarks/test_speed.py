"""The speed script times what it says it does."""

import pytest

from curiogym.curiosity import CuriosityWrapper, VecCuriosity
from curiogym.scripts.benchmarks.speed import Speed, WrapperTimer, main, playback

BRIEF = {"bonuses": ("rnd",), "warmup": 0, "transitions": 256, "repeats": 1}


@pytest.mark.parametrize(("wrapper", "n_envs"), [(CuriosityWrapper, 1), (VecCuriosity, 16)])
def test_the_bonus_learns_from_every_timed_transition(wrapper, n_envs):
    timer = WrapperTimer(wrapper, playback((4,)), n_envs, "rnd")
    assert len(list(timer.costs(Speed(warmup=256, transitions=256, repeats=2)))) == 2
    assert timer.wrapped.curiosity.learned_steps == 768


def test_there_is_a_table_for_each_kind_of_observation(capsys):
    main(Speed(parts=("wrappers",), **BRIEF))
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [len(line) for line in lines if line[:1] == ["rnd"]] == [8, 8, 8]


def test_a_timed_interval_must_hold_whole_updates():
    with pytest.raises(ValueError, match="multiple of 256"):
        main(Speed(transitions=100))
