"""The suite API: how a benchmark declares its matrix, providers and reference."""

from __future__ import annotations

import inspect
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NoReturn, SupportsFloat, TypeVar, get_args

from kernelgauge.document.cells import Cell, Params, Scalar, normalise_params, params_key
from kernelgauge.errors import UserError

Function = Callable[..., Any]
Passes = Literal["forward", "backward", "forward+backward"]
_Target = TypeVar("_Target")

_AXES_ATTRIBUTE = "_kernelgauge_axes"
_CONTEXT_NAMES = ("device", "provider")
_RESERVED_NAMES = ("benchmark", *_CONTEXT_NAMES)


class SuiteError(UserError):
    """A benchmark is declared wrongly."""


class Skip(Exception):  # noqa: N818 - not an error
    """Raised by `skip`."""


def skip(reason: str) -> NoReturn:
    """Skip a case, from its function, or one cell, from a provider."""
    raise Skip(reason)


def powers_of_two(first: int, last: int) -> list[int]:
    """The powers of two from `first` to `last`, both included."""
    if not 1 <= first <= last:
        raise SuiteError(f"powers_of_two needs 1 <= first <= last, not {first} and {last}.")
    return [1 << power for power in range(last.bit_length()) if 1 << power >= first]


@dataclass(frozen=True)
class Case:
    """The inputs at one point of the matrix, and the work that one call does.

    Providers and the reference are each called with their own copy of `args` and `kwargs`. Both what they return and
    what they leave in those tensors must agree, so in-place kernels need no declaration. `rtol` and `atol` default
    by dtype.

    `passes` says what is timed: the call itself, the backward pass of what it returns, or both. With a backward pass
    the gradients must agree too.

    `bytes_moved` and `flops` are the work of one call, and give GB/s and TFLOP/s.

    The copies reach the tensors in containers, dataclasses, modules, optimizers, plain objects, partials, bound methods
    and tensor subclasses. An object without a tensor is passed as it is, unless it is a module or has an attribute that
    is `None` or empty, as a cache does at first. If a first call adds something to its arguments, each copy gets one
    untimed call, unless a second would change a tensor's shape or one of the case's integers again, as in a growing
    cache. An attribute whose name begins with an underscore is compared only if the case put a tensor there, and the
    reference changes it.

    A backward pass gets 1 as the gradient of a scalar, and the same random gradient for any other tensor. With
    "backward", the forward pass is made anew for each call, untimed. The kernel may overwrite that gradient, what it
    has saved, and inputs that require a gradient. Gradients do not add up between calls.
    """

    args: Sequence[Any] = ()
    _: KW_ONLY
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    bytes_moved: float | None = None
    flops: float | None = None
    rtol: float | None = None
    atol: float | None = None
    passes: Passes = "forward"

    def __post_init__(self) -> None:
        if not isinstance(self.args, tuple | list):
            raise SuiteError(f"Case args must be a tuple, such as (x,), not a {type(self.args).__name__}.")
        if not isinstance(self.kwargs, Mapping):
            raise SuiteError(f"Case kwargs must be a dict, not a {type(self.kwargs).__name__}.")
        if self.passes not in get_args(Passes):
            choices = ", ".join(map(repr, get_args(Passes)))
            raise SuiteError(f"Case passes must be one of {choices}, not {self.passes!r}.")
        for name in ("bytes_moved", "flops", "rtol", "atol"):
            amount = getattr(self, name)
            if amount is not None and not (isinstance(amount, SupportsFloat) and 0 <= float(amount) < math.inf):
                raise SuiteError(f"Case {name} must be a finite number, zero or more, not {amount!r}.")


@dataclass(frozen=True)
class Provider:
    """One implementation of a benchmark, where a plain function does not say enough.

    Give either `function` or `build`. `build` makes the function anew for each cell, and is passed whichever of the
    axes and `device` it names. A `gpu_only` provider is skipped on the CPU. One whose `requires`, a list of module
    names, are not all installed is left out and listed as unavailable.
    """

    function: Function | None = None
    _: KW_ONLY
    build: Callable[..., Function] | None = None
    gpu_only: bool = False
    requires: Sequence[str] = ()

    def __post_init__(self) -> None:
        given = [part for part in (self.function, self.build) if part is not None]
        if len(given) != 1 or not callable(given[0]):
            raise SuiteError("A provider needs exactly one callable: a function, or build= to make one.")
        if isinstance(self.requires, str):
            object.__setattr__(self, "requires", (self.requires,))
        if not isinstance(self.requires, Collection) or not all(isinstance(name, str) for name in self.requires):
            raise SuiteError(f"A provider's requires must be a list of module names, not {self.requires!r}.")


@dataclass(frozen=True)
class Axis:
    """Names that vary together, and their rows of values.

    A row holds `1` for `1.0`, and plain text for an enum's member. `declared` has, by the row's key, what was written.
    """

    names: tuple[str, ...]
    full: tuple[Params, ...]
    quick: tuple[Params, ...]
    declared: Mapping[str, Params]


@dataclass(frozen=True)
class Benchmark:
    """What `@benchmark` makes of a function."""

    name: str
    case_function: Callable[..., Case]
    axes: tuple[Axis, ...]
    providers: Mapping[str, Provider]
    reference: Function | None
    _parameters: dict[int, Mapping[str, inspect.Parameter]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def axis_names(self) -> list[str]:
        return [name for axis in self.axes for name in axis.names]

    @property
    def case_depends_on_provider(self) -> bool:
        return "provider" in self._parameters_of(self.case_function)

    def points(self, *, quick: bool = False) -> Iterator[Params]:
        """The matrix. The top axis changes slowest."""
        for rows in itertools.product(*(axis.quick if quick else axis.full for axis in self.axes)):
            yield {name: value for row in rows for name, value in row.items()}

    def cells(self, *, quick: bool = False) -> Iterator[Cell]:
        for params in self.points(quick=quick):
            for provider in self.providers:
                yield Cell(self.name, params, provider)

    def make_case(self, cell: Cell, device: str) -> Case:
        case = self._call_with_what_it_names(self.case_function, cell, device)
        if not isinstance(case, Case):
            raise SuiteError(f"Benchmark {self.name} must return a kernelgauge.Case, not a {type(case).__name__}.")
        return case

    def make_function(self, cell: Cell, device: str) -> Function:
        provider = self.providers[cell.provider]
        function = self._call_with_what_it_names(provider.build, cell, device) if provider.build else provider.function
        if not callable(function):
            raise SuiteError(f"The build of provider {cell.provider} must return a function.")
        return function

    def _parameters_of(self, function: Function) -> Mapping[str, inspect.Parameter]:
        if id(function) not in self._parameters:  # by id, since a callable need not be hashable
            self._parameters[id(function)] = inspect.signature(function).parameters
        return self._parameters[id(function)]

    def _call_with_what_it_names(self, function: Function, cell: Cell, device: str) -> Any:
        values = dict(cell.params)
        for axis in self.axes:
            values |= axis.declared.get(params_key({name: cell.params.get(name) for name in axis.names}), {})
        parameters = self._parameters_of(function)
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        axes = {name: value for name, value in values.items() if takes_any or name in parameters}
        context = {"device": device, "provider": cell.provider}
        return function(**axes, **{name: value for name, value in context.items() if name in parameters})


def axis(
    names: str | Sequence[str], values: Iterable[Any], *, quick: Iterable[Any] | None = None
) -> Callable[[_Target], _Target]:
    """Add an axis. `--quick` runs the `quick` values, or all of them if there are none.

    Several names, as `"head_dim, rotary_dim"` or a tuple, are linked: each value is then a tuple.

    The top axis changes slowest. The function gets each value as it was written, although `1.0` is stored as `1`, and
    an enum's member as its value.
    """
    split = tuple(name.strip() for name in (names.split(",") if isinstance(names, str) else names))
    full = _rows(split, values)
    few = full if quick is None else _rows(split, quick)
    added = Axis(split, tuple(map(_plain, full.values())), tuple(map(_plain, few.values())), few | full)

    def decorate(target: _Target) -> _Target:
        if isinstance(target, Benchmark):
            raise SuiteError(f"In {target.name}, @axis must come below @benchmark.")
        setattr(target, _AXES_ATTRIBUTE, (added, *getattr(target, _AXES_ATTRIBUTE, ())))
        return target

    return decorate


def benchmark(
    *, providers: Mapping[str, Function | Provider], reference: Function | None = None, name: str | None = None
) -> Callable[[Callable[..., Case]], Benchmark]:
    """Declare a benchmark, named after the function unless `name` is given.

    The function returns a `Case`, and is passed whichever of the axes and `device` it names. If it names `provider`,
    each provider gets a case of its own. Every provider is checked against `reference` before it is timed.

    `**params` takes all the axes. The result table compares the other providers with the first.

    What the function sets for the whole process is put back after its case: torch's grad mode, default dtype and
    device, matmul precision, deterministic mode, thread count and cuDNN flags, and the working directory.
    """

    def decorate(function: Callable[..., Case]) -> Benchmark:
        axes = getattr(function, _AXES_ATTRIBUTE, ())
        declared = Benchmark(name or function.__name__, function, axes, {}, reference)
        if not isinstance(providers, Mapping) or not providers:
            raise SuiteError(f"Benchmark {declared.name} needs providers, a dict from names to functions.")
        wrapped = {key: value if isinstance(value, Provider) else Provider(value) for key, value in providers.items()}
        declared = replace(declared, providers=wrapped)
        _check_names(declared)
        return declared

    return decorate


def _rows(names: tuple[str, ...], values: Iterable[Any]) -> dict[str, Params]:
    label = ", ".join(names)
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise SuiteError(f"Axis {label} needs a list of values, not {values!r}.")
    rows: dict[str, Params] = {}
    for value in values:
        parts = (value,) if len(names) == 1 else value
        if not isinstance(parts, tuple | list) or len(parts) != len(names):
            raise SuiteError(f"Each value of the linked axes {label} must be a tuple of {len(names)}, not {value!r}.")
        row = {name: _scalar(name, part) for name, part in zip(names, parts, strict=True)}
        if rows.setdefault(params_key(row), row) is not row:
            raise SuiteError(f"Axis {label} has the value {value!r} twice.")
    if not rows:
        raise SuiteError(f"Axis {label} has no values.")
    return rows


def _plain(row: Params) -> Params:
    """Cells travel between processes, which may not have an enum's class."""
    return normalise_params(json.loads(json.dumps(row)))


def _scalar(name: str, value: Any) -> Scalar:
    plain = value.item() if getattr(value, "shape", None) == () else value  # numpy's and torch's scalars
    if plain is None or isinstance(plain, int | str) or (isinstance(plain, float) and math.isfinite(plain)):
        return plain
    raise SuiteError(
        f"Axis {name} has the value {value!r}, but values must be finite numbers, text, booleans or None: "
        "use a name such as 'bfloat16' and look it up in the function."
    )


def _check_names(declared: Benchmark) -> None:
    names = declared.axis_names
    for name in names:
        if name in _RESERVED_NAMES or not name:
            raise SuiteError(f"Benchmark {declared.name} cannot have an axis called {name!r}.")
        if names.count(name) > 1:
            raise SuiteError(f"Benchmark {declared.name} has the axis {name} twice.")
    builds = [provider.build for provider in declared.providers.values() if provider.build]
    for function in (declared.case_function, *builds):
        for parameter in inspect.signature(function).parameters.values():
            variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            known = parameter.name in (*names, *_CONTEXT_NAMES)
            if not (known or variadic or parameter.default is not parameter.empty):
                raise SuiteError(f"Benchmark {declared.name} takes {parameter.name}, but has no axis of that name.")
