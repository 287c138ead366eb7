import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from texts import TEXTS

from curiogym.scripts.commands.sweep import parse_choices
from curiogym.scripts.commands.train import Train
from curiogym.scripts.flags import parse, parse_table


def test_repeated_lists_and_tables_are_joined():
    flags = "A-v0 --wrappers m:A --env-kwargs a.x=1 --steps 2e3 --wrappers=m:B --env_kwargs a.y=2 b=3"
    train = parse(Train, [*flags.split(), "--seed", "0"], "train")
    tables = {"wrappers": ("m:A", "m:B"), "env_kwargs": {"a": {"x": 1, "y": 2}, "b": 3}}
    assert (train.target, train.given) == ("A-v0", tables | {"steps": 2000, "seed": 0})


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("a=1 a=2", "given twice"),
        ("a.b=1 a=2", "given twice"),
        ("a=1 a.b=2", "to be a table"),
        ("a..b=1", "KEY="),
    ],
)
def test_a_table_loses_no_value(pairs, message):
    with pytest.raises(ValueError, match=message):
        parse_table(pairs.split())


@settings(max_examples=300)
@given(st.lists(TEXTS | st.builds("{}={}".format, st.sampled_from(["a", "a.b", "c"]), TEXTS), max_size=3))
def test_any_text_is_a_table_or_is_refused(pairs):
    try:
        keys, message = set(parse_table(pairs)), ""
    except ValueError as error:
        message = str(error)
    if message:
        assert any(words in message for words in ("KEY=VALUE", "given twice", "to be a table"))
    else:
        assert keys == {pair.partition("=")[0].partition(".")[0] for pair in pairs}


@settings(max_examples=300)
@given(TEXTS)
def test_any_text_gives_choices(text):
    assert 1 <= len(parse_choices(text)) <= text.count(",") + 1
