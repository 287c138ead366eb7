"""Any text gives a result or a `ValueError`."""

from contextlib import suppress

import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from curiogym.curiosity import Bonus, make_bonus
from curiogym.curiosity.encoding.features import Features

BOX = spaces.Box(0, 1, (2, 3))
SPACES = [
    BOX,
    spaces.Discrete(3),
    spaces.Tuple((BOX, spaces.MultiDiscrete([2, 2]))),
    spaces.Dict(a=BOX, b=spaces.Dict(c=spaces.Discrete(2), t=spaces.Text(3))),
]


def texts(*pieces):
    return st.text(max_size=8) | st.lists(st.sampled_from(pieces), max_size=8).map("".join)


@settings(max_examples=400)
@given(
    st.sampled_from(SPACES),
    st.integers()
    | texts("obs", "obs[", "a[", "b.c", "1", "0", "-", "9" * 30, ":", ",", "[", "]", "=", " ", "."),
)
def test_any_selector_picks_features_or_is_refused(space, selector):
    with suppress(ValueError):
        picked = Features(space, [selector]).names
        assert set(picked) <= set(Features(space).names)
        assert Features(space).select([selector]).sum() == len(picked) > 0


@settings(max_examples=400)
@given(
    texts(
        "rnd",
        "e3b",
        "cdrm",
        "+",
        "*",
        " ",
        "0.5",
        "1e999",
        "1e+2",
        "-",
        ".",
        ":",
        "math:pi",
        "nowhere:X",
        "(",
        "\n",
    )
)
def test_any_formula_gives_a_bonus_or_is_refused(text):
    with suppress(ValueError):
        assert isinstance(make_bonus(text), Bonus)


@pytest.mark.parametrize(
    ("text", "weights"), [("1e+2*rnd + icm", [100, 1]), (" .5 * rnd+-2*icm*e3b ", [0.5, -2])]
)
def test_a_formulas_weights_are_read_in_any_notation(text, weights):
    assert make_bonus(text).weights.tolist() == weights


@pytest.mark.parametrize(
    "text", ["rnd +", "+ rnd", "rnd * 2", "rnd icm + e3b", "1.2.3 * rnd", "(rnd + icm) * e3b"]
)
def test_a_malformed_formula_is_shown_the_form(text):
    with pytest.raises(ValueError, match="a sum of products"):
        make_bonus(text)
