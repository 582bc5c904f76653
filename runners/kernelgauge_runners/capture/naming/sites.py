"""What a script's source says about one call on the way to a timer."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from itertools import pairwise

from kernelgauge_runners.capture.naming import words
from kernelgauge_runners.capture.naming.source import Source, assigned_by, callee_of, names_in, within

Loop = ast.For | ast.While | ast.comprehension

_CALLABLE_KEYWORDS = ("fn", "func", "function", "kernel_fn", "stmt")
_DEEPEST = 8


class Site:
    """A call in the source. `parameters` are those of the function that it calls, where they are known."""

    def __init__(self, source: Source, node: ast.AST, parameters: tuple[str, ...]) -> None:
        self.source = source
        self.node = node
        self.parameters = parameters
        self.callee = callee_of(node) if isinstance(node, ast.Call) else ""
        self._around = source.ancestry(node)
        self.scope = self._around[-1]

    @cached_property
    def loops(self) -> list[Loop]:
        """The loops and comprehensions around the call, outermost first."""
        found: list[Loop] = []
        for child, node in pairwise(self._around):
            if isinstance(node, ast.For | ast.While) and child in node.body:
                found.append(node)
            elif generators := getattr(node, "generators", None):
                found += reversed(generators[: generators.index(child)] if child in generators else generators)
        return found[::-1]

    @cached_property
    def arguments(self) -> dict[str, ast.AST]:
        """The arguments by parameter or position, with those of a constructor, as in `Timer(...).timeit()`."""
        if not isinstance(self.node, ast.Call):
            return {}
        made = _bound(self.making, ("stmt",) if self.constructor == "Timer" else (), "self") if self.making else {}
        return made | _bound(self.node, self.parameters, "")

    @property
    def constructor(self) -> str:
        return callee_of(self.making) if self.making else ""

    @cached_property
    def rivals(self) -> list[Site]:
        """The function's other calls that lead to a timer, and that can be reached in the same pass."""
        calls = [node for node in within(self.scope) if isinstance(node, ast.Call) and node is not self.node]
        calls = [call for call in calls if callee_of(call) == self.callee or self.source.is_timing(call)]
        return [self._alike(call) for call in calls if not self.source.are_exclusive(self.node, call)]

    @cached_property
    def calls_elsewhere(self) -> list[Site]:
        """The calls of the same function from the file's other functions."""
        alike = [self._alike(call) for call in self.source.calls if callee_of(call) == self.callee]
        return [site for site in alike if site.scope is not self.scope]

    @cached_property
    def inputs(self) -> set[str]:
        """The variables that the timed work may depend on."""
        given = [value for name, value in self.arguments.items() if not words.is_incidental(name)]
        nodes = [self.node.func, *given] if isinstance(self.node, ast.Call) else [self.node]
        return self.source.sources_of(self.scope, {name for node in nodes for name in names_in(node)})

    @cached_property
    def is_returned(self) -> bool:
        """Whether its function returns the call's result, or something made of it."""
        if isinstance(self.scope, ast.Lambda) or any(isinstance(node, ast.Return) for node in self._around):
            return True
        returned = {name for node in within(self.scope) if isinstance(node, ast.Return) for name in names_in(node)}
        return not self.source.sources_of(self.scope, returned).isdisjoint(assigned_by(self._statement))

    @cached_property
    def is_warm_up(self) -> bool:
        """Whether its result is thrown away, and the next statement times the same for real."""
        statement = self._statement
        block = [
            node for node in ast.iter_child_nodes(self.source.ancestry(statement)[1]) if isinstance(node, ast.stmt)
        ]
        following = next((after for before, after in pairwise(block) if before is statement), None)
        twin = next((one for one in self.rivals if one._statement is following), None)
        if not (twin and isinstance(following, ast.Assign)) or self._parts != twin._parts:
            return False
        is_overwritten = _code(self._target) == _code(twin._target) and _code(self.node) != _code(twin.node)
        return getattr(statement, "value", None) is self.node if isinstance(statement, ast.Expr) else is_overwritten

    @cached_property
    def key(self) -> str:
        """The text under which the result is stored, as in `times["torch"] = ...`."""
        for child, node in pairwise(self._around):
            if isinstance(node, ast.Dict) and child in node.values:
                return _key_text(node.keys[node.values.index(child)])
            if isinstance(node, ast.keyword) and words.without_unit(node.arg or "") != (node.arg or ""):
                return words.without_filler(node.arg or "")
        target = self._target
        while isinstance(target, ast.Subscript):
            if text := _key_text(target.slice):
                return text
            target = target.value
        return ""

    @cached_property
    def title(self) -> str:
        """The text that the call passes as a name or label."""
        return next((_text(value) for name, value in self.arguments.items() if words.is_label(name)), "")

    @cached_property
    def variable(self) -> str:
        """What the name of the result's variable says of the thing timed."""
        target = self._target
        if isinstance(target, ast.Tuple):  # quantiles, or an output and its time
            names = [one.id for one in target.elts if isinstance(one, ast.Name)]
            target = ast.Name(next(filter(words.is_measured, names), ""))
        if isinstance(target, ast.Subscript):
            target = target.value
        return words.without_filler(getattr(target, "id", None) or getattr(target, "attr", ""))

    def timed(self, parameter: str = "") -> list[str]:
        """Return the dotted name of the timed function, which the callee may be known to take as `parameter`."""
        given = self.arguments
        named = [given[name] for name in (parameter, *_CALLABLE_KEYWORDS) if name in given]
        lambdas = [value for value in given.values() if isinstance(value, ast.Lambda)]
        first = [one for one in getattr(self.node, "args", ()) if not isinstance(one, ast.Constant | ast.JoinedStr)]
        receiver = getattr(self.node, "func", self.node)
        return self.function_name(next(iter([*named, *lambdas, *first]), getattr(receiver, "value", receiver)))

    def function_name(self, node: ast.AST, depth: int = 0) -> list[str]:
        """Return the dotted name of the function that an expression stands for, through lambdas and partials."""
        if depth > _DEEPEST:
            return []
        if isinstance(node, ast.Name):
            return self._behind_name(node.id, depth)
        if isinstance(node, ast.Attribute):
            return [*self.function_name(node.value, depth + 1), node.attr]
        if isinstance(node, ast.Subscript):  # a table of functions, or a Triton kernel and its grid
            key = [f"[{node.slice.id}]"] if isinstance(node.slice, ast.Name) else []
            return [_text(node.slice)] if _text(node.slice) else [*self.function_name(node.value, depth + 1), *key]
        inner = _called_within(node)
        return self.function_name(inner, depth + 1) if inner else []

    def differs_in(self, other: Site, parameters: Collection[str]) -> bool:
        """Whether the values of these parameters tell the two apart: they are other literals, or all that differs."""
        given = {
            name: (self.arguments.get(name), other.arguments.get(name)) for name in self.arguments | other.arguments
        }
        differing = {name for name, (one, two) in given.items() if _code(one) != _code(two)}
        shown = {name for name in differing if name in parameters or (parameters and name.startswith("*"))}
        has_literal = any(not any(one and _is_variable(one) for one in given[name]) for name in shown)
        return has_literal or (bool(shown) and all(map(words.is_incidental, differing - shown)))

    def difference(self, others: Sequence[Site]) -> str:
        """Return the arguments that some of the others lack, as the source spells them."""
        return ", ".join(part for part in self._parts if any(part not in other._parts for other in others))

    @property
    def _statement(self) -> ast.AST:
        return next((node for node in self._around if isinstance(node, ast.stmt)), self.node)

    @cached_property
    def making(self) -> ast.Call | None:
        """The call that made the object whose method this calls."""
        made = getattr(getattr(self.node, "func", None), "value", None)
        if isinstance(made, ast.Name):
            made = self.source.definition(made.id, self.node)
        return made if isinstance(made, ast.Call) else None

    @cached_property
    def _parts(self) -> list[str]:
        parts = list(filter(None, [self.constructor, self.callee]))
        for name, value in self.arguments.items():
            if isinstance(value, ast.Name) and isinstance(
                made := self.source.definition(value.id, self.node), ast.Lambda
            ):
                value = made
            if isinstance(value, ast.Lambda):
                value = value.body
            if isinstance(value, ast.Call):
                inner = _bound(value, (), "")
                parts += [_code(value.func), *(_spelled(one, given) for one, given in inner.items())]
            elif not words.is_incidental(name):
                parts.append(_spelled(name, value))
        return list(dict.fromkeys(parts))

    @cached_property
    def _target(self) -> ast.AST | None:
        for child, node in pairwise(self._around):
            if isinstance(node, ast.Assign):
                target = node.targets[0]
                if isinstance(child, ast.Tuple) and isinstance(target, ast.Tuple):
                    pairs = zip(target.elts, child.elts, strict=False)
                    return next((one for one, value in pairs if value in self._around), None)
                return None if hasattr(child, "generators") else target
            if isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
                return node.target
            if isinstance(node, ast.Call) and callee_of(node) in ("append", "extend"):
                return getattr(node.func, "value", None)
        return None

    def _behind_name(self, name: str, depth: int) -> list[str]:
        meant: ast.AST | None = None
        if isinstance(variables := self.arguments.get("globals"), ast.Dict):  # of a `Timer`'s statement
            meant = next(
                (one for key, one in zip(variables.keys, variables.values, strict=True) if _text(key) == name), None
            )
        if words.is_placeholder(name) and getattr(meant, "id", name) == name and not isinstance(meant, ast.Attribute):
            meant = self.source.definition(name, self.node)
            if isinstance(meant, ast.Call) and callee_of(meant) != "partial":
                meant = None
        is_useful = meant is not None and words.is_placeholder(name)
        return (self.function_name(meant, depth + 1) if meant and is_useful else []) or [name]

    def _alike(self, call: ast.Call) -> Site:
        return site_of(self.source, call, self.parameters if callee_of(call) == self.callee else ())


@cache
def site_of(source: Source, node: ast.AST, parameters: tuple[str, ...]) -> Site:
    return Site(source, node, parameters)


def _called_within(node: ast.AST) -> ast.AST | None:
    """Return the part of an expression, function or statement's text that says what is called."""
    if isinstance(node, ast.Call):
        return node.args[0] if callee_of(node) == "partial" and node.args else node.func
    if isinstance(node, ast.Lambda):
        return node.body
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        return node.elt
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            node = ast.parse(node.value.strip())
        except SyntaxError:
            return None
    if isinstance(node, ast.FunctionDef | ast.Module):
        statements = [one for one in within(node) if isinstance(one, ast.Expr | ast.Return | ast.Assign)]
        calls = [one.value for one in statements if isinstance(one.value, ast.Call)]
        return calls[0] if len(calls) == 1 else None
    return None


def _bound(call: ast.Call, parameters: Sequence[str], prefix: str) -> dict[str, ast.AST]:
    found: dict[str, ast.AST] = {}
    for position, value in enumerate(call.args):
        if isinstance(value, ast.Starred):
            found[f"*{position}"], parameters = value.value, ()
        else:
            found[parameters[position] if position < len(parameters) else f"#{prefix}{position}"] = value
    return found | {keyword.arg or f"**{position}": keyword.value for position, keyword in enumerate(call.keywords)}


def _spelled(name: str, value: ast.AST) -> str:
    return f"{name}={_code(value)}" if name.isidentifier() and isinstance(value, ast.Constant) else _code(value)


def _code(node: ast.AST | None) -> str:
    return ast.unparse(node).replace("'", "").replace('"', "") if node else ""


def _text(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _key_text(node: ast.AST | None) -> str:
    """Return the fixed text of a key such as `"torch_ms"`, `f"torch_{n}"` or `("torch", n)`."""
    if isinstance(node, ast.JoinedStr):
        return words.without_filler(re.sub(r"\w+=|\W", "_", "_".join(map(_text, node.values))))
    return words.without_unit(next(filter(None, map(_text, getattr(node, "elts", [node]))), ""))


def _is_variable(node: ast.AST) -> bool:
    return not isinstance(node, ast.JoinedStr | ast.Attribute) and bool(names_in(node))
