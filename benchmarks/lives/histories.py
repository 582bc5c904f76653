"""Score the alerts on real, unlabelled histories by what nobody would dispute.

    python -m benchmarks.lives.histories RUNS.jsonl...     # as `kernelgauge import --output` writes them

A plain step is a slowdown of 10% or more between five commits and the next five, with a gap between the two groups of
twice the wider one's range. It needs a confirmed or recovered alert within one commit. A stale alert is open and
confirmed, though each of its cells is back: the last three values have all given back three quarters of the change,
and their median is less than 2% worse than the level before it.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from sqlalchemy import select

from benchmarks.lives import in_process
from kernelgauge_service.catalog.gpus import all_gpus
from kernelgauge_service.runs.history import load_branch
from kernelgauge_service.runs.series import load_gpu_columns
from kernelgauge_service.storage.tables import measurements
from kernelgauge_service.verdicts.alerts.listing import load_cells


def every_series(connection, project):
    """By id: the GPU model, the series, its measured commits and the median at each."""
    branch, found = load_branch(connection, project), {}
    for gpu in all_gpus(connection, project):
        values = defaultdict(lambda: defaultdict(list))
        for position, run in branch.history(gpu.id):
            query = select(*measurements.c["series_id", "value"]).where(measurements.c.tainted.is_(None))
            for series_id, value in connection.execute(query.where(measurements.c.run_id == run.id)):
                if value:
                    values[series_id][branch.commits[position].sha].append(value)
        columns = load_gpu_columns(connection, project, gpu.id)
        for series_id, series in zip(columns.ids.tolist(), columns.series, strict=True):
            found[series_id] = gpu.name, series, list(values[series_id]), list(map(median, values[series_id].values()))
    return found


def plain_steps(series):
    for gpu, one, commits, values in series.values():
        cost = values if one.better == "lower" else [1 / value for value in values]
        for at in range(5, len(cost) - 4):
            old, new = cost[at - 5 : at], cost[at : at + 5]
            widest = max(max(old) - min(old), max(new) - min(new))
            if median(new) >= 1.1 * median(old) and min(new) - max(old) >= 2 * widest:
                yield (gpu, one.benchmark, commits[at]), commits[at - 1 : at + 2]


def is_back(last, cell):
    left = [(value - cell.before) / (cell.after - cell.before) for value in last]
    return max(left) < 0.25 and median(left) * abs(cell.after / cell.before - 1) < 0.02


def score(path, tell=lambda *_: None):
    with in_process.project() as project:
        for line in Path(path).read_text().splitlines():
            project.store(json.loads(line))
        series = project.ask(every_series)
        alerts = [
            one for one in project.alerts() if one.kind == "regression" and one.confirmed_at and not one.dismissal
        ]
        cells = {one.id: project.ask(lambda connection, _, one=one: load_cells(connection, one.id)) for one in alerts}
    blamed = {(alert.gpu, alert.benchmark, alert.commit) for alert in alerts}
    steps = {step: any((*step[:2], sha) in blamed for sha in near) for step, near in plain_steps(series)}
    stale = [
        alert
        for alert in alerts
        if alert.open and all(is_back(series[c.series_id][3][-3:], c) for c in cells[alert.id] if c.worse)
    ]
    for step in (step for step, found in steps.items() if not found):
        tell("missed:", *step)
    for alert in alerts:
        tell("stale:" if alert in stale else f"{alert.status}:", alert.benchmark, alert.commit[:8], alert.summary)
    return Counter(steps=len(steps), found=sum(steps.values()), stale=len(stale), confirmed=len(alerts))


def describe(total):
    found = f"{total['found']} of {total['steps']} plain steps confirmed"
    return f"{found}; {total['stale']} stale among {total['confirmed']} confirmed regressions"


if __name__ == "__main__":
    print(describe(sum((score(path, print) for path in sys.argv[1:]), Counter())))
