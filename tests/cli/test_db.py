import resource
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import select, update

from kernelgauge_service.storage.tables import measurements, metadata, now, runs
from tests.support.commands import KERNELGAUGE, assert_refused, kernelgauge
from tests.support.documents import H100, H200, commit, result, run, sha
from tests.support.histories import only_alert, store_at_once
from tests.support.servers import PROJECT, server_in_thread


def sampled(value):
    samples = [value * factor for factor in (0.999, 1, 1.001, 1.0005, 0.9995)]
    failed = {"benchmark": "relu2", "status": "error", "message": "tab\t, newline\n and \\N"}
    return [result(value, samples=samples, fingerprint={"kernels": [{"name": "k"}]}), failed]


def store_history_with_an_alert(server):
    store_at_once(server, (run(index, sampled(10 if index < 8 else 13), id=f"main-{index}") for index in range(12)))
    [alert] = server.items("/alerts", kind="regression")
    assert alert["commit"] == sha(8)


def contents(server):
    with server.database.read() as connection:
        tables = metadata.sorted_tables
        return {table.name: sorted(map(repr, connection.execute(select(table)))) for table in tables}


def db(*arguments, url):
    finished = kernelgauge("db", *arguments, "--db", url)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_a_backup_made_while_serving_can_be_served(server, tmp_path):
    store_history_with_an_alert(server)

    assert "12 runs" in db("backup", tmp_path / "backup.db", url=server.database_url)

    assert (tmp_path / "backup.db").stat().st_mode & 0o077 == 0
    with server_in_thread(f"sqlite:///{tmp_path}/backup.db") as restored:
        assert contents(restored) == contents(server)


def test_a_backup_needs_only_its_own_size_and_is_whole_or_absent(sqlite_server, tmp_path):
    sqlite_server.store(run(0, [result(params={"n": n}) for n in range(3000)]))
    db("backup", tmp_path / "whole.db", url=sqlite_server.database_url)
    size = (tmp_path / "whole.db").stat().st_size
    (folder := tmp_path / "backups").mkdir()

    def back_up_within(room):
        return subprocess.run(
            [*KERNELGAUGE, "db", "backup", folder / "backup.db", "--db", sqlite_server.database_url],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
            capture_output=True,
            text=True,
        )

    assert_refused(back_up_within(size - 1), "The database failed")
    assert list(folder.iterdir()) == []
    assert back_up_within(size).stderr == ""
    assert [path.stat().st_size for path in folder.iterdir()] == [size]


def test_everything_moves_from_sqlite_to_postgresql(sqlite_server, postgres, tmp_path):
    store_history_with_an_alert(sqlite_server)
    headers = sqlite_server.bearer("writer")
    url = postgres.create_database()

    db("export", tmp_path / "all.db", url=sqlite_server.database_url)
    exported = (tmp_path / "all.db").read_bytes()
    db("import", tmp_path / "all.db", url=url)

    assert (tmp_path / "all.db").read_bytes() == exported
    with server_in_thread(url) as moved:
        found = contents(moved)
        assert "database.imported" in found["audit_log"].pop(0)
        assert found == contents(sqlite_server)
        assert moved.post("/runs", json=run(12, [result(benchmark="new")]), headers=headers).status_code == 201
    assert_refused(kernelgauge("db", "import", tmp_path / "all.db", "--db", url), "import into an empty one")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["backup", "new.db", "--db", "sqlite:///typo.db"], "There is no database"),
        (["backup", "notes.txt"], "exists already"),
        (["backup", "absent/new.db"], "No such file"),
        (["import", "absent.db"], "There is no backup"),
        (["import", "notes.txt"], "database notes.txt: file is not a database"),
        (["import", "other.db"], "other.db has no kernelgauge tables"),
        (["import", "kernelgauge.db", "--db", "sqlite:///new.db"], "in use"),
    ],
)
def test_mistakes_are_named(sqlite_server, tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE other (id)")

    assert_refused(kernelgauge("db", *arguments, cwd=tmp_path), cause)


def test_pruning_keeps_values_alerts_and_live_pull_requests(server):
    def pull_request(name, number):
        head = commit(12, sha=name, branch=name)
        return run(commit=head, results=sampled(13), id=name, purpose="pull_request", pull_request={"number": number})

    store_history_with_an_alert(server)
    server.store(pull_request("stale", 1), pull_request("live-old", 2))
    with server.database.write() as connection:
        connection.execute(update(runs).values(received_at=now() - timedelta(100)))
    server.store(pull_request("live-new", 2))
    [series] = server.items("/series")
    before = contents(server), server.items("/alerts")

    assert "Would drop 1 pull-request run" in db("prune", "--dry-run", url=server.database_url)
    assert contents(server) == before[0]
    assert "samples of 10 runs" in db("prune", "--compact", url=server.database_url)

    assert [point["value"] for point in server.items(f"/series/{series['id']}/history")] == [10] * 8 + [13] * 4
    assert server.items("/alerts") == before[1]
    assert (server.get("/runs/stale").status_code, server.get("/runs/live-old").status_code) == (404, 200)
    with server.database.read() as connection:
        query = select(runs.c.document_id).join(measurements, measurements.c.run_id == runs.c.id)
        with_samples = set(connection.scalars(query.where(measurements.c.samples.is_not(None))))
    assert with_samples == {"main-0", "main-7", "main-8", "live-new"}  # relu2 has an alert from its first run


def test_compacting_beside_a_server_leaves_no_second_copy_in_the_log(sqlite_server):
    store_history_with_an_alert(sqlite_server)
    db("prune", "--compact", url=sqlite_server.database_url)
    file = sqlite_server.database.url.database
    assert Path(f"{file}-wal").stat().st_size < Path(file).stat().st_size / 4


def test_pruning_keeps_the_samples_of_an_alerts_cell_that_its_base_commit_left_out(sqlite_server):
    def at(index):
        values = (10, 10, 10) if index < 12 else (15, 12, 10)
        results = [result(None, params={"n": n}, samples=[v - 0.01, v, v + 0.01]) for n, v in enumerate(values)]
        return run(index, results[1:] if index == 11 else results, id=f"main-{index}")

    store_at_once(sqlite_server, map(at, range(16)))
    alert = only_alert(sqlite_server)
    assert (alert["base_commit"], alert["before"]["run"]) == (sha(11), "main-10")

    db("prune", "--sample-days=0", url=sqlite_server.database_url)

    assert only_alert(sqlite_server)["before"]["samples"] == [9.99, 10, 10.01]


def test_a_gpu_model_that_only_a_pruned_pull_request_used_is_left_out(sqlite_server):
    tried = run(commit=commit(1, branch="try"), gpu=H200, purpose="pull_request", pull_request={"number": 1})
    sqlite_server.store(run(0), tried)

    assert "Dropped 1 pull-request run" in db("prune", "--pull-request-days=0", url=sqlite_server.database_url)

    assert [gpu["name"] for gpu in sqlite_server.items("/gpus")] == [H100]
    for page in ("", f"/commits/{sha(0)}", "/runners", "/benchmark?name=silu_and_mul"):
        assert sqlite_server.http.get(f"/projects/{PROJECT}{page}").status_code == 200
    assert sqlite_server.post("/gpu-aliases", json={"alias": H200, "gpu": H100}).status_code == 204
    sqlite_server.store(run(1, gpu=H200))
    assert [(gpu["name"], gpu["run_count"]) for gpu in sqlite_server.items("/gpus")] == [(H100, 2)]
