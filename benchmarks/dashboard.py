"""Each page's time and size on a project of 10,000 series, 200 commits and 2 GPUs, beside the REST API's.

    python -m benchmarks.dashboard --db sqlite:////tmp/dashboard.db

The database must be empty, or one that this has used. Filling it takes some minutes.
A page's HTML holds all of its data. Times are medians
over HTTP, and CPU time is the server's and the client's, without PostgreSQL's own. The peer is the REST route that
has the page's main content, with as many rows.

The server remembers trends and comparisons. So each turn compares other commits, except where a name says "again", and
"cold" is with everything forgotten before each request, as after a restart.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import NamedTuple

import httpx
from sqlalchemy import func, select, true

from benchmarks.service.synthetic_project import COPY_BANDWIDTH, SyntheticProject
from kernelgauge.client import Client
from kernelgauge.document.parsing import content_hash, validate_document
from kernelgauge_dashboard.server import tune_memory
from kernelgauge_service.catalog.projects import get_project
from kernelgauge_service.runs.analysis_queue import pending_gpus
from kernelgauge_service.runs.cache import invalidate_caches
from kernelgauge_service.runs.ingest import store_run
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.migrate import open_database
from kernelgauge_service.storage.tables import runs
from tests.support.servers import server_in_thread
from tests.support.waiting import eventually

NAME = "synthetic"
MOST_MILLISECONDS, MOST_BYTES = 300, 1_000_000


class Cost(NamedTuple):
    milliseconds: float
    cpu_milliseconds: float
    size: float  # before compression


def pages(project: SyntheticProject, alert: dict[str, object], turn: int) -> dict[str, tuple[str, str]]:
    """Each page's path, and its peer's."""
    pair, other, same = (f"base={project.sha(base)}&head={project.sha(150)}" for base in (100 + turn, 50 + turn, 100))
    series, commit = f"/series/{alert['series_id']}", f"/commits/{alert['commit']}"
    comparisons = {
        "compare two commits, one GPU": f"/compare?{pair}&gpu=H100",
        "compare two commits, both GPUs": f"/compare?{other}",
        "the same again": f"/compare?{same}",
        "again, filtered and sorted": f"/compare?{same}&match=triton&sort=cell",
        "compare two GPUs": f"/compare?base_gpu=H100&gpu=H200&head={project.sha(100 + turn)}",
    }
    return {
        "overview": ("", "/commits?limit=50"),
        "commit": (commit, commit),
        "a pull request's commit, again": ("/commits/slower-tiles", "/commits/slower-tiles"),
        "alert": (f"/alerts/{alert['id']}", f"/alerts/{alert['id']}"),
        "alerts": ("/alerts?show=all", "/alerts"),
        "benchmarks": ("/benchmarks", "/benchmarks"),
        "benchmark": ("/benchmark?name=kernel_02", "/values?benchmark=kernel_02&limit=1000"),
        "series": (series, f"{series}/history?limit=200"),
        "series, four lines": (f"{series}?gpu=NVIDIA+H200&provider=torch", f"{series}/history?limit=200"),
        **{name: (path, f"{path}&limit=100") for name, path in comparisons.items()},
        "runners": ("/runners", "/cards"),
        "search": ("/search?q=1", "/refs"),
    }


def cost(http: httpx.Client, paths: Sequence[str], prepare: Callable[[], None] = lambda: None) -> Cost:
    """The first path only warms up."""
    costs = []
    for path in paths:
        prepare()
        wall, cpu = time.perf_counter(), time.process_time()
        size = len(http.get(path).raise_for_status().content)
        costs.append((1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu), size))
    return Cost(*map(statistics.median, zip(*costs[1:], strict=True)))


def fill(url: str, project: SyntheticProject) -> None:
    """Straight into the database, so that the history is judged once and not after every run."""
    with closing(open_database(url)) as database:
        with database.read() as connection:
            stored = connection.scalar(select(func.count()).select_from(runs))
        if stored == (project.commits + 1) * len(COPY_BANDWIDTH):
            return
        for document in islice(project.documents(), stored, None):
            store_run(database, NAME, validate_document(document), content_hash(document["id"]))


def is_analysed(database: Database) -> bool:
    with database.read() as connection:
        return not pending_gpus(connection, true())


def forget(database: Database) -> None:
    with database.write() as connection:
        invalidate_caches(connection, get_project(connection, NAME))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", required=True, metavar="URL")
    parser.add_argument("--repeats", type=int, default=9)
    flags = parser.parse_args()
    project = SyntheticProject()
    tune_memory()
    fill(flags.db, project)
    with server_in_thread(flags.db) as server, Client(server.url, NAME) as client:
        eventually(lambda: is_analysed(server.database), seconds=3600)
        tune_memory()
        alerts = client.get("/alerts", {"kind": "regression", "gpu": "H100"})["items"]
        largest = max(alerts, key=lambda alert: alert["cell_count"])
        count = flags.repeats + 1
        turns = [pages(project, largest, turn) for turn in range(2 * count)]
        print(f"Targets: under {MOST_MILLISECONDS} ms and {MOST_BYTES // 1000:,} kB.\n")
        print("| page | ms | CPU ms | cold, CPU ms | kB | REST, CPU ms |\n|---|--:|--:|--:|--:|--:|")
        for name in turns[0]:
            paths = [f"/projects/{NAME}{turn[name][0]}" for turn in turns[:count]]
            page = cost(server.http, paths)
            peer = cost(server.http, [f"/api/v1/projects/{NAME}{turn[name][1]}" for turn in turns[count:]])
            cold = cost(server.http, paths, partial(forget, server.database))
            figures = (*page[:2], cold.cpu_milliseconds, page.size / 1000, peer.cpu_milliseconds)
            print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
