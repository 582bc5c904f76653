"""The plot of the lead over rivals, commit by commit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from urllib.parse import quote

from kernelgauge.reports.lead import Rivalry
from kernelgauge.reports.lead_text import describe_lead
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

MOST_LINES = 8
NAMES = ("benchmark", "provider", "rival", "gpu", "lane", "metric", "timer")  # which tell rivalries apart

_LEAST_SPAN = math.log(1.05)  # an axis that hugs a flat line would exaggerate its noise
_TICKS = (1.02, 1.05, 1.1, 1.2, 1.5, 2, 3, 5, 10, 30, 100, 1000)
_TICKS_IN_SPAN = 8


def _telling_names(rivalries: Sequence[Rivalry]) -> list[str]:
    """Those that the legend needs: each tells apart two lines that the ones before it do not."""
    names: list[str] = []
    for name in NAMES:
        before, after = (
            {tuple(getattr(one, n) for n in some) for one in rivalries} for some in (names, [*names, name])
        )
        names += [name] if len(after) > len(before) else []
    return names or ["rival"]


def lead_figure(links: Links, rivalries: Sequence[Rivalry]) -> Part | None:
    """A line for each rivalry, on a scale where being ahead and behind look alike. None without two commits."""
    shas = {point.position: point.commit for one in rivalries for point in one.points}
    if len(shas) < 2:
        return None
    places = {position: place for place, position in enumerate(sorted(shas))}
    telling = _telling_names(rivalries)
    traces, logs = [], [-_LEAST_SPAN, _LEAST_SPAN]
    for index, one in enumerate(rivalries):
        words = {name: getattr(one, name) for name in NAMES} | {"rival": f"vs {one.rival}", "gpu": short_gpu(one.gpu)}
        name = " · ".join(filter(None, (words[part] for part in telling)))
        whole = (one.benchmark, f"{one.provider or 'ours'} {words['rival']} on {words['gpu']}", one.lane)
        logs += (heights := [math.log(point.lead) for point in one.points])
        traces.append(
            line_style(index, 5)
            | {"name": label(name, 48), "x": [places[point.position] for point in one.points], "y": rounded(heights)}
            | {"hovertext": [hover(describe_lead(point.lead), *whole, short_sha(point.commit)) for point in one.points]}
            | linked(links.commit(""), [quote(point.commit, safe="") for point in one.points])
        )
    low, high = min(logs), max(logs)
    ticks = [0.0]
    for tick in map(math.log, _TICKS):
        ticks += [tick] if tick - ticks[-1] >= (high - low) / _TICKS_IN_SPAN else []
    ticks = sorted({*ticks, *(-tick for tick in ticks)})
    text = [label(describe_lead(math.exp(tick))) for tick in ticks]
    margin = (high - low) * 0.08
    yaxis = axis(zeroline=True, zerolinewidth=2, range=[low - margin, high + margin], tickvals=ticks, ticktext=text)
    dates = {point.commit: point.committed_at for one in rivalries for point in one.points if point.committed_at}
    return figure(traces, **over_commits([shas[at] for at in places], dates=dates), yaxis=yaxis, showlegend=True)
