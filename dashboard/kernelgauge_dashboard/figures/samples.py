"""The box plot of the raw samples before and after a change."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from kernelgauge.document.units import display_unit
from kernelgauge_dashboard.figures.style import MUTED, Part, axis, figure, named_ticks, rounded

_MOST_SAMPLES = 500


def samples_figure(sides: Mapping[str, Sequence[float]], unit: str, colour: str) -> Part:
    """Draw one box for each of `sides`, which has the samples before and then after, by name."""
    name, factor = display_unit(max(abs(sample) for samples in sides.values() for sample in samples), unit)
    traces = [
        {
            "type": "box",
            "orientation": "h",
            "y0": row,
            "x": rounded(samples[:: math.ceil(len(samples) / _MOST_SAMPLES)], factor),
            "boxpoints": "all",
            "pointpos": 0,
            "jitter": 0.7,
            "hoveron": "points",
            "hoverinfo": "x",
            "fillcolor": "var(--wash)",
            "line": {"color": "var(--line-strong)", "width": 1.2},
            "marker": {"color": colour if row else MUTED, "size": 6, "opacity": 0.85},
        }
        for row, samples in enumerate(sides.values())
        if samples
    ]
    yaxis = axis(showgrid=False, range=[1.6, -0.6], fixedrange=True, **named_ticks(list(sides), 32))
    return figure(traces, xaxis=axis(name), yaxis=yaxis, showlegend=False)
