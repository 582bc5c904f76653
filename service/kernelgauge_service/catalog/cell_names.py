"""Loads, changes and stores a project's former names of providers and axes, and the defaults of its added axes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, insert, select

from kernelgauge.compare.renames import EVERY_BENCHMARK, NameKind, NameRule, Renames
from kernelgauge.compare.spelling import by_benchmark, respelled
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Result, RunDocument
from kernelgauge_service.catalog.benchmarks import parse_params, renames
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cell_rules, cells

RuleKind = Literal["provider", "axis", "default"]

_RULES = select(cell_rules).where(cell_rules.c.project_id == bindparam("project_id")).order_by(cell_rules.c.id)
_CELLS = select(*cells.c["benchmark", "params", "provider"]).where(cells.c.project_id == bindparam("project_id"))


def load_rules(connection: Connection, project_id: int) -> list[NameRule]:
    """The rules for benchmarks, providers and axes."""
    rows = connection.execute(_RULES, {"project_id": project_id})
    return [
        *(NameRule(kind="benchmark", name=old, value=new) for old, new in renames(connection, project_id).items()),
        *(NameRule(kind=row.kind, benchmark=row.benchmark or None, name=row.name, value=row.value) for row in rows),
    ]


class CellNames(Renames):
    """A project's stored rules."""

    def __init__(self, connection: Connection, project_id: int) -> None:
        super().__init__(load_rules(connection, project_id))
        self._project_id = project_id

    def of_run(self, connection: Connection, document: RunDocument) -> list[Result]:
        """A run's results, under the names that the project has for their cells."""

        def stored(benchmarks: Collection[str]) -> dict[str, list[Cell]]:
            current = {name: self.benchmarks.get(name, name) for name in benchmarks}
            rows = rows_among(connection, _CELLS, cells.c.benchmark, {*current.values()}, project_id=self._project_id)
            found = by_benchmark(
                Cell(benchmark, parse_params(params), provider) for benchmark, params, provider in rows
            )
            return {name: found.get(benchmark, []) for name, benchmark in current.items()}

        return self.results(respelled(document, stored))

    def scopes(self, kind: RuleKind, benchmark: str) -> list[str]:
        """The benchmark, or for `EVERY_BENCHMARK` also each one that has rules of its own."""
        return [benchmark] if benchmark else sorted({EVERY_BENCHMARK, *self.rules[kind]})

    def rename(self, kind: NameKind, benchmark: str, old: str, new: str) -> None:
        before = {scope: {old: old, **self.in_force(kind, scope)} for scope in self.scopes(kind, benchmark)}
        for scope, rules in before.items():
            self._set(kind, scope, {name: new if current == old else current for name, current in rules.items()})

    def release(self, kind: RuleKind, benchmark: str, name: str) -> bool:
        """Drop the rules for a name, and return whether there were any."""
        found = False
        for scope in self.scopes(kind, benchmark):
            rules = self.in_force(kind, scope)
            if kind == "default":
                found |= name in rules
                self.rules[kind].get(scope, {}).pop(name, None)
            else:
                found |= rules.get(name, name) != name
                self._set(kind, scope, {**rules, name: name})
        return found

    def move(self, old: str, new: str) -> None:
        """Give a benchmark's rules to its new name, which may have some of its own."""
        for kind in ("provider", "axis"):
            joined = {name: name for scope in (old, new) for name in self.in_force(kind, scope)}
            for scope in (old, new) * 2 if new in self.rules[kind] else (old,):  # either may lead into the other
                joined = {name: self.current(kind, scope, current) for name, current in joined.items()}
            self.rules[kind].pop(old, None)
            self._set(kind, new, joined)
        defaults = self.rules["default"]
        defaults[new] = {**defaults.pop(old, {}), **defaults.get(new, {})}

    def save(self, connection: Connection) -> None:
        """Store the rules. The caller holds the project's lock."""
        defaults = self.rules["default"]
        for benchmark, own in defaults.items():
            defaults[benchmark] = {self.current("axis", benchmark, axis): value for axis, value in own.items()}
        connection.execute(delete(cell_rules).where(cell_rules.c.project_id == self._project_id))
        if rows := [
            {"project_id": self._project_id, "kind": kind, "benchmark": benchmark, "name": name, "value": value}
            for kind, by_benchmark in self.rules.items()
            for benchmark, own in by_benchmark.items()
            for name, value in own.items()
        ]:
            connection.execute(insert(cell_rules), rows)

    def _set(self, kind: NameKind, scope: str, rules: dict[str, str]) -> None:
        """Keep those of the rules that would not hold anyway."""
        shared = self.rules[kind].get(EVERY_BENCHMARK, {}) if scope else {}
        self.rules[kind][scope] = {name: new for name, new in rules.items() if shared.get(name, name) != new}
