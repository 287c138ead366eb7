import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from texts import TEXTS

from curiogym.agents.runs.literals import Call, build, decode, encode, parse_value

LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.integers() | st.text(max_size=3), inner)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("1e5", 100_000),
        ("2.5E3", 2500),
        ("2.0", 2.0),
        ("1e300", 1e300),
        ("-inf", -math.inf),
        ("FALSE", False),
        ("None", None),
        ("none", "none"),
        ("[1e2, True, false]", [100, True, False]),
        ("(4,step)", (4, "step")),
        ("0,0.3", (0, 0.3)),
        ("a,b", "a,b"),
        ("a/b.txt", "a/b.txt"),
        ("'7'", "7"),
        ("'#'", "#"),
        ("7#b", "7#b"),
        ("{[1]: 2}", "{[1]: 2}"),
    ],
)
def test_values_are_literals_or_text(text, value):
    assert repr(parse_value(text)) == repr(value)


def test_a_call_takes_literals_only():
    assert build("builtins:dict(a=[1, 'x'], b=None)", {"c": 2}) == {"a": [1, "x"], "b": None, "c": 2}
    assert build("builtins:list") == []


@pytest.mark.parametrize(
    "text", ["m:f(a=len('x'))", "m:f(1)(2)", "m:f(**{'a': 1})", "m:f(a=1, a=2)", "m:f(x)", ":", "f"]
)
def test_anything_else_is_no_call(text):
    with pytest.raises(ValueError, match="key=literal"):
        Call.parse(text)


@given(LITERALS)
def test_a_literal_survives_text_a_call_and_json(value):
    assert parse_value(repr(value)) == value
    assert Call.parse(f"m:f({value!r}, key={value!r})") == ("m:f", (value,), {"key": value})
    assert repr(decode(json.loads(json.dumps(encode(value))))) == repr(value)


@settings(max_examples=300)
@given(TEXTS, st.sampled_from(["{}", "m:f({})"]))
def test_any_text_is_a_call_or_is_refused(text, form):
    try:
        answer = Call.parse(form.format(text)).name
    except ValueError as error:
        answer = str(error)
    assert answer.startswith("expected module:Class") or answer in form.format(text)
