"""`record`, for a script with a timing loop of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from kernelgauge.document.units import Better
from kernelgauge.errors import UserError

if TYPE_CHECKING:
    from kernelgauge.document.schema import Result

# `kernelgauge capture` adds one in each process that it watches.
listeners: list[Callable[[Result, Mapping[str, object]], None]] = []


def record(
    benchmark: str,
    value: float | None = None,
    *,
    unit: str,
    samples: Iterable[float] | None = None,
    params: Mapping[str, object] | None = None,
    provider: str = "",
    timer: str = "",
    metric: str | None = None,
    better: Better | None = None,
    bytes_moved: float | None = None,
    flops: float | None = None,
) -> None:
    """Report one measurement to `kernelgauge capture`. In a script that is run by itself, only check it.

    Give `value`, `samples` or both; the value defaults to the samples' median. A time, size, byte rate or FLOP rate
    brings its `metric` and `better`; any other unit needs `better`. Each `timer`, a name for your method, is a series.
    """
    # Here, so that `import kernelgauge` stays instant.
    from pydantic import ValidationError

    from kernelgauge.document.parsing import describe_error
    from kernelgauge.document.schema import Result

    if params is not None and not isinstance(params, Mapping):
        raise UserError(f"Cannot record {benchmark!r}: params must be a dict, not a {type(params).__name__}.")
    listed = isinstance(samples, Iterable) and not isinstance(samples, str)
    try:
        result = Result(
            benchmark=benchmark,
            params=dict.fromkeys(params or ()),  # only the names: a listener turns any value into a param
            provider=provider,
            timer=timer,
            metric=metric,
            unit=unit,
            better=better,
            value=_plain(value),
            samples=[_plain(sample) for sample in samples] if samples is not None and listed else _plain(samples),
            bytes_moved=_plain(bytes_moved),
            flops=_plain(flops),
        )
    except ValidationError as error:
        raise UserError(f"Cannot record {benchmark!r}: {describe_error(error.errors()[0])}.") from None
    for listener in listeners:
        listener(result, params or {})


def _plain(number: Any) -> Any:
    return number.item() if getattr(number, "shape", None) == () else number  # numpy's and torch's scalars
