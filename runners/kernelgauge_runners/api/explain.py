"""Measures a slowdown again on this machine, and writes a page that says why it is there."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kernelgauge.diagnosis.diagnosis import is_diagnosable
from kernelgauge.document.cells import Cell
from kernelgauge.errors import UserError
from kernelgauge_runners.ab.compare import Comparison, SideSpec, compare_commits
from kernelgauge_runners.ab.explain import Explained
from kernelgauge_runners.ab.explanation_page import to_page
from kernelgauge_runners.ab.interpreters import find_interpreter
from kernelgauge_runners.api import Note, ignore
from kernelgauge_runners.api.ab import AbOptions, note_left_out_scripts, prepare, require_cells
from kernelgauge_runners.api.remeasure import compare_cells
from kernelgauge_runners.delivery.destination import Access, connect

DEFAULT_PAGE = "explanation.html"


def explain_revisions(
    base: str,
    head: str | None = None,
    options: AbOptions | None = None,
    *,
    base_python: str | None = None,
    head_python: str | None = None,
    output: str | Path = DEFAULT_PAGE,
    note: Note = ignore,
) -> Explained:
    """Explain the cell that regressed most in an A/B of two revisions. Without `head`, it is the working tree."""
    options = options or AbOptions()
    _check_output(output)
    sides = SideSpec(base, find_interpreter(base_python)), SideSpec(head, find_interpreter(head_python))
    with prepare(options, note) as (checkouts, workload, budget):
        note_left_out_scripts(options, note)
        comparison = compare_commits(checkouts, *sides, workload, budget, explains=1)
    require_cells(comparison.report, options)
    return _write(comparison, output)


def explain_alert(
    alert_id: str,
    options: AbOptions | None = None,
    *,
    output: str | Path = DEFAULT_PAGE,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
    note: Note = ignore,
) -> Explained:
    """Explain an alert's worst cell. What to run comes from `options` or the settings, never from the server."""
    _check_output(output)
    with connect(Access.of(server, project, token)) as client:
        alert = client.get(f"/alerts/{quote(alert_id, safe='')}")
        cell, timer = _worst_timing(alert)
        sides = SideSpec(alert["base_commit"]), SideSpec(alert["commit"])
        comparison = compare_cells(*sides, {cell: [timer]}, client, options or AbOptions(), note, explains=1)[-1]
        model = comparison.run.measurements[0][1].device.model
        is_same_gpu = any(gpu["name"] == alert["gpu"] and model in gpu["aliases"] for gpu in client.items("/gpus"))
    if not comparison.report.items:
        raise UserError(f"Neither commit has {cell}; name its suite or script with --suite or --script.")
    if comparison.explained and not is_same_gpu:
        comparison.explained[0].notes.insert(0, f"The alert is about {alert['gpu']}, and this machine has {model}.")
    return _write(comparison, output)


def _worst_timing(alert: dict[str, Any]) -> tuple[Cell, str]:
    slower = [cell for cell in alert["cells"] if cell["worse"] and is_diagnosable(cell["metric"], None)]
    if alert["kind"] != "regression" or not slower:
        raise UserError(f"The alert {alert['id']} is no slowdown: {alert['summary']}")
    if alert["base_commit"] == alert["commit"]:
        advice = "compare two environments with --base-python and --head-python, naming one commit twice"
        raise UserError(f"No commit lies between the two sides of the alert {alert['id']}; {advice}.")
    worst = alert.get("slowest_cell") or slower[0]  # the kernels' time goes before the host's
    return Cell(alert["benchmark"], worst["params"], worst["provider"]), worst["timer"] or ""


def _check_output(output: str | Path) -> None:
    if not os.path.isdir(Path(output).parent) or os.path.isdir(output):  # noqa: PTH112 - Path raises on a long name
        raise UserError(f"Cannot write {output}: it must be a file in a folder that exists.")


def _write(comparison: Comparison, output: str | Path) -> Explained:
    if not comparison.explained:
        first = comparison.report.items[0]
        raise UserError(f"No cell has a time on both sides. {first.cell} is {first.verdict}: {first.note}")
    comparison.explained[0].notes.extend(comparison.report.notes)  # such as that both sides ran an installed copy
    try:
        Path(output).write_text(to_page(comparison.explained[0]), encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {output}: {error.strerror}.") from None
    return comparison.explained[0]
