"""Each page's time and size on a project of 10,000 series, 200 commits and 2 GPUs, beside the REST API's.

    python -m benchmarks.dashboard --db sqlite:////tmp/dashboard.db

An empty database is filled first, which takes some minutes. A page's HTML holds all of its data. Times are medians
over HTTP, and CPU time is the server's and the client's, without PostgreSQL's own. The peer is the REST route that
has the page's main content, with as many rows.
"""

from __future__ import annotations

import argparse
import statistics
import time
from typing import NamedTuple

import httpx

from benchmarks.service.synthetic_project import SyntheticProject, post_project
from kernelgauge.client import Client
from tests.support.servers import server_in_thread

NAME = "synthetic"
MOST_MILLISECONDS, MOST_BYTES = 300, 1_000_000


class Cost(NamedTuple):
    milliseconds: float
    cpu_milliseconds: float
    size: int  # before compression


def pages(project: SyntheticProject, alert: dict[str, object]) -> dict[str, tuple[str, str]]:
    """Each page's path, and its peer's."""
    pair = f"base={project.sha(50)}&head={project.sha(150)}"
    series, commit = f"/series/{alert['series_id']}", f"/commits/{alert['commit']}"
    comparisons = {
        "compare, as opened": "/compare?head=main",
        "compare two commits, one GPU": f"/compare?{pair}&gpu=H100",
        "compare two commits, both GPUs": f"/compare?{pair}",
        "the same, filtered and sorted": f"/compare?{pair}&match=triton&sort=cell",
        "compare two GPUs": "/compare?base_gpu=H100&gpu=H200",
    }
    return {
        "overview": ("", "/commits?limit=50"),
        "commit": (commit, commit),
        "a pull request's commit": ("/commits/slower-tiles", "/commits/slower-tiles"),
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


def cost(http: httpx.Client, path: str, repeats: int) -> Cost:
    costs = []
    for _ in range(repeats + 1):
        wall, cpu = time.perf_counter(), time.process_time()
        size = len(http.get(path).raise_for_status().content)
        costs.append((1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu)))
    return Cost(*map(statistics.median, zip(*costs[1:], strict=True)), size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", required=True, metavar="URL")
    parser.add_argument("--repeats", type=int, default=9)
    flags = parser.parse_args()
    project = SyntheticProject()
    with server_in_thread(flags.db) as server, Client(server.url, NAME) as client:
        if not server.http.get(f"/projects/{NAME}").is_success:
            post_project(client, project)
        alerts = client.get("/alerts", {"kind": "regression", "gpu": "H100"})["items"]
        print("| page | ms | CPU ms | kB | REST, ms | target |\n|---|--:|--:|--:|--:|---|")
        for name, (path, peer_path) in pages(project, max(alerts, key=lambda alert: alert["cell_count"])).items():
            page = cost(server.http, f"/projects/{NAME}{path}", flags.repeats)
            peer = cost(server.http, f"/api/v1/projects/{NAME}{peer_path}", flags.repeats)
            verdict = "met" if page.milliseconds < MOST_MILLISECONDS and page.size < MOST_BYTES else "missed"
            figures = (page.milliseconds, page.cpu_milliseconds, page.size / 1000, peer.milliseconds)
            print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in figures)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
