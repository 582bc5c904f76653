"""How long the reading routes take on a project of 10,000 series, 200 commits and 2 GPUs, beside plain SQL.

    python benchmarks/service/queries.py --db sqlite:////tmp/queries.db
    python benchmarks/service/queries.py --db postgresql://user@host/empty

An empty database is filled first, which takes some minutes. Times are medians over HTTP, the client's parsing
included. CPU time is the server's and the client's, without PostgreSQL's own.
"""

from __future__ import annotations

import argparse
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from sqlalchemy import text
from synthetic_project import PULL_REQUEST, SyntheticProject, post_project

from kernelgauge.client import Client
from kernelgauge_dashboard.server import build_server, listen, tune_memory, url_of
from kernelgauge_service.catalog.projects import find_project
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.migrate import open_database

NAME = "synthetic"

# What one would write first. Neither orders commits or judges anything.
_PLAIN_SQL = {
    "plain SQL: one series' rows": "SELECT run_id, value FROM measurements WHERE series_id = 4321",
    "plain SQL: two runs' rows": """
        SELECT c.benchmark, c.params, c.provider, a.value, b.value FROM measurements a
        JOIN measurements b ON b.series_id = a.series_id AND b.run_id = 301
        JOIN series s ON s.id = a.series_id JOIN cells c ON c.id = s.cell_id WHERE a.run_id = 101""",
}


def requests(project: SyntheticProject, turn: int) -> dict[str, tuple[str, dict[str, object]]]:
    """The server remembers comparisons and trends, so each turn asks for others, except where a name says "again"."""
    pair = {"base": project.sha(100 + turn), "head": project.sha(150)}
    return {
        "compare two runs": ("/compare", {**pair, "gpu": "H100"}),
        "compare two commits on both GPUs": ("/compare", {**pair, "head": project.sha(151)}),
        "the same again": ("/compare", {"base": project.sha(100), "head": project.sha(151)}),
        "compare two GPUs": ("/compare", {"base_gpu": "H100", "gpu": "H200"}),
        "compare one benchmark": ("/compare", {**pair, "benchmark": "kernel_02"}),
        "one series' history": ("/series/4321/history", {"limit": 1000}),
        "series": ("/series", {}),
        "commits": ("/commits", {}),
        "one commit": (f"/commits/{project.sha(160)}", {}),
        "a pull request's commits, again": ("/commits", {"pull_request": PULL_REQUEST}),
        "trends": ("/trends", {"commits": 36 + turn}),
        "benchmarks": ("/benchmarks", {}),
        "a benchmark's values": ("/values", {"benchmark": "kernel_02", "limit": 1000}),
        "runs": ("/runs", {}),
        "a run's results": ("/results", {"run": "synthetic/0/150/0"}),
        "GPUs": ("/gpus", {}),
        "cards": ("/cards", {}),
        "refs": ("/refs", {}),
    }


@contextmanager
def serving(database: Database) -> Iterator[Client]:
    with listen(database, "127.0.0.1", 0) as listener:
        server = build_server(database)
        tune_memory()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with Client(url_of(listener), NAME) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def report(name: str, actions: Iterable[Callable[[], object]]) -> None:
    times = []
    for action in actions:
        wall, cpu = time.perf_counter(), time.process_time()
        action()
        times.append((1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu)))
    wall, cpu = map(statistics.median, zip(*times[1:], strict=True))
    print(f"| {name} | {wall:.0f} | {cpu:.0f} | {times[0][0]:.0f} |", flush=True)


def run_sql(database: Database, statement: str) -> None:
    with database.read() as connection:
        connection.execute(text(statement)).all()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", required=True, metavar="URL")
    parser.add_argument("--repeats", type=int, default=9)
    flags = parser.parse_args()
    project = SyntheticProject()
    with closing(open_database(flags.db)) as database, serving(database) as client:
        with database.read() as connection:
            is_empty = find_project(connection, NAME) is None
        if is_empty:
            post_project(client, project)
        print("| request | ms | CPU ms | first time, ms |\n|---|--:|--:|--:|")
        turns = [requests(project, turn) for turn in range(flags.repeats + 1)]
        for name in turns[0]:
            report(name, [partial(client.get, *turn[name]) for turn in turns])
        for name, statement in _PLAIN_SQL.items():
            report(name, [partial(run_sql, database, statement)] * len(turns))


if __name__ == "__main__":
    main()
