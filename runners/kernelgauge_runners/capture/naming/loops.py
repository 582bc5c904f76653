"""The params that the loops around a call give, and a test's parametrization."""

from __future__ import annotations

import ast
import numbers
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.naming import values, words
from kernelgauge_runners.capture.naming.sites import Loop, Site
from kernelgauge_runners.capture.naming.source import assigned_by, callee_of, names_in, read_source, within
from kernelgauge_runners.capture.naming.stack import Step

_LISTS = (ast.List, ast.Tuple, ast.ListComp)
_REPORTING = {"print", "info", "debug", "warning", "write", "set_description"}


@dataclass
class Looped:
    """What one function's loops vary.

    `origins` has the target that each param was taken from, and `rival` names the param that stands beside a function.
    `unnamed` has the targets that vary and gave no param, and `outlines` all that the others hold. `repeats` tells
    whether any loop only counts.
    """

    params: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    rival: str = ""
    unnamed: dict[str, Any] = field(default_factory=dict)
    outlines: list[object] = field(default_factory=list)
    repeats: bool = False

    def add(self, name: str, value: Any, origin: str) -> None:
        name = f"{origin}.{name}" if self.origins.get(name, origin) != origin else name
        self.params[name], self.origins[name] = value, origin


def read_loops(step: Step) -> Looped:
    looped = Looped()
    for name, value in step.parametrized.items():
        if not _add_target(name, value, "", step, looped) and values.is_plain(value):
            looped.add(name, values.shortened(as_name(value)), name)
    for loop in step.site.loops:
        carried = [name for name in _carried(loop) if name in step.site.inputs and not words.is_incidental(name)]
        for name in carried:
            if isinstance(step.variables.get(name), numbers.Integral):
                looped.add(name, step.variables[name], name)
        if isinstance(loop, ast.While):
            looped.repeats |= not carried
        elif _only_counts(loop, step):
            looped.repeats = True
        else:
            _read_targets(loop, step, looped)
    return looped


def _read_targets(loop: ast.For | ast.comprehension, step: Step, looped: Looped) -> None:
    index = index_of(loop, step.site)
    targets = {name: step.variables.get(name) for name in assigned_by(loop) if name != index}
    targets = {name: _as_shape(value) for name, value in (targets or _looked_up(loop, index, step)).items()}
    texts = [name for name, value in targets.items() if isinstance(value, str) and name[0] != "_"]
    functions = [name for name, value in targets.items() if _holds_function(value) and name in step.site.inputs]
    timed_elsewhere = {name for one in step.site.rivals for name in one.inputs} - step.site.inputs
    beside = [name for name, value in targets.items() if values.is_function(value) and name in timed_elsewhere]
    if beside:  # as in `for op, ours, reference in table`, where the text names what both do
        functions += beside
    elif texts and functions:
        looped.rival = next(filter(words.is_provider, texts), texts[0])
    before, unnamed = len(looped.params), {}
    for name, value in targets.items():
        if name in functions and texts:
            continue
        looped.outlines.append(values.outline(value))
        shown = _as_arguments(value) if len(targets) == 1 else value  # beside a size, tensors may be drawn at random
        if name[0] == "_" or _is_redrawn(loop, name):
            looped.unnamed[name] = value
        elif not _add_target(name, shown, _listed_name(value, loop, step), step, looped):
            unnamed[name] = value
    is_nameless = len(looped.params) == before
    for name, value in unnamed.items():
        # A list beside a shape may have been drawn at random, and then names a case only if nothing else does.
        is_fixed = values.is_plain(value) and _is_written_out(loop, step)
        if is_fixed or (is_nameless and (values.is_plain(value) or values.is_tensor(value))):
            looped.add(name, values.shortened(as_name(value)), name)
        else:
            looped.unnamed[name] = value
    looked_up = [index] if index and _lookups(_body(loop, step.site), index) else []
    if looked_up or len(looped.params) == before:
        _add_derived(loop, [*looked_up, *unnamed], step, looped)
        looped.unnamed |= {name: step.variables.get(name) for name in looked_up}


def _looked_up(loop: ast.For | ast.comprehension, index: str, step: Step) -> dict[str, Any]:
    """Return what a position stands for in each list that it is used on, unless the loop gives that a name."""
    body, position = _body(loop, step.site), step.variables.get(index)
    named = {node.value for node in ast.walk(body) if isinstance(node, ast.Assign)}
    found = {}
    for node in _lookups(body, index):
        listed = step.variables.get(name := getattr(node.value, "id", ""))
        is_item = isinstance(node.slice, ast.Name) and node not in named and not words.is_measured(name)
        if is_item and isinstance(listed, list | tuple) and isinstance(position, int) and position < len(listed):
            found[name] = listed[position]
    return {name: value for name, value in found.items() if not isinstance(value, float)}


def _as_shape(value: Any) -> Any:
    """Return a row of a NumPy table of shapes as a tuple, and anything else as it is."""
    is_row = type(value).__module__ == "numpy" and values.is_array(value) and value.ndim == 1 and value.size <= 8
    return tuple(value.tolist()) if is_row and value.dtype.kind in "iu" else value


def _add_target(name: str, value: Any, listed: str, step: Step, looped: Looped) -> bool:
    """Add a target's params, if it gives any. `listed` is its variable in the list that it comes from."""
    if values.is_scalar(value):
        looped.add(name, value, name)
        return True
    fields = values.fields_of(value)
    described = values.described_fields(value)
    is_record = described and not (listed and not isinstance(value, dict | tuple) and step.site.timed()[:1] == [name])
    if is_record:
        for key, one in described.items():
            looped.add(key, one, name)
        texts = [key for key, one in described.items() if isinstance(one, str) and words.is_label(key)]
        if texts and any(map(values.is_function, fields.values())):
            looped.rival = texts[0]
    elif isinstance(value, tuple) and values.is_plain(value):
        looped.add(name, values.shortened(as_name(value)), name)
    elif isinstance(value, tuple | list) and not values.is_plain(value) and any(map(values.is_scalar, value)):
        looped.add(name, values.shortened(as_name([one for one in value if values.is_scalar(one)])), name)
    elif listed and not values.is_plain(value):
        looped.add(name, listed, name)
    elif callable(value):
        looped.add(name, _function_name(value, step), name)
    else:
        return False
    return True


def _add_derived(loop: ast.For | ast.comprehension, origins: list[str], step: Step, looped: Looped) -> None:
    """Add what the loop's first statements take out of a target that gave no name, as in `m, n = shapes[i]`."""
    for statement in getattr(loop, "body", ()):
        is_earlier = isinstance(statement, ast.Assign) and (statement.end_lineno or 0) < step.line
        if is_earlier and names_in(statement) & set(origins) and not _draws(statement):
            for name in assigned_by(statement):
                if values.describes_case(name, value := step.variables.get(name)):
                    looped.add(name, value, name)
                elif isinstance(value, dict) or callable(value):
                    _add_target(name, value, _listed_name(value, loop, step), step, looped)


def _listed_name(value: Any, loop: ast.For | ast.comprehension, step: Step) -> str:
    """Return the variable under which the value stands in the list that is looped over."""
    listed: ast.AST | None = loop.iter
    if isinstance(loop.iter, ast.Name):
        listed = step.site.source.definition(loop.iter.id, step.site.node)
    items = [item for node in (ast.walk(listed) if listed else ()) for item in getattr(node, "elts", ())]
    return next((one.id for one in items if isinstance(one, ast.Name) and step.variables.get(one.id) is value), "")


def _function_name(function: Any, step: Step) -> str:
    name = values.own_name(function)
    if name != "<lambda>":
        return name
    source = read_source(function.__code__.co_filename)
    node = source and source.lambda_of(function.__code__)
    return values.shortened(ast.unparse(node.body).replace("'", "").replace('"', "")) if node else name


def _is_written_out(loop: ast.For | ast.comprehension, step: Step) -> bool:
    """Whether the source spells out what is looped over, with no function of its own that could draw it."""
    source, read = step.site.source, names_in(loop.iter)
    origins = source.sources_of(source.nodes[0], source.sources_of(step.site.scope, read))
    others = (step.variables[name] for name in origins - {"itertools", "product", "tqdm"} if name in step.variables)
    return origins.isdisjoint(step.arguments) and not any(
        callable(one) or isinstance(one, ModuleType) for one in others
    )


def _as_arguments(value: Any) -> Any:
    """Return a tuple or list with tensors in it, as a generator of inputs yields, as text; anything else as it is."""
    if not (type(value) in (tuple, list) and any(map(values.is_array, value))):
        return value
    return values.shortened(as_name([one for one in value if values.is_scalar(one) or values.is_array(one)]))


def _holds_function(value: Any) -> bool:
    return values.is_function(value) or (isinstance(value, tuple) and any(map(values.is_function, value)))


def _only_counts(loop: ast.For | ast.comprehension, step: Step) -> bool:
    if not (isinstance(loop.iter, ast.Call) and isinstance(loop.target, ast.Name)):
        return False
    ranges = [node for node in ast.walk(loop.iter) if isinstance(node, ast.Call) and callee_of(node).endswith("range")]
    if not ranges or callee_of(loop.iter) not in ("range", "trange", "tqdm"):
        return False
    bounds = {*names_in(ranges[0]), *(getattr(node, "attr", "") for node in ast.walk(ranges[0]))}
    is_read = loop.target.id != "_" and reads_of(_body(loop, step.site), loop.target.id)
    return any(map(words.is_count, {f"{loop.target.id}s", *bounds})) or not is_read


def index_of(loop: ast.For | ast.comprehension, site: Site) -> str:
    """Return the target that is a position in a list, which an inserted case would shift."""
    for call in (node for node in ast.walk(loop.iter) if isinstance(node, ast.Call)):
        if callee_of(call) == "enumerate" and isinstance(loop.target, ast.Tuple):
            return getattr(loop.target.elts[0], "id", "")
        if callee_of(call) == "range":
            name, body = getattr(loop.target, "id", ""), _body(loop, site)
            positions = {node.slice for node in _lookups(body, name) if _is_list(node.value, site)}
            if "len" in names_in(call) or (positions and reads_of(body, name) <= positions):
                return name
    return ""


def _is_list(node: ast.AST, site: Site) -> bool:
    """Whether a variable is set to a list that is written out, in the call's function or at the top level."""
    scopes = (site.scope, site.source.nodes[0])
    lists = (one for scope in scopes for one in within(scope) if isinstance(getattr(one, "value", None), _LISTS))
    return any(getattr(node, "id", "") in assigned_by(one) for one in lists)


def _body(loop: ast.For | ast.comprehension, site: Site) -> ast.AST:
    return loop if isinstance(loop, ast.For) else site.source.ancestry(loop)[1]


@cache
def reads_of(body: ast.AST, name: str) -> set[ast.AST]:
    """Return the places where a variable is read, other than to print it."""
    reports = [node for node in ast.walk(body) if isinstance(node, ast.Call) and callee_of(node) in _REPORTING]
    texts = [one for call in reports for one in call.args if not any(isinstance(n, ast.Call) for n in ast.walk(one))]
    printed = {node for text in texts for node in ast.walk(text)}
    reads = (node for node in ast.walk(body) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    return {node for node in reads if node.id == name and node not in printed}


@cache
def _lookups(body: ast.AST, name: str) -> list[ast.Subscript]:
    lookups = (node for node in ast.walk(body) if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load))
    return [node for node in lookups if name in names_in(node.slice)]


@cache
def _carried(loop: Loop) -> list[str]:
    """Return the variables that each pass makes from the last, as in `size *= 2`."""
    return [
        name
        for node in getattr(loop, "body", ())
        if isinstance(node, ast.AugAssign | ast.Assign)
        for name in assigned_by(node)
        if isinstance(getattr(node, "target", None) or node.targets[0], ast.Name)  # type: ignore[union-attr]
        and (isinstance(getattr(node, "op", None), ast.Mult | ast.LShift) or _steps_on(loop, node, name))
    ]


def _steps_on(loop: Loop, statement: ast.AST, name: str) -> bool:
    is_tested = isinstance(loop, ast.While) and name in names_in(loop.test)
    return is_tested and (isinstance(statement, ast.AugAssign) or name in names_in(statement))


@cache
def _is_redrawn(loop: ast.For | ast.comprehension, name: str) -> bool:
    return any(isinstance(node, ast.Assign) and name in assigned_by(node) and _draws(node) for node in within(loop))


def _draws(statement: ast.AST) -> bool:
    return "random" in names_in(statement) or any(
        isinstance(node, ast.Call) and callee_of(node) in ("randint", "choice") for node in ast.walk(statement)
    )
