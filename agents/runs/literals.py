"""Values as text: literals, `module:name(...)` calls, and JSON that keeps Python's types."""

import ast
import json
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np

_WORDS = {"true": True, "false": False, "null": None, "inf": math.inf, "nan": math.nan}
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError)
_DOTTED = r"(?!\d)\w+(?:\.(?!\d)\w+)*"
IMPORT_PATH = re.compile(rf"{_DOTTED}:{_DOTTED}(\(.*\))?")


def parse_number(text: str) -> int | float:
    """A float, except that a whole number with an exponent, like `1e5`, is a count."""
    number = float(text)
    return int(number) if "e" in text.lower() and number.is_integer() and abs(number) < 2**53 else number


def _literal(node: ast.expr, source: str, bare_words: bool = False) -> Any:
    """Like `ast.literal_eval`, with `parse_number` and with `_WORDS` in any case."""

    class Constants(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            known = bare_words or name.id.lower() in _WORDS
            return ast.Constant(_WORDS.get(name.id.lower(), name.id)) if known else name

        def visit_Constant(self, constant: ast.Constant) -> ast.expr:
            if isinstance(constant.value, float):
                return ast.Constant(parse_number(ast.get_source_segment(source, constant) or ""))
            return constant

    return ast.literal_eval(Constants().visit(node))


def parse_value(text: str) -> Any:
    """A JSON or Python literal, or else the text itself. A word in brackets needs no quotes."""
    with suppress(*_NOT_A_LITERAL):
        return json.loads(text, parse_float=parse_number)
    if not re.match(r"[^'\"]*#", source := text.strip()):  # Python would drop the rest as a comment
        with suppress(*_NOT_A_LITERAL):
            return _literal(ast.parse(source, mode="eval").body, source, source.startswith(tuple("([{")))
    return text


class Call(NamedTuple):
    """`module:name` or `module:name(key=value)`, whose arguments are literals."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Imports nothing."""
        name, bracket, rest = text.partition("(")
        source = f"f({rest if bracket else ')'}"
        with suppress(*_NOT_A_LITERAL):
            match ast.parse(source, mode="eval").body:
                case ast.Call(ast.Name(), args, keywords) if re.fullmatch(
                    rf"\s*[\w.]+[:.]{_DOTTED}\s*", name
                ):
                    kwargs = {each.arg: _literal(each.value, source) for each in keywords if each.arg}
                    if len(kwargs) == len(keywords):
                        return cls(name.strip(), tuple(_literal(each, source) for each in args), kwargs)
        raise ValueError(f"expected module:Class or module:Class(key=literal), got {text!r}")

    def __str__(self) -> str:
        arguments = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f"{self.name}({', '.join(arguments)})"


def resolve(path: str) -> Any:
    """What `module:name` stands for."""
    try:
        return resolve_name(path)
    except (AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {path}: {error}") from None


def build(text: str, *first: Any) -> Any:
    """Makes a `Call`, with `first` before its own arguments."""
    name, args, kwargs = Call.parse(text)
    return resolve(name)(*first, *args, **kwargs)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies `function` to each value inside plain dicts, lists and tuples."""
    if type(value) is dict:
        return {key: map_leaves(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_leaves(function, item) for item in value)
    return function(value)


def encode(value: Any) -> Any:
    """`value` as JSON can hold it. JSON itself would turn tuples into lists, and keys into text."""
    match value:
        case dict() if all(isinstance(key, str) for key in value):
            return {key: encode(item) for key, item in value.items()}
        case dict():
            return {"__dict__": [encode(list(pair)) for pair in value.items()]}
        case tuple():
            return {"__tuple__": encode(list(value))}
        case list():
            return list(map(encode, value))
        case os.PathLike():
            return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any) -> Any:
    """Undoes `encode`."""
    match value:
        case {"__dict__": list(pairs)}:
            return dict(decode(pairs))
        case {"__tuple__": list(items)}:
            return tuple(decode(items))
    if type(value) is dict:
        return {key: decode(item) for key, item in value.items()}
    return list(map(decode, value)) if type(value) is list else value
