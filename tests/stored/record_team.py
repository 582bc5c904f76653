"""Has a release serve a team's history, and keeps its database: `python -m tests.stored.record_team PROGRAM FOLDER`.

PROGRAM is that release's `kernelgauge`. The first release dismisses the regression of `nightly`, and misses `wrong`.
"""

import gzip
import json
import random
import sqlite3
import sys
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.documents import result, run, sha
from tests.support.histories import configure, exclude, triage
from tests.support.servers import server_in_process
from tests.support.waiting import eventually

COMMITS = 185
NIGHT = 30
# Each benchmark's level, from a commit on.
_LEVELS = {
    "expected": {30: 1.3},
    "fixed": {50: 1.4, 70: 1},
    "faster": {60: 0.7},
    "acknowledged": {100: 1.2},
    "untriaged": {140: 1.25},
    "outlier": {90: 1.5, 91: 1},
    "excluded": {110: 1.5, 114: 1},
    "nightly": {120: 2},
    "steady": {},
}
_TIMEOUTS = range(150, 153)
_UNTOLD = "SELECT id FROM alert_events WHERE handled_at IS NULL"


def team_run(index, **levels):
    """`levels` replace those of the history."""
    noise = random.Random(index)
    results = [{"benchmark": "wrong", "status": "incorrect"}]
    for name, steps in _LEVELS.items():
        level = levels.get(name) or steps.get(max((at for at in steps if at <= index), default=None), 1)
        if name != "nightly" or index % NIGHT == 0:
            results += [result(n * level * noise.gauss(10, 0.02), benchmark=name, params={"n": n}) for n in (1, 2, 4)]
    results.append(result(benchmark="hangs", **{"status": "timeout"} if index in _TIMEOUTS else {}))
    time = datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(hours=index)
    card = {"name": run()["device"]["name"], "uuid": "GPU-odd" if 110 <= index < 114 else "GPU-first"}
    return run(index, results, id=f"run-{index}", device=card, measured_at=time.isoformat())


def fill(server):
    server.store(*map(team_run, range(COMMITS)))
    exclude(server, card="GPU-odd", reason="a broken fan")
    for index, decision in ((30, "expected"), (100, "acknowledged"), (_TIMEOUTS[0], "noise")):
        triage(server, commit=sha(index), triage=decision, note=f"seen at {index}")
    server.post("/acceptances", json={"pull_request": 7, "benchmark": "expected", "up_to": 0.4}).raise_for_status()
    configure(server)


def main(program, folder):
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "kernelgauge.db")
        with server_in_process(f"sqlite:///{file}", "--digest-seconds", "0", command=[program], cwd=scratch) as server:
            fill(server)
            with closing(sqlite3.connect(file)) as connection:  # the team has heard of everything
                eventually(lambda: not connection.execute(_UNTOLD).fetchall())
            answers = {name: server.items(f"/{name}") for name in ("acceptances", "exclusions")}
            answers["runs"] = [one["id"] for one in server.items("/runs")]
            listed = server.items("/alerts") + server.items("/alerts", status="dismissed")
            answers["alerts"] = {one["id"]: server.json(f"/alerts/{one['id']}") for one in listed}
        with closing(sqlite3.connect(file)) as connection:
            answers["events"] = connection.execute("SELECT alert_id, event FROM alert_events ORDER BY id").fetchall()
            connection.execute("VACUUM")
        (folder / "kernelgauge.db.gz").write_bytes(gzip.compress(file.read_bytes()))
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode()))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2])) if len(sys.argv) == 3 else sys.exit(__doc__)
