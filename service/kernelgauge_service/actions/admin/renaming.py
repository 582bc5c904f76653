"""Renames benchmarks, providers, axes and GPU models, and adds axes. Runs under the old names join the same history.

The caller holds the project's lock, and wakes the analyser after committing.
"""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, delete, insert, update

from kernelgauge.compare.renames import EVERY_BENCHMARK, NameKind, NameRule
from kernelgauge.document import limits
from kernelgauge.document.cells import format_params, format_scalar, params_key
from kernelgauge.document.schema import Label, Name, ScalarValue
from kernelgauge_service.actions.admin.merging import apply_names, merge_gpus, stored_cells
from kernelgauge_service.actions.admin.settings import store_settings
from kernelgauge_service.catalog.audit import Actor, log_change
from kernelgauge_service.catalog.benchmarks import existing_name, renames
from kernelgauge_service.catalog.cell_names import CellNames, RuleKind, load_rules
from kernelgauge_service.catalog.gpus import all_gpus, by_spelling
from kernelgauge_service.catalog.projects import Project, get_project
from kernelgauge_service.catalog.settings import BenchmarkSettings, ProjectSettings
from kernelgauge_service.errors import NotFoundError, RefusalError
from kernelgauge_service.storage.tables import acceptances, alerts, cells, former_names, gpu_aliases


class PartRename(BaseModel):
    """The renaming of a provider or an axis."""

    model_config = ConfigDict(extra="forbid")

    old: Label
    new: Name
    benchmark: Name | None = Field(default=None, description="By default, in every benchmark.")


class NewAxis(BaseModel):
    model_config = ConfigDict(extra="forbid")

    benchmark: Name
    axis: Name
    default: ScalarValue = Field(description="Its value in the cells that lack it, past or later.")


def list_rules(connection: Connection, project: Project) -> list[NameRule]:
    gpus = all_gpus(connection, project, pruned_too=True)
    aliases = [NameRule(kind="gpu", name=alias, value=gpu.name) for gpu in gpus for alias in gpu.aliases]
    return sorted(
        load_rules(connection, project.id) + aliases, key=lambda one: (one.benchmark or "", one.kind, one.name)
    )


def rename_benchmark(connection: Connection, project: Project, old: str, new: str, by: Actor) -> None:
    """Rename a benchmark. Runs that already use `new` join its history, and so will later ones that use `old`."""
    if _is_done(old, new, existing_name(connection, project, old), renames(connection, project.id).get(new, new)):
        return
    of_project = former_names.c.project_id == project.id
    connection.execute(delete(former_names).where(of_project, former_names.c.name == new))
    connection.execute(insert(former_names).values(project_id=project.id, name=old, benchmark=new))
    for table in (former_names, alerts, acceptances):
        named = update(table).where(table.c.project_id == project.id, table.c.benchmark == old)
        connection.execute(named.values(benchmark=new))

    settings = ProjectSettings.of(project)
    if own := settings.benchmarks.pop(old, None):
        newer = settings.benchmarks.get(new, BenchmarkSettings())
        settings.benchmarks[new] = own.model_copy(update=newer.model_dump(exclude_defaults=True))
        store_settings(connection, project, settings)
    names = CellNames(connection, project.id)
    names.move(old, new)
    apply_names(connection, get_project(connection, project.name), names)
    summary = f"Renamed the benchmark {old!r} to {new!r}."
    log_change(connection, by, project.name, "benchmark.renamed", summary, old=old, new=new)


def rename_part(connection: Connection, project: Project, kind: NameKind, wanted: PartRename, by: Actor) -> None:
    """Rename a provider or an axis, as `rename_benchmark` does a benchmark."""
    old, new, names = wanted.old, wanted.new, CellNames(connection, project.id)
    scope = existing_name(connection, project, wanted.benchmark) if wanted.benchmark else EVERY_BENCHMARK
    stored = stored_cells(connection, project, *([cells.c.benchmark == scope] if scope else [])).values()
    affected = [cell for cell in stored if (old in cell.params if kind == "axis" else old == cell.provider)]
    current = old if affected else names.current(kind, scope, old)
    for benchmark in sorted({scope, *(cell.benchmark for cell in affected)}):
        if _is_done(old, new, current, names.current(kind, benchmark, new)):
            return
    if not affected:
        known = {name for cell in stored for name in (cell.params if kind == "axis" else [cell.provider])}
        listed = ", ".join(map(repr, sorted(known)[:20])) or "none"
        raise NotFoundError(f"There is no {kind} {old!r} in {scope or project.name}, which has {listed}.")
    if kind == "axis" and (both := next((cell for cell in affected if new in cell.params), None)):
        raise RefusalError(409, f"{both} has both axes, so they are not one.", field="new")

    names.rename(kind, scope, old, new)
    if kind == "provider":
        _rename_comparison_provider(connection, project, scope, old, new)
    apply_names(connection, get_project(connection, project.name), names)
    summary = f"Renamed the {kind} {old!r} to {new!r} in {scope or 'every benchmark'}."
    log_change(connection, by, project.name, f"{kind}.renamed", summary, old=old, new=new, benchmark=scope or None)


def add_axis(connection: Connection, project: Project, wanted: NewAxis, by: Actor) -> None:
    """Give an axis to the benchmark's cells that lack it. They join those that already have it with the default."""
    benchmark, names = existing_name(connection, project, wanted.benchmark), CellNames(connection, project.id)
    axis, param = wanted.axis, {wanted.axis: wanted.default}
    if (current := names.current("axis", benchmark, axis)) != axis:
        raise RefusalError(409, f"{axis!r} is a former name of {current!r}; release it first.", field="axis")
    defaults = names.rules["default"].setdefault(benchmark, {})
    if axis in defaults:
        if params_key(param) == params_key(earlier := {axis: defaults[axis]}):
            return
        raise RefusalError(409, f"{benchmark} already has the default {format_params(earlier)}.", field="default")
    stored = stored_cells(connection, project, cells.c.benchmark == benchmark).values()
    if any(axis not in cell.params and len(cell.params) >= limits.PARAMS for cell in stored):
        raise RefusalError(422, f"axis: a cell has at most {limits.PARAMS} params", field="axis")
    # "1" beside runs that send 1 would look right, and keep the histories apart for good.
    alike = {
        params_key({axis: cell.params[axis]})
        for cell in stored
        if axis in cell.params and format_scalar(cell.params[axis]) == format_scalar(wanted.default)
    }
    if alike and params_key(param) not in alike:
        raise RefusalError(422, f"default: runs have {min(alike)}, which is not {params_key(param)}", field="default")

    defaults.update(param)
    apply_names(connection, project, names)
    summary = f"Added an axis to {benchmark}, with the default {format_params(param)}."
    log_change(connection, by, project.name, "axis.added", summary, benchmark=benchmark, axis=axis, default=param[axis])


def release_rule(
    connection: Connection, project: Project, kind: RuleKind, name: str, benchmark: str | None, by: Actor
) -> None:
    """Stop renaming a provider or an axis in later runs, or giving them an axis' default."""
    scope = existing_name(connection, project, benchmark) if benchmark else EVERY_BENCHMARK
    names = CellNames(connection, project.id)
    what = f"default of the axis {name!r}" if kind == "default" else f"former {kind} name {name!r}"
    if not names.release(kind, scope, name):
        raise NotFoundError(f"There is no {what} in {scope or project.name}.")
    names.save(connection)
    summary = f"Released the {what} in {scope or 'every benchmark'}."
    log_change(connection, by, project.name, f"{kind}.released", summary, name=name, benchmark=scope or None)


def release_name(connection: Connection, project: Project, name: str, by: Actor) -> None:
    """Free a former name, so that later runs under it start a benchmark of their own."""
    named = delete(former_names).where(former_names.c.project_id == project.id, former_names.c.name == name)
    if not connection.execute(named).rowcount:
        raise NotFoundError(f"{name!r} is not a former name of a benchmark in {project.name}.")
    summary = f"Released the former benchmark name {name!r}."
    log_change(connection, by, project.name, "benchmark.released", summary, name=name)


def alias_gpu(connection: Connection, project: Project, alias: str, name: str, by: Actor) -> None:
    """Merge past and later runs under `alias` into the GPU model `name`. It cannot be undone, so names are exact."""
    by_name = by_spelling(all_gpus(connection, project, pruned_too=True))
    kept, dropped = by_name.get(name), by_name.get(alias)
    if kept is None:
        raise NotFoundError(f"No GPU in {project.name} has the exact name {name!r}.")
    if alias == kept.name:
        raise RefusalError(422, "alias: is this GPU's own name", field="alias")
    if dropped == kept:
        return
    if dropped and dropped.name != alias:
        raise RefusalError(409, f"{alias!r} is already an alias of {dropped.name!r}.", field="alias")
    if dropped:
        merge_gpus(connection, project, dropped, kept)
    connection.execute(insert(gpu_aliases).values(project_id=project.id, name=alias, gpu_id=kept.id))
    summary = f"Made {alias!r} an alias of the GPU {name!r}."
    log_change(connection, by, project.name, "gpu.aliased", summary, alias=alias, gpu=name)


def release_alias(connection: Connection, project: Project, alias: str, by: Actor) -> None:
    """Free an alias, so that later runs under it start a GPU model of their own."""
    named = delete(gpu_aliases).where(gpu_aliases.c.project_id == project.id, gpu_aliases.c.name == alias)
    if not connection.execute(named).rowcount:
        raise NotFoundError(f"{alias!r} is not an alias of a GPU in {project.name}.")
    log_change(connection, by, project.name, "gpu.released", f"Released the GPU alias {alias!r}.", alias=alias)


def _is_done(old: str, new: str, old_means: str, new_means: str) -> bool:
    """Whether this rename has been made before. One that clashes with another is refused."""
    if old == new:
        raise RefusalError(422, "new: must differ from old", field="new")
    if old_means not in (old, new):
        raise RefusalError(409, f"{old!r} has already been renamed to {old_means!r}.", field="old")
    if new_means not in (old, new):
        raise RefusalError(409, f"{new!r} is a former name of {new_means!r}; release it first.", field="new")
    return old_means == new


def _rename_comparison_provider(connection: Connection, project: Project, scope: str, old: str, new: str) -> None:
    settings = ProjectSettings.of(project)
    if scope and settings.is_comparison_only(scope, old):
        own = settings.benchmarks.setdefault(scope, BenchmarkSettings())
        own.comparison_providers = own.comparison_providers or settings.comparison_providers
    holders: list[ProjectSettings | BenchmarkSettings] = [
        own for name, own in settings.benchmarks.items() if scope in (name, EVERY_BENCHMARK)
    ]
    for holder in holders if scope else [settings, *holders]:
        if providers := holder.comparison_providers:
            holder.comparison_providers = list(dict.fromkeys(new if name == old else name for name in providers))
    store_settings(connection, project, settings)
