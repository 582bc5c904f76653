"""What a script's source says about a function's arguments and constants: which give a case, and which only a sweep."""

from __future__ import annotations

import ast
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from typing import Any

from kernelgauge_runners.capture.naming import values, words
from kernelgauge_runners.capture.naming.loops import index_of, reads_of
from kernelgauge_runners.capture.naming.sites import Site
from kernelgauge_runners.capture.naming.source import Source, assigned_by, callee_of, names_in, within
from kernelgauge_runners.capture.naming.stack import Step

_CREATING = {"rand", "randn", "randint", "empty", "zeros", "ones", "full", "arange"}
_PASSING_ITEMS = {"enumerate", "list", "map", "product", "reversed", "sorted", "tqdm", "tuple", "zip"}
_ENVIRONMENT = re.compile(r"\b(?:getenv\(|environ\.get\(|environ\[)'(?!\w*(?:RANK|WORLD_SIZE)')(\w+)'")
_KEEPING = {"dict", "to", "cuda", "half", "bfloat16", "float", "contiguous", "requires_grad_"}


def sizes_in_constants(step: Step) -> dict[str, Any]:
    """Return the constants that give the timed tensors their shapes, so that a new shape is no change in speed."""
    found = {name: step.variables.get(name) for name in _size_constants(step.site)}
    return {name: value for name, value in found.items() if type(value) is int or values.is_shape(value)}


def from_environment(step: Step, parameter: str) -> dict[str, Any]:
    """Return the timed work's inputs that the environment sets, so that `M=64` and `M=128` stay apart."""
    read = _read_from_environment(step.site, parameter)
    found = {name: step.variables.get(name) for name, variable in read if variable in os.environ}
    return {name: value for name, value in found.items() if values.describes_case(name, value)}


def written_out(caller: Step, callee: Step, name: str, *, with_lists: bool) -> dict[str, Any]:
    """Return the params of a record, list or tensor that a call spells out, as in `bench(Shape(8, 64))`."""
    site, value = caller.site, callee.arguments[name]
    node = site.making if name == "self" else site.arguments.get(name)
    if isinstance(node, ast.Name) and (values.is_array(value) or hasattr(value, "__dict__")):
        node = site.source.definition(node.id, site.node)
    if node is None or words.is_incidental(name) or not _is_spelled(node, site):
        return {}
    if values.is_array(value):
        return {name: value}
    if isinstance(node, ast.List):
        return {name: tuple(value)} if with_lists and isinstance(value, list) and values.is_shape(tuple(value)) else {}
    if not any(getattr(node, part, None) for part in ("keys", "args", "keywords")):  # an empty one is for results
        return {}
    fields = values.described_fields(value)
    if fields and not isinstance(value, Mapping):  # an object's other fields are what it works out or measures
        given = inspect.signature(type(value).__init__).parameters
        fields = {key: one for key, one in fields.items() if isinstance(value, tuple) or key.partition(".")[0] in given}
    kept = (key for key in fields if not (words.is_knob(key) or key in limits_of(callee.site)))
    return {key: fields[key] for key in kept if with_lists or not values.is_shape(fields[key])}


@cache
def limits_of(site: Site) -> frozenset[str]:
    """Return the variables and options that only say how far to sweep or how long to time, as in `range(1, last)`."""
    places: list[ast.AST] = [node for name, node in site.arguments.items() if words.is_count(name)]
    places += [loop.test for loop in site.loops if isinstance(loop, ast.While)]
    calls = (node for node in _iterables(site) if isinstance(node, ast.Call))
    places += [call for call in calls if callee_of(call).endswith(("range", "split"))]
    there = {node for place in places for node in ast.walk(place)}
    variables = {name for place in places for name in names_in(place) if reads_of(site.scope, name) <= there}
    options = {node.attr for node in there if isinstance(node, ast.Attribute)}
    used_elsewhere = {node.attr for node in site.source.nodes if isinstance(node, ast.Attribute) and node not in there}
    return frozenset(variables | (options - used_elsewhere))


@cache
def positions_passed(site: Site) -> frozenset[str]:
    """Return the parameters that get a case's position in its list, or that list's length."""
    loops = [loop for loop in site.loops if not isinstance(loop, ast.While)]
    indices = {index_of(loop, site) for loop in loops}
    statements = (node for loop in loops for node in getattr(loop, "body", ()) if isinstance(node, ast.AugAssign))
    indices |= {name for node in statements if ast.unparse(node).endswith(" += 1") for name in assigned_by(node)}
    listed = {name for loop in loops for name in names_in(loop.iter)}
    found = set()
    for name, node in site.arguments.items():
        is_derived = isinstance(node, ast.Name) and node.id not in indices
        meant = (is_derived and site.source.definition(ast.unparse(node), site.node)) or node
        lengths = (one for one in ast.walk(meant) if isinstance(one, ast.Call) and callee_of(one) == "len")
        counted = {name for one in lengths if ast.unparse(one.args[0]) in listed for name in names_in(one)}
        if names_in(meant) and names_in(meant) <= indices | counted:
            found.add(name)
    return frozenset(found)


def swept_by(step: Step) -> Iterator[tuple[str, Any]]:
    """Yield the name and the items of each list of sizes or shapes that the loops around a call go through."""
    for node in _iterables(step.site):
        holder = values.fields_of(step.variables.get(getattr(getattr(node, "value", None), "id", "")))
        key = getattr(node, "attr", None) or getattr(getattr(node, "slice", None), "value", None)
        value = step.variables.get(node.id) if isinstance(node, ast.Name) else holder.get(str(key))
        if isinstance(value, list | tuple) and values.is_plain(value):
            yield getattr(node, "id", str(key)), value


@cache
def _iterables(site: Site) -> list[ast.AST]:
    """Return the expressions whose items the loops around a call get, be it through a variable or a product."""
    found: list[ast.AST] = []
    waiting: list[ast.AST] = [loop.iter for loop in site.loops if not isinstance(loop, ast.While)]
    while waiting:
        found.append(node := waiting.pop())
        if isinstance(node, ast.Name):
            waiting += [one for one in [site.source.definition(node.id, node)] if one and one not in found]
        elif isinstance(node, ast.Call) and callee_of(node) in _PASSING_ITEMS:
            waiting += node.args
        waiting += [generator.iter for generator in getattr(node, "generators", ())]
    return found


@cache
def _size_constants(site: Site) -> list[str]:
    statements = [one for one in within(site.scope) if isinstance(one, ast.Assign)]
    making = [one for one in statements if not site.inputs.isdisjoint(assigned_by(one))]
    calls = [node for one in making for node in ast.walk(one) if isinstance(node, ast.Call)]
    sizes = {name for call in calls if callee_of(call) in _CREATING for one in call.args for name in names_in(one)}
    names = (name for name in sorted(sizes) if _is_constant(name, site.source, site.scope))
    return [name for name in names if not (words.is_incidental(name) or words.is_knob(name))]


@cache
def _read_from_environment(site: Site, parameter: str) -> list[tuple[str, str]]:
    """Return each such input with its environment variable. A wrapper gets the timed function as `parameter`."""
    given = {name: node for name, node in site.arguments.items() if name == parameter or not parameter}
    work = [node for name, node in given.items() if not (words.is_incidental(name) or words.is_label(name))]
    inputs, read = {name for node in work for name in names_in(node)}, set()
    for scope in (site.scope, site.source.nodes[0]):
        inputs = site.source.sources_of(scope, inputs)
        for one in (node for node in within(scope) if isinstance(node, ast.Assign | ast.AnnAssign)):
            read |= {*product(assigned_by(one), _ENVIRONMENT.findall(ast.unparse(one)))}
    swept = site.source.sources_of(site.source.nodes[0], {name for one in _iterables(site) for name in names_in(one)})
    kept = {name for name in inputs - swept - limits_of(site) if not words.is_knob(name)}
    return [(name, variable) for name, variable in sorted(read) if name in kept]


@cache
def _is_constant(name: str, source: Source, scope: ast.AST) -> bool:
    """Whether a variable of a function, or else of its module, is only ever set to numbers that are written out."""
    if any(isinstance(node, ast.arg) and node.arg == name for node in within(scope)):
        return False
    setting = [node for node in within(scope) if name in assigned_by(node)]
    if not setting:
        is_outermost = scope is source.nodes[0]
        return not is_outermost and _is_constant(name, source, source.scope_of(scope))
    return all(isinstance(node, ast.Assign | ast.AnnAssign) and _is_number(node.value) for node in setting)


def _is_number(node: ast.AST | None) -> bool:
    return node is not None and not any(isinstance(one, ast.Name | ast.Call) for one in ast.walk(node))


def _is_spelled(node: ast.AST, site: Site) -> bool:
    """Whether an expression is made of literals, constants and constructors, and so is the same in every run."""
    if isinstance(node, ast.Name):
        return _is_constant(node.id, site.source, site.scope)
    if isinstance(node, ast.Attribute):  # such as a dtype
        return getattr(node.value, "id", "") in ("torch", "np", "numpy") or ast.unparse(node)[0].isupper()
    if isinstance(node, ast.Call):
        name = callee_of(node)
        given = [*node.args, *(one.value for one in node.keywords if one.arg not in ("device", "dtype"))]
        if name in _KEEPING and isinstance(node.func, ast.Attribute):
            return _is_spelled(node.func.value, site)
        return (name in _CREATING | _KEEPING or name[:1].isupper()) and all(_is_spelled(one, site) for one in given)
    return all(_is_spelled(one, site) for one in ast.iter_child_nodes(node))
