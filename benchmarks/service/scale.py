"""Storing, judging and comparing runs of 10,000 results, up to ten million measurements, beside a plain table.

    python benchmarks/service/scale.py --db sqlite:////tmp/short.db --long-db sqlite:////tmp/long.db
    python benchmarks/service/scale.py --db postgresql://user@host/short --long-db postgresql://user@host/long

It starts `kernelgauge serve` on each database, which must be empty, and fills them through the API: the first with 100
commits, and the other, if given, with 900 more before the same 100. The two take turns to be timed, because a shared
host's speed drifts. All this takes about 35 minutes. Times are medians over HTTP. Memory is read from Linux's /proc.
"""

from __future__ import annotations

import argparse
import gzip
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
from plain_table import PlainTable
from synthetic_project import COPY_BANDWIDTH, SyntheticProject

from kernelgauge_service.storage.database import Database

GPU = next(iter(COPY_BANDWIDTH))
COMMITS, LONG_COMMITS = 100, 1000
REPEATS = 9
RUNNERS = 32
PAGES = ("", "/alerts", "/benchmarks")
SIZES = (10_000, 100_000)
SHORT_HISTORY = 20  # commits before the runs of each size are timed


class Server:
    def __init__(self, http: httpx.Client, pid: int) -> None:
        self.http, self._pid = http, pid

    def post(self, project: str, body: bytes, *, wait: bool) -> None:
        options = {"params": {"wait": wait}, "headers": {"Content-Encoding": "gzip"}}
        self.http.post(f"/api/v1/projects/{project}/runs", content=body, **options).raise_for_status()

    def get(self, path: str, **params: str | int) -> None:
        self.http.get(f"/api/v1/projects/scale{path}", params=params).raise_for_status().json()

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


class Site(NamedTuple):
    server: Server
    database: Database
    project: SyntheticProject


@contextmanager
def serving(url: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "kernelgauge_cli", "serve", "--db", url, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            address = process.stdout.readline().rpartition(" ")[2].strip() or sys.exit("The server did not start.")
            with httpx.Client(base_url=address, timeout=600) as http:
                yield Server(http, process.pid)
        finally:
            process.terminate()
            process.wait()  # after Ctrl-C, Popen itself waits only a quarter of a second


def body_of(project: SyntheticProject, index: int) -> bytes:
    return gzip.compress(json.dumps(project.document(index, GPU)).encode(), 1)


def fill(server: Server, name: str, project: SyntheticProject, indices: range) -> None:
    with ThreadPoolExecutor(1) as pool:  # the next run is made while the server stores this one
        posted = pool.submit(int)
        for index in indices:
            body = body_of(project, index)
            posted.result()
            posted = pool.submit(server.post, name, body, wait=index == indices[-1])
        posted.result()


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_seconds(actions: Iterable[Callable[[], object]]) -> float:
    return statistics.median(map(seconds, actions))


def medians_in_turns(rounds: Iterable[Sequence[Callable[[], object]]]) -> list[float]:
    """The median time of each round's first action, of its second, and so on. The host's drift reaches all alike."""
    times = [[seconds(action) for action in actions] for actions in rounds]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def stored_bytes(database: Database) -> int:
    with database.read() as connection:
        query = (
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            if database.is_sqlite
            else "SELECT pg_database_size(current_database())"
        )
        return int(connection.exec_driver_sql(query).scalar_one())


def report(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def measure_in_turns(sites: Sequence[Site]) -> None:
    """Adds REPEATS more commits. The server remembers comparisons, so each is of another pair."""
    project, turns = sites[0].project, range(COMMITS, COMMITS + REPEATS)
    bodies = {turn: body_of(project, turn) for turn in turns}
    requests: dict[str, Callable[[Server, int], None]] = {
        "store and judge a run": lambda server, turn: server.post("scale", bodies[turn], wait=True),
        "compare two runs": lambda server, turn: server.get(
            "/compare", base=project.sha(turn - 50), head=project.sha(turn)
        ),
        "a series' last 200 values": lambda server, turn: server.get(f"/series/{turn * 7}/history", limit=200),
    }
    for what, request in requests.items():
        short, *longer = medians_in_turns([partial(request, site.server, turn) for site in sites] for turn in turns)
        report(f"{COMMITS} commits: {what}", f"{short * 1000:,.0f} ms")
        for long in longer:
            report(f"{LONG_COMMITS:,} commits: {what}", f"{long * 1000:,.0f} ms, {long / short:.2f}×")
    for server, database, project in sites:
        where = f"{COMMITS - project.oldest:,} commits"
        measurements = (turns.stop - project.oldest) * project.series
        report(f"{where}: bytes a measurement", f"{stored_bytes(database) / measurements:.0f}")
        report(f"{where}: the server's peak memory", f"{server.peak_megabytes():.0f} MB")


def measure_crowd(server: Server, project: SyntheticProject, indices: range) -> None:
    bodies, page_times = [body_of(project, index) for index in indices], []
    started = time.perf_counter()
    with ThreadPoolExecutor(len(bodies)) as pool:
        posts = [pool.submit(server.post, "scale", body, wait=True) for body in bodies]
        while not all(post.done() for post in posts):
            for page in PAGES:
                page_times.append(
                    seconds(lambda page=page: server.http.get(f"/projects/scale{page}").raise_for_status())
                )
                time.sleep(0.5)
    errors = sum(post.exception() is not None for post in posts)
    report(f"{len(bodies)} runners at once", f"{errors} errors, all judged in {time.perf_counter() - started:.0f} s")
    report("pages meanwhile", f"{statistics.median(page_times) * 1000:,.0f} ms, at worst {max(page_times) * 1000:,.0f}")
    report("the server's peak memory", f"{server.peak_megabytes():.0f} MB")


def measure_sizes(server: Server) -> None:
    projects = {f"size-{size}": SyntheticProject(size, commits=COMMITS) for size in SIZES}
    for name, project in projects.items():
        fill(server, name, project, range(SHORT_HISTORY))
    small, large = medians_in_turns(
        [partial(server.post, name, body_of(project, turn), wait=True) for name, project in projects.items()]
        for turn in range(SHORT_HISTORY, SHORT_HISTORY + REPEATS)
    )
    report(f"a run of {SIZES[1]:,} results against one of {SIZES[0]:,}", f"{large:.1f} s, {large / small:.1f}×")


def measure_peer(database: Database, project: SyntheticProject) -> None:
    before = stored_bytes(database)
    with closing(PlainTable(database)) as table:
        runs = range(SHORT_HISTORY)
        storing = median_seconds(partial(table.store, body_of(project, index)) for index in runs)
        comparing = median_seconds(partial(table.compare, project.sha(0), project.sha(index)) for index in runs[1:])
        size = (stored_bytes(database) - before) / (len(runs) * project.series)
    report(f"a plain table, {len(runs)} commits: store a run, unchecked and unjudged", f"{storing * 1000:,.0f} ms")
    report("a plain table: divide two runs' values", f"{comparing * 1000:,.0f} ms")
    report("a plain table: bytes a measurement", f"{size:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", required=True, metavar="URL")
    parser.add_argument("--long-db", metavar="URL")
    parser.add_argument("--fingerprints", action=argparse.BooleanOptionalAction, default=True, help="as on a GPU")
    flags = parser.parse_args()
    if flags.long_db == flags.db:
        parser.error("the databases must differ")
    with ExitStack() as stack:
        sites = [
            Site(
                stack.enter_context(serving(url)),
                stack.enter_context(closing(Database(url))),
                SyntheticProject(commits=COMMITS, oldest=COMMITS - commits, fingerprints=flags.fingerprints),
            )
            for url, commits in ((flags.db, COMMITS), (flags.long_db, LONG_COMMITS))
            if url
        ]
        if any(site.server.http.get("/api/v1/projects").json().get("items") != [] for site in sites):
            parser.error("each database must be empty")
        for server, _, project in sites:
            fill(server, "scale", project, range(project.oldest, COMMITS))
        print("| measure | result |\n|---|--:|", flush=True)
        measure_in_turns(sites)
        server, database, project = sites[0]
        measure_crowd(server, project, range(COMMITS + REPEATS, COMMITS + REPEATS + RUNNERS))
        measure_sizes(sites[-1].server)
        measure_peer(database, project)


if __name__ == "__main__":
    main()
