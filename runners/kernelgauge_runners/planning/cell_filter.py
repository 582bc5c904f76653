"""The `--filter` language.

    either     = both { "or" both }
    both       = term { ("and" | ",") term }
    term       = "not" term | "(" either ")" | comparison
    comparison = name ("=" | "==" | "!=" | "<" | "<=" | ">" | ">=") value
               | name ["not"] "in" "(" value { "," value } ")"

A comma means "and" so that params can be pasted as they are printed: `batch_size=8, dim=4096`.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NoReturn, TypeGuard

from kernelgauge.cells import Cell, Scalar, format_scalar
from kernelgauge.errors import UserError

_Test = Callable[[Mapping[str, Scalar]], bool]

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[=!<>]=|[=<>(),]|[^\s=!<>(),"']+)""")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_DEEPEST = 50


@dataclass(frozen=True)
class CellFilter:
    text: str
    names: frozenset[str]
    _test: _Test

    def matches(self, cell: Cell) -> bool:
        """A comparison on an axis that the cell does not have is false."""
        return self._test({**cell.params, "benchmark": cell.benchmark, "provider": cell.provider})

    def check_names(self, axes: Iterable[str]) -> None:
        """Refuse a misspelt name, which would otherwise select nothing, or under `not` everything."""
        known = {"benchmark", "provider", *axes}
        if unknown := sorted(self.names - known):
            raise UserError(f"The filter names {unknown[0]!r}, which is not one of {', '.join(sorted(known))}.")


def parse_filter(text: str) -> CellFilter:
    parser = _Parser(text)
    test = parser.either(depth=0)
    if parser.tokens:
        parser.fail("'and', 'or' or the end")
    return CellFilter(text, frozenset(parser.names), test)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        self.tokens: list[str] = []
        position = 0
        while match := _TOKEN.match(text, position):
            self.tokens.append(match[1])
            position = match.end()
        if rest := text[position:].strip():
            raise UserError(f"The filter {text!r} has a stray {rest[0]}.")

    def fail(self, expected: str) -> NoReturn:
        found = repr(self.tokens[0]) if self.tokens else "its end"
        raise UserError(
            f"The filter {self.text!r} needs {expected} at {found}; write it like 'provider=triton and dim>=4096'."
        )

    def take(self, *choices: str) -> str | None:
        return self.tokens.pop(0) if self.tokens and self.tokens[0] in choices else None

    def expect(self, token: str) -> None:
        if not self.take(token):
            self.fail(repr(token))

    def word(self, expected: str) -> str:
        if not self.tokens or self.tokens[0][0] in "=!<>(),":
            self.fail(expected)
        return self.tokens.pop(0)

    def either(self, depth: int) -> _Test:
        tests = [self.both(depth)]
        while self.take("or"):
            tests.append(self.both(depth))
        return lambda fields: any(test(fields) for test in tests)

    def both(self, depth: int) -> _Test:
        tests = [self.term(depth)]
        while self.take("and", ","):
            tests.append(self.term(depth))
        return lambda fields: all(test(fields) for test in tests)

    def term(self, depth: int) -> _Test:
        if depth > _DEEPEST:
            raise UserError("The filter is nested too deeply.")
        if self.take("not"):
            negated = self.term(depth + 1)
            return lambda fields: not negated(fields)
        if self.take("("):
            inner = self.either(depth + 1)
            self.expect(")")
            return inner
        name = _unquote(self.word("a name"))
        self.names.add(name)
        holds = self.comparison()
        return lambda fields: name in fields and holds(fields[name])

    def comparison(self) -> Callable[[Scalar], bool]:
        if sign := self.take(*_ORDERINGS):
            if not self.tokens or (bound := _number(self.tokens[0])) is None:
                self.fail("a number")
            self.tokens.pop(0)
            ordered = _ORDERINGS[sign]
            return lambda value: _is_number(value) and ordered(value, bound)
        if sign := self.take("=", "==", "!="):
            wanted, choices = sign != "!=", [self.word("a value")]
        else:
            wanted = not self.take("not")
            if not self.take("in"):
                self.fail("=, !=, <, <=, >, >= or 'in'")
            self.expect("(")
            choices = [self.word("a value")]
            while self.take(","):
                choices.append(self.word("a value"))
            self.expect(")")
        return lambda value: any(_equals(value, choice) for choice in choices) == wanted


def _equals(value: Scalar, word: str) -> bool:
    if word[0] in "'\"":
        return value == _unquote(word)
    if isinstance(value, bool) or value is None:
        return _CONSTANTS.get(word.lower(), ...) is value
    if _is_number(value) and (number := _number(word)) is not None:
        return value == number
    return value == word or fnmatchcase(format_scalar(value), word)


def _unquote(word: str) -> str:
    return word[1:-1] if word[0] in "'\"" else word


def _is_number(value: Scalar) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _number(word: str) -> float | None:
    if not _NUMBER.fullmatch(word):
        return None
    return int(word) if word.lstrip("+-").isdecimal() and len(word) < 100 else float(word)
