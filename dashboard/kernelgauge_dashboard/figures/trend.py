"""The plot of how much slower or faster each GPU model has become overall."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import quote

from kernelgauge.document.units import format_change
from kernelgauge.text import counted
from kernelgauge_dashboard.figures.style import (
    Part,
    axis,
    figure,
    hover,
    label,
    line_style,
    linked,
    over_commits,
    rounded,
)
from kernelgauge_dashboard.links import Links
from kernelgauge_dashboard.wording import short_gpu, short_sha
from kernelgauge_service.runs.trends import Trend
from kernelgauge_service.verdicts.commits import CommitInfo

_LEAST_PERCENT = 2.0  # an axis that hugs a flat line would exaggerate its noise


def trend_figure(links: Links, trends: Sequence[Trend], commits: Sequence[CommitInfo]) -> Part | None:
    """Plot the trends over `commits`, which are oldest first. None if no GPU model measured two of them."""
    places = {commit.sha: place for place, commit in enumerate(commits)}
    traces, percents = [], [-_LEAST_PERCENT / 2, _LEAST_PERCENT / 2]
    for index, trend in enumerate(trends):
        points = [point for point in trend.points if point.commit in places]
        if len(points) < 2 or not points[0].slowdown:
            continue
        changes = [point.slowdown / points[0].slowdown - 1 for point in points]
        percents += [change * 100 for change in changes]
        text = [
            hover(
                f"{format_change(change)} · {short_gpu(trend.gpu)}",
                f"{short_sha(point.commit)} {commits[places[point.commit]].subject}",
                f"{counted(point.matched, 'matched value')}" if point.matched else None,
            )
            for point, change in zip(points, changes, strict=True)
        ]
        traces.append(
            line_style(index, 5)
            | {"name": label(short_gpu(trend.gpu), 32), "hovertext": text}
            | {"x": [places[point.commit] for point in points], "y": rounded(changes, 100)}
            | linked(links.commit(""), [quote(point.commit, safe="") for point in points])
        )
    if not traces:
        return None
    margin = (max(percents) - min(percents)) * 0.08
    span = rounded([min(percents) - margin, max(percents) + margin])
    yaxis = axis(zeroline=True, ticksuffix="%", tickformat="+~g", range=span, nticks=6)
    yaxis["labelalias"] = {"+0%": "0%"}
    layout = over_commits(list(places))
    layout["meta"]["under"] = ".strip"
    return figure(traces, **layout, yaxis=yaxis, showlegend=True)
