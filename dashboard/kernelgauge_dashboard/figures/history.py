"""A series' values in commit order, with what happened along the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote

from kernelgauge.units import display_unit, format_value, parse_unit
from kernelgauge_dashboard.figures import style
from kernelgauge_dashboard.figures.style import Part, axis, hover, label, line_style, linked, rounded, upright_line
from kernelgauge_dashboard.links import Links
from kernelgauge_dashboard.wording import alert_look, exact_time, short_card, short_sha
from kernelgauge_service.alerts.models import Alert
from kernelgauge_service.series.band import Band, noise_band
from kernelgauge_service.series.history import Point

_CARD_SYMBOLS = ("circle", "circle-open", "square", "square-open", "diamond", "diamond-open")
_ALERT_MARKERS = {
    "regressed": ("triangle-up", style.WORSE),
    "suspected": ("triangle-up-open", style.SUSPECT),
    "improved": ("triangle-down", style.BETTER),
    "failed": ("x", style.FAILED),
    "recovered": ("triangle-down-open", style.BETTER),
}
_LEAST_SPAN = 0.1  # of the value: an axis that hugs a steady series would make its noise look like news


class Line(NamedTuple):
    name: str
    points: Sequence[Point]


def history_figure(
    links: Links,
    metric: str,
    lines: Sequence[Line],
    alerts: Sequence[tuple[int, Alert]],
    *,
    focus: str | None = None,
    log: bool = False,
) -> Part:
    """The first line is the series itself. Each alert comes with its position, and `focus` is a sha to point out."""
    points = [point for line in lines for point in line.points]
    first, last = min(point.position for point in points), max(point.position for point in points)
    alerts = [(at, alert) for at, alert in alerts if first <= at and (at <= last or alert.kind == "failure")]
    shas = {at: alert.commit for at, alert in alerts} | {point.position: point.commit for point in points}
    # Only measured commits get a place, so that a nightly series is no row of gaps.
    places = {position: place for place, position in enumerate(sorted(shas))}
    unit, factor = display_unit(max(abs(point.value) for point in points), points[0].unit)
    drawing = _Drawing(links, places, factor)
    steps = [at for at, alert in alerts if alert.kind != "failure"]
    recoveries = [(at, alert) for at, sha in shas.items() for _, alert in alerts if sha == alert.recovered_commit]
    band = noise_band(lines[0].points, [*steps, *(at for at, _ in recoveries)])
    changed = [point for point in lines[0].points if point.environment_changes]
    traces = [
        *drawing.band(lines[0].points, band),
        *(drawing.by_card(lines[0]) if len(lines) == 1 else drawing.overlay(lines)),
        *drawing.tainted([point for point in points if point.tainted]),
        *drawing.environment(changed),
        *drawing.alerts([(at, alert, alert_look(alert)) for at, alert in alerts]),
        *drawing.alerts([(at, alert, "recovered") for at, alert in recoveries]),
    ]
    shapes = [_highlight(places[position]) for position, sha in shas.items() if sha == focus]
    shapes += [upright_line(places[point.position], "var(--line-strong)", "dot") for point in changed]
    shapes += [upright_line(places[at], _ALERT_MARKERS[alert_look(alert)][1], "dash") for at, alert in alerts]
    values = [value * factor for value in (*(p.value for p in points), *(v for b in band for v in (b.low, b.high)))]
    scale = style.log_scale(values) if log else _linear_range(values, points[0].unit)
    return style.figure(
        traces,
        **style.over_commits([shas[position] for position in places]),
        yaxis=axis(f"{metric.replace('_', ' ')} ({unit})", **scale),
        yaxis2={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        shapes=shapes,
        annotations=[_pointer(places[at] / len(places), places[at], sha) for at, sha in shas.items() if sha == focus],
        showlegend=True,
    )


@dataclass(frozen=True)
class _Drawing:
    links: Links
    places: dict[int, int]
    factor: float

    def band(self, points: Sequence[Point], band: Sequence[Band]) -> Iterator[Part]:
        if not band:
            return
        shown = {self.places[point.position]: step for point, step in zip(points, band, strict=True)}
        edges = [next(iter(shown)) - 0.5, *(place + 0.5 for place in shown)]  # with no gap at an unmeasured commit
        x = [edge for span in pairwise(edges) for edge in span]
        low = [step.low for step in shown.values() for _ in range(2)]
        high = [step.high for step in shown.values() for _ in range(2)]
        outline = {"x": x + x[::-1], "y": rounded(low + high[::-1], self.factor), "fill": "toself"}
        look = {"mode": "none", "fillcolor": "var(--band)", "hoverinfo": "skip", "legendrank": 2000}
        yield {"type": "scatter", "name": "noise", **outline, **look}

    def by_card(self, line: Line) -> Iterator[Part]:
        trusted = [point for point in line.points if not point.tainted]
        yield {**line_style(0), **self._xy(trusted), "mode": "lines", "hoverinfo": "skip", "showlegend": False}
        cards = [card for card, _ in Counter(point.card for point in trusted).most_common()]
        named, rest = cards[: len(_CARD_SYMBOLS) - 1], cards[len(_CARD_SYMBOLS) - 1 :]
        groups = [(f"card {short_card(card)}" if card else "unnamed card", [card]) for card in named]
        for symbol, (name, group) in zip(_CARD_SYMBOLS, [*groups, ("other cards", rest)], strict=False):
            if points := [point for point in trusted if point.card in group]:
                trace = {**line_style(0), **self._points(points), "mode": "markers", "name": label(name)}
                trace["marker"] |= {"symbol": symbol, "size": 6 if len(self.places) < 120 else 4}
                yield trace | {"showlegend": len(cards) > 1}

    def overlay(self, lines: Sequence[Line]) -> Iterator[Part]:
        for index, line in enumerate(lines):
            points = self._points([point for point in line.points if not point.tainted], line.name)
            yield {**line_style(index, 5 if len(self.places) < 120 else 3), **points, "name": label(line.name, 48)}

    def tainted(self, points: Sequence[Point]) -> Iterator[Part]:
        if points:
            yield _markers("tainted", "x-thin-open", style.MUTED, 7) | self._points(points)

    def environment(self, points: Sequence[Point]) -> Iterator[Part]:
        if points:
            text = [hover(f"The environment changed at {short_sha(p.commit)}", *p.environment_changes) for p in points]
            trace = _markers("environment", "diamond-tall", style.MUTED, 10) | self._points(points)
            yield trace | {"y": [0.03] * len(points), "yaxis": "y2", "hovertext": text}

    def alerts(self, alerts: Sequence[tuple[int, Alert, str]]) -> Iterator[Part]:
        for look, (symbol, colour) in _ALERT_MARKERS.items():
            if found := [(at, alert) for at, alert, own in alerts if own == look]:
                yield _markers(look, symbol, colour, 11) | {
                    "x": [self.places[at] for at, _ in found],
                    "y": [0.97] * len(found),
                    "yaxis": "y2",
                    "hovertext": [hover(f"{a.status} {a.kind} at {short_sha(a.commit)}", a.summary) for _, a in found],
                    **linked(self.links.alert(""), [alert.id for _, alert in found]),
                }

    def _xy(self, points: Sequence[Point]) -> Part:
        return {"x": [self.places[p.position] for p in points], "y": rounded((p.value for p in points), self.factor)}

    def _points(self, points: Sequence[Point], name: str | None = None) -> Part:
        targets = linked(self.links.commit(""), [quote(point.commit, safe="") for point in points])
        return {**self._xy(points), **targets, "hovertext": [_describe(point, name) for point in points]}


def _describe(point: Point, line_name: str | None) -> str:
    value, commit = format_value(point.value, point.unit), f"{short_sha(point.commit)} {point.subject}"
    if line_name:
        return hover(f"{value} · {line_name}", commit)
    facts = [exact_time(point.committed_at)] if point.committed_at else []
    facts += [f"card {short_card(point.card)}"] if point.card else []
    return hover(value, commit, " · ".join(facts), point.tainted and f"tainted: {point.tainted}")


def _markers(name: str, symbol: str, colour: str, size: int) -> Part:
    marker = {"symbol": symbol, "color": colour, "size": size}
    return {"type": "scatter", "mode": "markers", "name": name, "marker": marker, "hoverinfo": "text"}


def _highlight(place: int) -> Part:
    span = {"x0": place - 0.5, "x1": place + 0.5, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "rect", **span, "fillcolor": "var(--wash)", "line": {"width": 0}, "layer": "below"}


def _pointer(share_of_width: float, place: int, sha: str) -> Part:
    side = {"xanchor": "right", "xshift": -9} if share_of_width > 0.5 else {"xanchor": "left", "xshift": 9}
    text = {"text": label(short_sha(sha)), "font": {"color": style.TEXT}, "showarrow": False}
    return {"x": place, "y": 0.03, "yref": "y2", **side, **text}


def _linear_range(values: Sequence[float], unit: str) -> Part:
    low, high = min(values), max(values)
    span = max(high - low, _LEAST_SPAN * abs(high)) or 1
    bottom, top = ((low + high) / 2 + side * 0.68 * span for side in (-1, 1))  # with room for the markers
    return {"range": [max(bottom, -0.04 * top) if parse_unit(unit).dimension else bottom, top]}
