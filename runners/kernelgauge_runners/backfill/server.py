"""A backfill's side of the server: it reads the stored runs and the settings, sends new runs, and gets the alerts."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from http import HTTPStatus
from typing import Any

from kernelgauge.client import Client, ServerError
from kernelgauge.compare.renames import NameRule, Renames
from kernelgauge.detection.lanes import Environment
from kernelgauge.document.parsing import dump_document, validate_document
from kernelgauge.document.schema import SCHEMA_VERSION, RunDocument

Json = dict[str, Any]

_ANALYSIS_SECONDS = 120
_POLL_SECONDS = 0.1


class Server:
    """A project on a server, which may be away for a time. It holds the runs that it is sent until they are released.

    `problem` says why a release failed.
    """

    def __init__(self, client: Client, note: Callable[[str], None]) -> None:
        self.client = client
        self.problem: str | None = None
        self.settings: Json = {}
        self._note, self._renames = note, Renames(())
        self._runs: dict[str, list[Json]] = defaultdict(list)
        self._unsent: list[RunDocument] = []
        self._is_away = False
        try:
            self.settings = client.get("/settings")
            self._renames = Renames(NameRule(**rule) for rule in client.items("/renames"))
            for run in client.items("/runs", {"purpose": "history"}):
                self._runs[run["commit"]].append(run)
        except ServerError as error:
            if error.code != "project_not_found":
                self._bear(error)

    def min_effect(self, benchmark: str) -> float | None:
        effect: float | None = self._rule(benchmark, "min_effect")
        return effect

    def is_followed(self, benchmark: str, provider: str) -> bool:
        return provider not in (self._rule(benchmark, "comparison_providers") or ())

    def renamed(self, document: RunDocument) -> RunDocument:
        """The run under the names that the server's runs, settings and alerts have."""
        return document.model_copy(update={"results": self._renames.results(document.results)})

    def listed(self, document: RunDocument) -> Json | None:
        """The server's entry for a run, if it had that when the backfill began."""
        return next((run for run in self._runs[document.commit.sha] if run["id"] == document.id), None)

    def has_backfilled(self, sha: str) -> bool:
        return any(run["imported"] and (run["origin"] or {}).get("command") != "import" for run in self._runs[sha])

    def take_runs(self, sha: str, like: Sequence[RunDocument], known: Container[str]) -> list[RunDocument]:
        """Return the commit's stored runs whose ids are not `known`, if they can stand for a measurement `like` ours.

        They must be of the same GPU model and environment, and have tried all of its series.
        """
        runs = [run for run in self._runs[sha] if run["id"] not in known and _is_alike(run, like[0])]
        self._runs[sha] = [run for run in self._runs[sha] if run not in runs]
        try:
            documents = [read_run(self.client, run) for run in runs]
        except ServerError as error:
            self._bear(error)
            return []
        wanted = {(one.cell, one.metric, one.timer) for own in like for one in own.results if one.status == "ok"}
        cells = {cell for cell, _, _ in wanted}
        results = [one for document in documents for one in document.results]
        skipped = {one.cell for one in results if one.status == "skipped"}
        if any(cell not in skipped for cell, _, _ in wanted - {(one.cell, one.metric, one.timer) for one in results}):
            return []
        for document in documents:
            document.results = [one for one in document.results if one.cell in cells]
        return [document for document in documents if document.results]

    def send(self, documents: Sequence[RunDocument]) -> None:
        self._unsent += documents
        try:
            self._post_unsent()
        except ServerError as error:
            self._bear(error)

    def release(self, run_ids: Sequence[str]) -> None:
        """Let runs into history, all at once or not at all."""
        try:
            self._post_unsent()
            if run_ids:
                self.client.post("/runs/release", {"runs": run_ids})
        except ServerError as error:
            self._bear(error)
            self.problem = str(error)

    def _post_unsent(self) -> None:
        while self._unsent:
            self.client.post_run(dump_document(self._unsent[0]).encode(), params={"hold": True})
            del self._unsent[0]
            self.client.tell_creation(self._note)

    def alerts(self, gpu: str) -> list[Json] | None:
        """The alerts of a GPU model, once its runs are judged. None if the server does not answer."""
        deadline = time.monotonic() + _ANALYSIS_SECONDS
        try:
            while not all(run["analysed"] for run in self.client.get("/runs", {"gpu": gpu})["items"]):
                if time.monotonic() > deadline:
                    self._note("The server is still judging the runs, so `kernelgauge alerts` may soon show more.")
                    break
                time.sleep(_POLL_SECONDS)
            return list(self.client.items("/alerts", {"gpu": gpu}))
        except ServerError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                self._bear(error)
            return None

    def _rule(self, benchmark: str, name: str) -> Any:
        own = self.settings.get("benchmarks", {}).get(benchmark, {}).get(name)
        return self.settings.get(name) if own is None else own

    def _bear(self, error: ServerError) -> None:
        if not error.is_transient:
            raise error
        if not self._is_away:
            self._note(f"{error} The backfill goes on, and keeps its runs.")
        self._is_away = True


def read_run(client: Client, run: Json) -> RunDocument:
    """Make a run document of a stored run, with what the search needs of it."""
    results = client.items("/results", {"run": run["id"]})
    return validate_document(
        {
            "schema": SCHEMA_VERSION,
            "commit": {"sha": run["commit"]},
            "results": [{name: value for name, value in one.items() if value is not None} for one in results],
            **{name: run[name] for name in ("id", "device", "measured_at", "environment", "local_builds", "origin")},
        }
    )


def _is_alike(run: Json, ours: RunDocument) -> bool:
    theirs = Environment.of(run["environment"], run["local_builds"], {})
    return (
        ours.device.model in (run["gpu"], run["device"]["name"])
        and not (run["dirty"] or run["excluded"])
        and not theirs.differs_from(Environment.of(ours.environment, ours.local_builds, {}))
    )
