"""The grammar of `--filter`, and the parser that turns a filter's text into a `CellFilter`."""

from __future__ import annotations

from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from kernelgauge.errors import UserError
from kernelgauge_runners.planning.cell_filter import NUMBER_PATTERN, CellFilter, Expression, unquote

_WORD_CHARACTER = r"""[^\s=!<>(),"']"""
_WORD = rf""""[^"]*"|'[^']*'|{_WORD_CHARACTER}+"""
_END_OF_WORD = f"(?!{_WORD_CHARACTER})"

# A comma means "and" so that params can be pasted as they are printed: `batch_size=8, dim=4096`.
_GRAMMAR = rf"""
    ?any: all (_OR all)*
    ?all: term ((_AND | ",") term)*
    ?term: _NOT term                -> not
         | "(" any ")"
         | NAME ORDERING NUMBER     -> ordering
         | NAME _EQUALS VALUE       -> in
         | NAME _DIFFERS VALUE      -> not_in
         | NAME _IN _values         -> in
         | NAME _NOT _IN _values    -> not_in
    _values: "(" VALUE ("," VALUE)* ")"

    _OR.3: /or{_END_OF_WORD}/
    _AND.3: /and{_END_OF_WORD}/
    _NOT.3: /not{_END_OF_WORD}/
    _IN.3: /in{_END_OF_WORD}/
    NUMBER.2: /{NUMBER_PATTERN}{_END_OF_WORD}/
    NAME.1: /{_WORD}/
    VALUE: /{_WORD}/
    ORDERING: /[<>]=?/
    _EQUALS: /==?/
    _DIFFERS: "!="
    %ignore /\s+/
"""

# An error names the first of these that could have come next.
_EXPECTED = {
    "NAME": "a name",
    "VALUE": "a value",
    "NUMBER": "a number",
    "ORDERING": "=, !=, <, <=, >, >= or 'in'",
    "_IN": "'in'",
    "LPAR": "'('",
    "RPAR": "')'",
}
_DEEPEST_STACK = 160  # of the parser. Matching is recursive, and must stay within Python's limit


def parse_filter(text: str) -> CellFilter:
    """Raises UserError, which says what is missing and where."""
    parser, names = _parser().parse_interactive(text), set()
    try:
        for token in parser.iter_parse():
            if len(parser.parser_state.state_stack) > _DEEPEST_STACK:
                raise UserError("The filter is nested too deeply.")
            if token.type == "NAME":
                names.add(unquote(token.value))
        tree: Tree[Token] = parser.feed_eof()
    except UnexpectedCharacters as error:
        raise UserError(f"The filter {text!r} has a stray {error.char}.") from None
    except UnexpectedToken as error:
        accepted = parser.accepts()
        expected = next((_EXPECTED[name] for name in _EXPECTED if name in accepted), "'and', 'or' or the end")
        found = "its end" if error.token.type == "$END" else repr(str(error.token))
        raise UserError(
            f"The filter {text!r} needs {expected} at {found}; write it like 'provider=triton and dim>=4096'."
        ) from None
    return CellFilter(text, sorted(names), _as_lists(tree))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr")


def _as_lists(tree: Tree[Token]) -> Expression:
    return [str(tree.data), *(_as_lists(child) if isinstance(child, Tree) else str(child) for child in tree.children)]
