"""The script's own frames on the way to a timer, apart from those of libraries and autotuners."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from types import CodeType, FrameType
from typing import Any

from kernelgauge_runners.capture.inside.recorder import is_users
from kernelgauge_runners.capture.naming import words
from kernelgauge_runners.capture.naming.sites import Site, site_of
from kernelgauge_runners.capture.naming.source import read_source

_TUNERS = re.compile(r"(^|\.)autotuner(\.|$)|^torch\._inductor\.|^aiter\.utility\.\w*tuner$")
# They count as libraries in a checkout too, so that a name does not depend on how they were installed.
_LIBRARIES = {"aiter", "deep_gemm", "flash_attn", "flashinfer", "helion", "quack", "tilelang", "torch", "triton"}
_LAUNCHER = re.compile(r"/bin/(?!.*\.py$)[^/]+$")  # what pip writes for a command, such as pytest
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_OURS = "kernelgauge_runners."


@dataclass(frozen=True)
class Step:
    """One of the script's functions, or its top level, and the call that it is making."""

    code: CodeType
    variables: Mapping[str, Any]
    site: Site
    line: int
    offset: int
    parametrized: Mapping[str, Any] = field(default_factory=dict)  # by pytest

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: self.variables[name] for name in _parameters(self.code) if name in self.variables}

    @property
    def keywords(self) -> dict[str, Any]:
        """What its `**` parameter holds."""
        position = len(_parameters(self.code)) + bool(self.code.co_flags & inspect.CO_VARARGS)
        held = self.code.co_flags & inspect.CO_VARKEYWORDS and self.variables.get(self.code.co_varnames[position])
        return held if isinstance(held, dict) else {}

    @property
    def name(self) -> str:
        """The function's name, after the class of a method's object. The top level and a lambda have none."""
        if self.code.co_name.startswith("<"):
            return ""
        is_method = self.code.co_varnames[:1] == ("self",) and "self" in self.variables
        return f"{type(self.variables['self']).__name__}.{self.code.co_name}" if is_method else self.code.co_name

    @property
    def takes_anything(self) -> bool:
        """Whether its signature is `(*args, **kwargs)`, as that of a decorator's inner function is."""
        return not _parameters(self.code) and bool(self.code.co_flags & inspect.CO_VARARGS)


@dataclass(frozen=True)
class Stack:
    """The script's steps, innermost first. `helper` is a library's function that calls the timer for the script."""

    steps: list[Step]
    helper: str


def is_tuning() -> bool:
    """Whether a library's autotuner is calling, within a report's cell if there is one."""
    for frame in _frames():
        if frame.f_code.co_name == "_measure_cell" and _module(frame).startswith(_OURS):
            break
        if _TUNERS.search(_module(frame)):
            return True
    return False


def read_stack(timer_module: str, timer_parameters: tuple[str, ...]) -> Stack | None:
    """Return the stack, or None if the time is only for a tuner, for a library or to warm up."""
    frames = [frame for frame in _frames() if not _module(frame).startswith(_OURS)]
    own = [frame for frame in frames if _is_scripts(frame)] or _of_installed_script(frames)
    if not own:
        return None
    own = own[: next((index + 1 for index, frame in enumerate(own) if _is_top_level(frame)), None)]
    libraries = frames[: frames.index(own[0])]
    if libraries and not words.speaks_of_timing(f"{_module(libraries[-1])}.{libraries[-1].f_code.co_name}"):
        return None
    if any(map(_is_own_tuner, own)):
        return None
    helpers = [one for one in libraries if _module(one).partition(".")[0] != timer_module.partition(".")[0]]
    steps = list(_steps(own, libraries[-1].f_code if libraries else None, timer_parameters))
    if not steps or any(step.site.is_warm_up for step in steps):
        return None
    test = next((one.f_locals.get("pyfuncitem") for one in frames if one.f_code.co_name == "pytest_pyfunc_call"), None)
    if test and not _is_top_level(own[-1]):
        steps[-1] = replace(steps[-1], parametrized=getattr(getattr(test, "callspec", None), "params", {}))
    return Stack(steps, helpers[0].f_code.co_name if helpers else "")


def _steps(frames: list[FrameType], callee: CodeType | None, timer_parameters: tuple[str, ...]) -> Iterator[Step]:
    inner: list[FrameType] = []
    for frame, following in zip(frames, [*frames[1:], None], strict=True):
        inner.append(frame)
        if frame.f_code.co_name in _COMPREHENSIONS and following and frame.f_code in following.f_code.co_consts:
            continue
        first, variables = inner[0], ChainMap(*(dict(one.f_locals) for one in inner), frame.f_globals)
        inner = []
        site = _site(first.f_code, first.f_lasti, first.f_lineno, callee, timer_parameters)
        if site is None:
            continue
        step = Step(frame.f_code, variables, site, first.f_lineno, first.f_lasti)
        if not (callee and step.takes_anything and site.callee in frame.f_code.co_freevars):  # a decorator
            callee = frame.f_code
            yield step


@cache
def _site(code: CodeType, offset: int, line: int, callee: CodeType | None, otherwise: tuple[str, ...]) -> Site | None:
    source = read_source(code.co_filename)
    node = source and source.node_at(code, offset, line, callee.co_name if callee else "")
    if not (source and node):
        return None
    parameters = callee.co_varnames[: callee.co_argcount] if callee else otherwise
    return site_of(source, node, parameters[1:] if parameters[:1] in (("self",), ("cls",)) else parameters)


def _parameters(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__") or "")


def _is_scripts(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    is_launcher = bool(_LAUNCHER.search(file))
    return is_users(file) and not is_launcher and _module(frame).partition(".")[0] not in _LIBRARIES


def _of_installed_script(frames: list[FrameType]) -> list[FrameType]:
    """Return the frames of a module that `python -m` runs from an installed package."""
    is_test = "PYTEST_CURRENT_TEST" in os.environ and "pytest" in sys.modules
    return [] if is_test else [frame for frame in frames if _module(frame) in ("__main__", "__mp_main__")]


def _is_top_level(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>" and _module(frame) == "__main__"


def _is_own_tuner(frame: FrameType) -> bool:
    owner = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
    return words.is_tuner(frame.f_code.co_name) or words.is_tuner(type(owner).__name__)
