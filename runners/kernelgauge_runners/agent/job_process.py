"""Does one job, in a process of its own that has no token. It reads an `Assignment`, and writes `Update`s."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

from kernelgauge.compare.paired import BASE, HEAD
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.document.schema import FAILED_STATUSES
from kernelgauge.errors import UserError
from kernelgauge.jobs import Report
from kernelgauge.redaction import redact
from kernelgauge.text import counted, short_sha
from kernelgauge_runners.ab.builds import BuildError, Recipe
from kernelgauge_runners.ab.checkouts import Checkout, CheckoutCache
from kernelgauge_runners.ab.compare import conclusive_items
from kernelgauge_runners.ab.explain import explain
from kernelgauge_runners.ab.explanation_page import to_explanation
from kernelgauge_runners.ab.old_commit import BenchmarkFiles, measure_old_commit
from kernelgauge_runners.ab.rounds import Budget, alternate
from kernelgauge_runners.ab.sides import open_side
from kernelgauge_runners.ab.workload import LoadError, Workload
from kernelgauge_runners.agent.cards import take_card
from kernelgauge_runners.agent.mirror import NotAllowedError
from kernelgauge_runners.agent.setup import Assignment, Update
from kernelgauge_runners.capture.options import CaptureOptions
from kernelgauge_runners.context.run_context import Context, Overrides, detect_context
from kernelgauge_runners.context.settings import WHAT_TO_CONFIGURE, Settings
from kernelgauge_runners.interruption import Interruption, StoppedError, catching_signals
from kernelgauge_runners.measuring.failures import storable
from kernelgauge_runners.measuring.options import DeviceKind, MeasureOptions
from kernelgauge_runners.planning.paths import from_root
from kernelgauge_runners.timers import check_timer_names


@dataclass(frozen=True)
class _Built:
    checkout: Checkout
    settings: Settings
    recipe: Recipe


class _Job:
    """Fetches and builds the job's commits, locks a card, and measures one commit or compares two."""

    def __init__(self, assignment: Assignment, send: Callable[[Update], None], stop: Interruption) -> None:
        self._setup, self._order, self._mirror = assignment.setup, assignment.order, assignment.setup.mirror
        self._cards = [card for card in self._setup.cards if card.gpu == self._order.gpu]
        self._send = send
        self._stop = stop

    def run(self) -> Report:
        try:
            return self._build_and_measure()
        except (StoppedError, KeyboardInterrupt):
            if self._stop.asked:
                return Report(outcome="released")
            # Given back, it would be leased again at once, and for ever.
            return Report(outcome="error", message="A fresh worker could not use the card.")
        except NotAllowedError as error:
            return Report(outcome="refused", message=storable(str(error)))
        except (BuildError, LoadError) as error:
            return Report(outcome="unbuildable", message=storable(str(error)))
        except UserError as error:
            return Report(outcome="error", message=storable(str(error)))

    def _build_and_measure(self) -> Report:
        shas = [sha for sha in (self._order.base, self._order.commit) if sha]
        self._mirror.fetch()
        for sha in filter(None, (*shas, self._order.suites_from)):
            self._mirror.require(sha)
        with ExitStack() as stack:
            self._send(Update(phase="building"))
            built = [self._build(sha, stack) for sha in shas]
            self._send(Update(phase="waiting"))
            card = stack.enter_context(take_card(self._cards, self._mirror.cache, self._stop))
            self._send(Update(phase="measuring", card=card.uuid))
            os.environ.update(card.variables)
            return self._compare(*built) if self._order.base else self._measure(*built)

    def _build(self, sha: str, stack: ExitStack) -> _Built:
        today = self._order.suites_from
        try:
            settings, recipe = self._setup.settings_at(today or sha)
            if sha == self._order.commit:
                _check_measurable(settings)
        except UserError as error:
            raise LoadError(f"At {short_sha(today or sha)}: {error}") from None
        self._send(Update(commands=settings.scripts))
        recipe = replace(recipe, overrides_commits=not today or self._setup.settings is not None)
        checkouts = CheckoutCache(self._mirror.repository, recipe, _note, self._stop, self._mirror.cache)
        return _Built(stack.enter_context(checkouts.checkout(sha)), settings, recipe)

    def _workloads(self, settings: Settings) -> Iterator[Workload]:
        order, timeout = self._order, settings.cell_timeout or MeasureOptions.cell_timeout
        device: DeviceKind = "cuda" if self._cards[0].selector else "cpu"
        common = Workload(
            built_in=self._setup.built_in,
            folder=self._setup.folder,
            quick=order.quick,
            cells={one.cell for one in order.cells} if order.base else None,
            repeats_tainted=not order.base,
            repeats_crashed=bool(order.base),
            measuring=MeasureOptions(device, tuple(settings.timers), timeout, tuple(settings.packages)),
            capturing=CaptureOptions(
                output=sys.stderr.fileno(),
                cell_timeout=timeout,
                packages=tuple(settings.packages),
                hooks=settings.hooks,
                retime=settings.retime and not order.base,  # an A/B goes by the timers of its series
            ),
        )
        if settings.suites:
            yield replace(common, suites=tuple(settings.suites))
        if settings.scripts:
            yield replace(common, scripts=tuple(settings.scripts))

    def _measure(self, built: _Built) -> Report:
        order, failed = self._order, set()
        if order.pull_request:
            base = self._mirror.fork_point(order.commit, order.branch)
            place = Overrides(order.commit, f"pull/{order.pull_request}", order.pull_request, base)
        else:
            place = Overrides(order.commit, self._mirror.branch_of(order.commit, order.branch))
        context = detect_context(place, folder=built.checkout.root, environ={}, measures_tree=False)
        if order.suites_from:
            return self._measure_old_commit(built, order.suites_from, context)
        for workload in self._workloads(built.settings):
            with open_side("commit", built.checkout, workload, _note, self._stop) as side:
                found = side.measure()
            if not found.results:
                raise LoadError(f"At {short_sha(order.commit)} there is no cell that this host can measure.")
            failed |= {result.cell for result in found.results if result.status in FAILED_STATUSES}
            command = "capture" if workload.scripts else "run"
            origin = {"command": command, "sources": side.sources, "quick": order.quick}
            document = context.document(origin=origin, **vars(found))
            _note(
                f"Measured {counted(len({result.cell for result in found.results}), 'cell')} on {found.device.model}."
            )
            self._send(Update(run=document))
        return Report(outcome="done", failed_cells=len(failed))

    def _measure_old_commit(self, built: _Built, today: str, context: Context) -> Report:
        workloads = list(self._workloads(built.settings))
        helpers = from_root(built.settings.benchmark_files, built.recipe.folder)
        files = BenchmarkFiles.find(self._mirror.repository, today, workloads, helpers)
        for document in measure_old_commit(built.checkout, workloads, files, context, _note, self._stop):
            self._send(Update(run=document))
        return Report(outcome="done")

    def _compare(self, base: _Built, head: _Built) -> Report:
        """Run an A/B. Each commit is built by its own settings, but both are measured by the head's."""
        effects = {one.cell: one.min_effect for one in self._order.cells}
        budget = Budget(min_effect=lambda cell: effects.get(cell, DEFAULT_MIN_EFFECT))
        budget = replace(budget, seconds=self._order.seconds or budget.seconds)
        explains = self._order.explains
        timers = {timer for one in self._order.cells for timer in one.timers}
        for workload in (usual.timed_by(timers) for usual in self._workloads(head.settings)):
            with (
                open_side(BASE, base.checkout, workload, _note, self._stop) as before,
                open_side(HEAD, head.checkout, workload, _note, self._stop) as after,
            ):
                run = alternate(before, after, budget, _note, self._order.former_cells)
                explained = explain((before, after), run, 1, self._mirror.repository, _note) if explains else []
            self._stop.check()
            if run.judgement.items:
                break
        return Report(
            outcome="done",
            items=conclusive_items(run, (before, after)),
            explanation=to_explanation(explained[0]) if explained else None,
            environment=run.measurements[0][1].environment,
            commits=[self._mirror.repository.commit(side.checkout.sha) for side in (base, head)],
        )


def _check_measurable(settings: Settings) -> None:
    """Refuse unusable settings before the build, which can take long."""
    if settings.suites or not settings.scripts:
        check_timer_names(settings.timers)
    if not (settings.suites or settings.scripts):
        advice = f"{WHAT_TO_CONFIGURE}, or start the agent with --settings or --folder"
        raise UserError(f"There is nothing to measure; {advice}.")


def _note(sentence: str) -> None:
    print(redact(sentence), file=sys.stderr, flush=True)


def _stop_with_the_agent() -> None:
    """Stop the job when standard input closes, which it does when the agent cancels the job or dies."""
    os.read(0, 1)
    signal.raise_signal(signal.SIGTERM)  # a capture listens for signals by itself


def main() -> None:
    assignment = Assignment.model_validate_json(sys.stdin.buffer.readline())
    with open(os.dup(1), "w", encoding="utf-8") as channel, catching_signals() as stop:  # noqa: PTH123
        os.dup2(2, 1)
        threading.Thread(target=_stop_with_the_agent, daemon=True).start()

        def send(update: Update) -> None:
            print(update.model_dump_json(by_alias=True, exclude_none=True), file=channel, flush=True)

        send(Update(report=_Job(assignment, send, stop).run()))


if __name__ == "__main__":
    main()
