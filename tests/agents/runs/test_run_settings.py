import json
import pickle

import pytest

from curiogym.agents import RunSettings
from curiogym.agents.runs.settings import build


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"stpes": 1}, "did you mean 'steps'"),
        ({"bonus": "cdmr"}, "did you mean 'cdrm'"),
        ({"tv": "remot"}, "did you mean 'remote'"),
        ({"curiosity.wieght": 1}, "did you mean 'weight'"),
        ({"algorithm_kwargs": {"gama": 1}}, "did you mean 'gamma'"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"steps": "many"}, "steps must be a whole number"),
        ({"steps": True}, "steps must be a whole number"),
        ({"pictures": "no"}, "pictures must be true or false"),
        ({"wrappers": "a:B"}, "wrappers must be a list"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        RunSettings.from_dict(values)


def test_tables_are_merged_and_the_original_stays():
    first = RunSettings(curiosity={"weight": 1, "bonus_kwargs": {"a": 1}})
    second = first.changed({"curiosity.bonus_kwargs.b": 2, "curiosity": {"mask": False}})
    assert second.curiosity == {"weight": 1, "bonus_kwargs": {"a": 1, "b": 2}, "mask": False}
    assert first.curiosity == {"weight": 1, "bonus_kwargs": {"a": 1}}


def test_settings_survive_json_and_pickle():
    settings = RunSettings("A-v0", {"b": [1], "a": "é"}, ("m:W(x=1)",), "static", success_return=-3.5)
    assert RunSettings.from_dict(json.loads(settings.to_json())) == settings
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_a_call_takes_literals_only():
    assert build("builtins:dict(a=[1, 'x'], b=None)", {"c": 2}) == {"a": [1, "x"], "b": None, "c": 2}
    assert build("builtins:list") == []
    with pytest.raises(ValueError, match="key=literal"):
        build("builtins:dict(a=len('x'))")
