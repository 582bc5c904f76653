"""Gives a timer call its benchmark, provider and params.

Going outwards from the timer, a *wrapper* is handed the function to time, and a *case function* times one case and
returns the result. The first function that is neither is the benchmark.
"""

from __future__ import annotations

import ast
import hashlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count, pairwise
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.inside.recorder import is_users
from kernelgauge_runners.capture.journal import Origin
from kernelgauge_runners.capture.naming import values, words
from kernelgauge_runners.capture.naming.arguments import (
    from_environment,
    limits_of,
    positions_passed,
    sizes_in_constants,
    swept_by,
    written_out,
)
from kernelgauge_runners.capture.naming.command_line import command_line_params
from kernelgauge_runners.capture.naming.loops import Looped, read_loops
from kernelgauge_runners.capture.naming.sites import Site
from kernelgauge_runners.capture.naming.source import assigned_by, names_in, read_source
from kernelgauge_runners.capture.naming.stack import Stack, Step

_RESERVED = ("benchmark", "provider")  # a filter could not name such a param
_SIZE_IN_LABEL = re.compile(r"\b([A-Za-z_]\w*) ?= ?(\d+)(?![\w.])")
_serial = count()


@dataclass(frozen=True)
class Hints:
    """What the timer itself knows: the `provider`, the timed `function`'s name, and `labels` for want of params."""

    provider: str = ""
    function: str = ""
    labels: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Named:
    """A call's name, in the script `file`."""

    file: str
    benchmark: str
    params: dict[str, Any]
    provider: str
    origin: Origin


def name_call(stack: Stack, hints: Hints) -> Named:
    walk = _Walk(stack.steps, hints)
    for step in stack.steps:
        walk.visit(step)
    params = walk.params
    provider = _without_sizes(walk.provider, params)
    if walk.unnamed or not params:
        params |= {name: value for name, value in hints.labels.items() if value}
    reads_argv = any(step.site.source.reads_argv for step in stack.steps)
    options = command_line_params({**params, **walk.provider_variable}, walk.looped_values, reads_argv)
    limits = {name for step in stack.steps for name in limits_of(step.site)}
    params |= {name: value for name, value in options.items() if name not in limits}
    if details := [*walk.details, *filter(None, [stack.helper])]:
        params["call"] = values.shortened(", ".join(details))
    script, named = stack.steps[-1].code.co_filename, walk.benchmark or stack.steps[-1]
    stem = Path(script).absolute().parent.name if Path(script).stem == "__main__" else Path(script).stem
    module = "" if named.code.co_filename == script else Path(named.code.co_filename).stem
    return Named(
        script,
        as_name(".".join(filter(None, [stem, module, named.name]))),
        {f"{name}_" if name in _RESERVED else name: value for name, value in params.items()},
        as_name(provider or walk.label or "default"),
        Origin(walk.signature(), f"{Path(named.code.co_filename).name}, line {named.line}", _is_extra(stack.steps)),
    )


def _without_sizes(label: str, params: dict[str, Any]) -> str:
    """Return the `triton` of a label such as `triton, n=4096`, and add what else it says to the params."""
    sizes = {name: int(number) for name, number in _SIZE_IN_LABEL.findall(label)}
    known = {name.lower(): value for name, value in params.items()}
    if not sizes or any(as_name(known.get(name.lower(), size)) != str(size) for name, size in sizes.items()):
        return label
    params |= {name: size for name, size in sizes.items() if name.lower() not in known}
    return " ".join(re.sub(r"[(\[][\s,]*[)\]]", "", _SIZE_IN_LABEL.sub("", label)).split()).strip(" ,:;-|")


class _Walk:
    """Builds a name from the innermost step outwards.

    `provider` is one that the script states, and `label` one that is read from its source. `details` tell call sites
    apart that the rest of the name does not.
    """

    def __init__(self, steps: Sequence[Step], hints: Hints) -> None:
        self.benchmark: Step | None = None
        self.provider = hints.provider
        self.provider_variable: dict[str, Any] = {}
        self.label = ""
        self.params: dict[str, Any] = {}
        self.details: list[str] = []
        self.looped_values: list[Any] = []
        self.unnamed: list[Any] = []
        self._steps = steps
        self._repeats = False
        self._has_looped = False
        self._outlines: list[object] = []
        self._swept: set[str] = set()  # the lists that inner steps go through
        self._function = hints.function  # the name of a case function, or of what a decorator times
        self._inner_label = ""  # from within a case function whose own name says nothing
        self._handed = ""  # the parameter by which the last step got the timed function
        self._shown = {"description"}  # the last step's parameters whose values are in the name
        self._inner: Step | None = None
        self._has_rivals = False

    def visit(self, step: Step) -> None:
        looped = read_loops(step)
        if self._inner and self._inner.takes_anything and not (self._handed or self._function or self.benchmark):
            self._function = words.without_filler(step.site.callee) or step.site.callee  # what a decorator times
        handed = "" if self.benchmark or step is self._steps[-1] else _handed_function(step, looped)
        self._visit_arguments_given(step, looped)
        swept = {name: values.shortened(as_name(items)) for name, items in swept_by(step)}
        given, limits = step.arguments | ({} if handed else step.keywords), limits_of(step.site)
        given = {name: value for name, value in given.items() if not self._is_swept(value, swept.get(name))}
        arguments = {n: v for n, v in given.items() if self._describes_case(n, v) and n not in limits}
        if handed:
            arguments = {n: v for n, v in arguments.items() if n in step.site.inputs or _can_be_provider(n, v, True)}
            arguments.pop("sub_label", None)
        targets = {n: v for n, v in looped.params.items() if not self._is_swept(v, swept.get(n))}
        own = self._not_passed_on(step, {**arguments, **targets}, looped)
        was_stated, shown = bool(self.provider), {*arguments, *limits, *(n for n, v in given.items() if v is None)}
        variable = "" if self.provider else self._provider_among(own, step, looped, is_wrapper=bool(handed))
        if variable:
            self.provider_variable = {variable: own.pop(variable)}
            self.provider = as_name(self.provider_variable[variable])
        own = {name: one for name, one in own.items() if not (words.is_label(name) and as_name(one) == self.provider)}

        if variable and self._has_rivals:
            self._add_detail(self.label)
        if self.benchmark:
            self._visit_caller(step)
        elif handed:
            self._add_detail(self._distinction(step.site, step.site.rivals))
        elif not self.provider and self._is_case_function(step, looped):
            self._visit_case_function(step, looped)
        else:
            self.benchmark = step
            self._choose_label(step.site, looped, variable, was_stated)
        fixed = sizes_in_constants(step) | (from_environment(step, self._handed) if self._is_direct else {})
        self._inner, self._handed, self._shown = step, handed, shown
        self._add_params(step, own)
        known = {name.lower() for name in self.params}
        self.params |= {name: value for name, value in fixed.items() if name.lower() not in known}
        self._has_looped |= bool(looped.params or looped.unnamed)
        self._outlines += looped.outlines
        self._swept |= {*swept.values()}
        self.looped_values += looped.params.values()
        self.unnamed += looped.unnamed.values()
        self._repeats |= looped.repeats

    def signature(self) -> str:
        """Return a digest of all that is known of the call beyond its name. Repeats of a call have the same."""
        facts: list[object] = [(step.code.co_filename, step.line, step.offset) for step in self._steps]
        facts += [*sys.argv[1:], *sorted(os.environ.items()), *self._outlines]
        for step in self._steps:
            names = sorted(step.site.inputs - _varying_anyway(step.site))
            facts += [_fact(name, step.variables.get(name)) for name in names]
        if self.unnamed:
            facts += [as_name(one) for one in self.unnamed] if self._repeats else [os.getpid(), next(_serial)]
        return hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()[:16]

    @property
    def _is_direct(self) -> bool:
        """Whether the step passes the timed function, and not data to a case function."""
        return self._inner is None or bool(self._handed)

    def _visit_arguments_given(self, step: Step, looped: Looped) -> None:
        """Amend the last step's params by what only its caller's source tells of its arguments."""
        if self._inner is None:
            return
        positions = self._shown & positions_passed(step.site) if looped.params else set()  # else nothing names a case
        self.params = {name: value for name, value in self.params.items() if name not in positions}
        for name in self._inner.arguments:
            node = step.site.arguments.get(name)
            if name in _iterated(self._inner) and isinstance(node, ast.List | ast.Tuple) and not names_in(node):
                self._shown.add(name)  # each item is a param
            elif not self._handed and (found := written_out(step, self._inner, name, with_lists=not self._has_looped)):
                self._add_params(step, found)
                if name == "self":
                    self._shown |= {one for one in step.site.arguments if one.startswith("#self")}
                elif not isinstance(node, ast.Name):  # two tensors of one shape may differ in what their names say
                    self._shown.add(name)

    def _is_swept(self, value: Any, own: str | None) -> bool:
        """Whether a loop goes through this list: one of an inner step, or this step's `own` of the same name."""
        is_listed = isinstance(value, str | tuple) and values.is_plain(value)
        return is_listed and values.shortened(as_name(value)) in {*self._swept, own}

    def _visit_case_function(self, step: Step, looped: Looped) -> None:
        if step.site.rivals:
            self._choose_label(step.site, looped, "", was_stated=False)
        self._inner_label = self._inner_label or self._label_of(step.site)
        if not step.takes_anything:
            self._function = words.without_filler(step.name.replace(".", "_")) or self._function

    def _choose_label(self, site: Site, looped: Looped, variable: str, was_stated: bool) -> None:
        """Set the label, and add what tells the call from its rivals where the label does not."""
        is_indirect = bool(self._function or self._inner_label) or was_stated
        self.label = self._function or self._label_of(site)
        if is_indirect:
            ties = [one for one in site.rivals if one.callee == site.callee]
            if not (self._function or was_stated):
                self.label = self._inner_label
        else:
            ties = [one for one in site.rivals if self._label_of(one) == self.label]
        self._has_rivals |= not was_stated and any(one not in ties for one in site.rivals)
        if variable:
            inner = next((loop for loop in site.loops if looped.origins.get(variable) in _targets(loop)), None)
            covered = [one for one in site.rivals if one not in ties and self._may_share_provider(one, inner)]
            self._add_detail(self.label if covered else "")
            ties = [one for one in ties if self._may_share_provider(one, inner)]
            if inner and any(inner not in one.loops and not site.difference([one]) for one in ties):
                self._add_detail(", ".join(sorted(names_in(getattr(inner, "iter", inner)))))  # the table of providers
        self._add_detail(self._distinction(site, [one for one in ties if not site.differs_in(one, self._shown)]))

    def _may_share_provider(self, rival: Site, loop: ast.AST | None) -> bool:
        """Whether a rival can get the provider that a variable has stated, which is `loop`'s or else an argument."""
        if loop is None or self._label_of(rival) == self.provider:
            return True
        targets = {name for one in rival.loops for name in _targets(one)}
        are_both_stated = all(any(map(words.is_provider, names)) for names in (targets, self.provider_variable))
        return are_both_stated or not targets.isdisjoint(self.provider_variable)

    def _visit_caller(self, step: Step) -> None:
        site = step.site
        if site.callee in step.variables and site.callee in {name for loop in site.loops for name in _targets(loop)}:
            return
        ties = [one for one in site.rivals if one.callee == site.callee and not site.differs_in(one, self._shown)]
        if self._inner is self.benchmark and self._inner and "." in self._inner.name:  # its class is in the name
            ties = [one for one in ties if one.constructor == site.constructor]
        self._add_detail(self._distinction(site, ties))
        if step.name and any(not site.differs_in(one, self._shown) for one in site.calls_elsewhere):
            self._add_detail(step.name)

    def _provider_among(self, own: Mapping[str, Any], step: Step, looped: Looped, *, is_wrapper: bool) -> str:
        stated = [name for name, value in own.items() if _can_be_provider(name, value, False)]
        stated += [looped.rival] if looped.rival in own else []
        if not self.benchmark:
            timed = step.site.timed(self._handed) if self._is_direct else [step.site.callee]
            stated += [name for name in own if _names_timed(timed, name, looped)]
        if is_wrapper:
            stated += [name for name, value in own.items() if _can_be_provider(name, value, True)]
        return next(iter(stated), "")

    def _not_passed_on(self, step: Step, own: dict[str, Any], looped: Looped) -> dict[str, Any]:
        """Leave out the variables that are in the name already, as arguments of the function that is called."""
        passed = {
            value.id
            for name, value in step.site.arguments.items()
            if isinstance(value, ast.Name)
            and (name in self._shown or (self._shown and _is_spread(name, value, step, self)))
        }
        return {name: value for name, value in own.items() if name not in passed}

    def _add_params(self, step: Step, own: Mapping[str, Any]) -> None:
        outer = {}
        for name, value in own.items():
            inner = self.params.get(name, self.provider_variable.get(name, value))
            if as_name(inner) != as_name(value) and not (isinstance(inner, int) and inner == value):
                outer[f"{step.name or 'outer'}.{name}"] = value
            elif name not in self.provider_variable:
                outer[name] = value
        self.params = outer | self.params

    def _add_detail(self, text: str) -> None:
        if text and text not in self.details:
            self.details.insert(0, text)

    def _label_of(self, site: Site) -> str:
        return site.key or site.variable or _dotted(site.timed(self._handed))

    def _distinction(self, site: Site, ties: Sequence[Site]) -> str:
        """Return the plainest thing in which a site differs from all that tie with it."""
        if not ties:
            return ""
        own, *others = ((one.key, one.title, one.variable, _dotted(one.timed(self._handed))) for one in (site, *ties))
        for position, text in enumerate(own):
            if text and all(other[position] != text for other in others):
                return text
        return ", ".join(filter(None, [site.key or site.variable, site.difference(ties)]))

    def _describes_case(self, name: str, value: Any) -> bool:
        return values.describes_case(name, value) and not words.is_knob(name)

    def _is_case_function(self, step: Step, looped: Looped) -> bool:
        is_inner = step is not self._steps[-1] and step.code.co_name != "main"
        if not (is_inner and step.site.is_returned) or looped.params or looped.unnamed:
            return False
        if not (step.site.rivals or self._has_rivals):
            return True
        # A name such as `run_experiment` is no provider's, so a further call in that function need rename nothing.
        caller = next(outer.site for inner, outer in pairwise(self._steps) if inner is step)
        beside = (one.callee for one in caller.rivals if one.callee != caller.callee)
        is_nameless = not (step.takes_anything or words.without_filler(step.name.replace(".", "_")))
        return is_nameless and all(words.without_filler(name) or words.is_timer(name) for name in beside)


def _fact(name: str, value: Any) -> object:
    """Return what of a call's input is the same in each repeat. A label may count the repeats."""
    if isinstance(value, FunctionType | partial):
        return values.own_name(value), getattr(getattr(value, "__code__", None), "co_firstlineno", None)
    is_setting = isinstance(value, str | bool) and values.describes_case(name, value) and not words.is_label(name)
    return as_name(value) if is_setting or type(value) is int or values.is_array(value) else None


def _is_spread(name: str, value: ast.Name, step: Step, walk: _Walk) -> bool:
    """Whether this is the `case` of `bench(*case)`, all of whose items have become params."""
    items = step.variables.get(value.id)
    if not (name.startswith("*") and isinstance(items, tuple | list)):
        return False
    return {as_name(one) for one in items} <= {*map(as_name, walk.params.values()), walk.provider}


def _handed_function(step: Step, looped: Looped) -> str:
    """Return the parameter by which a wrapper gets the function to time. Any other function has none."""
    site = step.site
    functions = [name for name, value in step.arguments.items() if name != "self" and values.is_function(value)]
    used = [name for name in functions if name in site.inputs and name not in _iterated(step)]
    called = [name for name in used if site.timed()[:1] == [name]]
    if site.rivals:
        is_only_one = len(functions) == 1 and all(functions[0] in one.inputs for one in site.rivals)
        return functions[0] if is_only_one and (called or words.is_placeholder(functions[0])) else ""
    return next(iter(called or ([] if looped.params else used)), "")


def _can_be_provider(name: str, value: Any, is_in_wrapper: bool) -> bool:
    is_text = values.is_scalar(value) and not isinstance(value, bool) and value not in (None, "")
    return is_text and (words.is_provider(name) or (is_in_wrapper and isinstance(value, str) and words.is_label(name)))


def _names_timed(timed: Sequence[str], param: str, looped: Looped) -> bool:
    """Whether a loop's target is the timed function, or the key under which a table has it."""
    if looped.origins.get(param) != param or not isinstance(looped.params[param], str):
        return False
    return param in timed[:1] or f"[{param}]" in timed


def _dotted(parts: Sequence[str]) -> str:
    kept = [part for part in parts if part != "self" and not part.startswith("[")]
    return ".".join(kept[-2:])


def _targets(loop: ast.AST) -> set[str]:
    target = getattr(loop, "target", None)
    return {node.id for node in ast.walk(target) if isinstance(node, ast.Name)} if target else set()


def _iterated(step: Step) -> set[str]:
    return {name for loop in step.site.loops if not isinstance(loop, ast.While) for name in names_in(loop.iter)}


@cache
def _varying_anyway(site: Site) -> set[str]:
    """Return the loops' counters, and the variables that are set after the call and so hold the last pass's values."""
    line = getattr(site.node, "lineno", 0)
    stores = [one for one in ast.walk(site.scope) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)]
    later = {one.id for one in stores if one.lineno >= line} - {one.id for one in stores if one.lineno < line}
    counters = {name for loop in site.loops for name in _targets(loop)}
    sums = {name for one in ast.walk(site.scope) if isinstance(one, ast.AugAssign) for name in assigned_by(one)}
    return later | counters | sums


def _is_extra(steps: Sequence[Step]) -> bool:
    """Whether the script, or a module of its own that it imports, names its results itself."""
    files = set()
    for value in list(steps[-1].variables.values()):
        module = sys.modules.get(value.__module__) if isinstance(value, FunctionType) else value
        if type(module) is ModuleType and isinstance(file := vars(module).get("__file__"), str) and is_users(file):
            files.add(file)
    running = [step.site.source for step in steps]
    sources = [*running, *filter(None, map(read_source, files))]
    return any(one.imports_kernelgauge for one in sources) or any(one.declares_report for one in running)
