"""Where our providers beat their rivals, which are the providers that are only for comparison.

A race is one of our series against a rival's of the same case, metric and timer. Its gap is the logarithm of the
rival's cost over ours, so it is positive while we are ahead. Each side keeps its last values while only the other is
measured, and a standing rests on several values of each, so one odd run decides nothing however long it is kept.
Whether either side has changed, and where, is the detector's to say.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from kernelgauge.detection.arrays import Flags, Floats, Ints, filled, latest_column, median, packed
from kernelgauge.detection.baseline import estimate_noise
from kernelgauge.document.cells import Params
from kernelgauge.document.units import Better
from kernelgauge.reports.levels import FEWEST_RUNS

Standing = Literal["ahead", "level", "behind"]

_SIGMAS = 3.0  # of one run's gap, which is over four of the medians'


@dataclass(slots=True)
class CellLead:
    """One case of ours against one rival."""

    gpu: str
    lane: str | None
    benchmark: str
    params: Params
    provider: str
    rival: str
    metric: str
    timer: str
    unit: str
    better: Better
    ours: Annotated[float, Field(description="The median of the last three values, like `theirs`.")]
    theirs: float
    lead: Annotated[float, Field(description="The rival's cost over ours: at 1.25 it takes 25% longer.")]
    standing: Annotated[Standing, Field(description="`level` is within the noise or the minimum effect.")]
    behind_since: Annotated[str | None, Field(description="The commit at which the rival overtook ours.")]
    rival_commit: Annotated[str, Field(description="Where the rival was last measured.")]
    series_id: int
    rival_series_id: int


class LeadPoint(BaseModel):
    commit: str
    committed_at: datetime | None = None
    position: int
    lead: float


class Rivalry(BaseModel):
    """All the cases of one benchmark in which one of our providers meets one rival."""

    gpu: str
    lane: str | None
    benchmark: str
    provider: str
    rival: str
    metric: str
    timer: str
    lead: float = Field(description="The geometric mean of the cells' leads.")
    ahead: int
    level: int
    behind: int
    where_behind: str | None = Field(description="The slice of the matrix that is behind.")
    rival_commits_back: int = Field(description="How far the rival's last value lies behind ours.")
    points: list[LeadPoint] = Field(description="Oldest first. A case that comes or goes makes no step.")


class LeadReport(BaseModel):
    branch: str
    rivalries: list[Rivalry] = Field(description="The smallest lead first, like `cells`.")
    cells: list[CellLead]
    notes: list[str]


def _recent(costs: Floats) -> tuple[Floats, Ints]:
    """[race, run]: the median of one side's last three costs up to each run, and how many it has had."""
    count = np.cumsum(np.isfinite(costs), axis=1)
    first = costs.shape[1] - count[:, -1:]
    values = np.pad(packed(costs), ((0, 0), (FEWEST_RUNS, 0)), constant_values=np.nan)
    last = np.stack([np.take_along_axis(values, first + count + n, 1) for n in range(FEWEST_RUNS)], axis=2)
    return median(last.reshape(-1, FEWEST_RUNS)).reshape(costs.shape), count


class Races:
    """Some races over the same runs. The arguments are [race, run] log costs, and the attributes are by race."""

    def __init__(self, ours: Floats, theirs: Floats, min_effect: float, comparable: Flags | bool = True) -> None:
        """`comparable` is [race, run]: whether the two sides' last values were timed by the same method."""
        (own, own_count), (rival, rival_count) = _recent(ours), _recent(theirs)
        effect, each = np.full(len(ours), np.log1p(min_effect)), np.zeros(len(ours), int)
        *sides, paired = (
            estimate_noise(costs, effect, each, effect * np.nan).measured for costs in (ours, theirs, theirs - ours)
        )
        # A slow host slows both sides of a run, which leaves their gap steadier than either.
        self.margin = np.fmax(effect, _SIGMAS * np.fmin(paired, np.hypot(*map(np.nan_to_num, sides))))
        self.ours, self.theirs = own[:, -1], rival[:, -1]
        self.measured_gaps = np.where(comparable, filled(theirs) - filled(ours), np.nan)
        gaps = np.where(comparable, rival - own, np.nan)
        self.gap = gaps[:, -1]
        self._sure_gaps = np.where(np.minimum(own_count, rival_count) >= FEWEST_RUNS, gaps, np.nan)
        # The last run at which ours was ahead, or -1.
        self.last_ahead = latest_column(np.minimum(gaps, self.measured_gaps) > self.margin[:, None])[:, -1]

    def standings(self) -> Iterator[Standing]:
        for gap, margin in zip(self.gap.tolist(), self.margin.tolist(), strict=True):
            yield "ahead" if gap > margin else "behind" if gap < -margin else "level"

    def overtaken_at(self, race: int, setbacks: Iterable[tuple[int, int, float]]) -> tuple[int, int] | None:
        """If a confirmed change has put a race behind, the runs at which it began and at which the race was lost.

        `setbacks` are the first run, the last run and the log size of each change that made ours worse or the rival's
        better. A step has one run, and a drift several.
        """
        gaps, margin, fall = self._sure_gaps[race], self.margin[race], 0.0
        for first, last, size in sorted(setbacks, reverse=True) if self.gap[race] < -margin else ():
            fall += size
            known = gaps[max(first - 1, 0) : last]
            if -margin <= next(iter(known[np.isfinite(known)]), np.nan) < fall - margin:
                return first, first if first == last else int(np.flatnonzero(gaps >= -margin)[-1])
        return None


def mean_gaps(gaps: Floats) -> Floats:
    """[run]: the mean gap of some races. It is chained back from the last run, so a new race makes no step."""
    steps = np.diff(gaps, axis=1)
    moves = np.nansum(steps, axis=0) / np.maximum(np.isfinite(steps).sum(0), 1)
    means = gaps[:, -1].mean() - np.append(np.cumsum(moves[::-1])[::-1], 0)
    return np.where(np.isfinite(gaps).any(0), means, np.nan)
