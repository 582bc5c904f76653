import signal
import socket

import pytest

from tests.support.commands import assert_refused, kernelgauge
from tests.support.documents import run
from tests.support.servers import server_in_process


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--db", "kernelgauge.db"], "must be a URL"),
        (["--db", "mysql://localhost/x"], "sqlite:// or postgresql://"),
        (["--db", "sqlite://"], "must be a file"),
        (["--db", "sqlite:///a.db?timeout=soon"], "bad option: could not convert string to float: 'soon'"),
        (["--db", "postgresql://me:hunter2@/x?host=/nonexistent&port=x"], "bad option"),
        (["--db", "sqlite:///absent/a.db"], "folder absent does not exist"),
        (["--db", "sqlite:///notes.txt"], "file is not a database"),
        (["--db", "postgresql://me:hunter2@/x?host=/nonexistent"], "Cannot open the database"),
        (["--host", "0.0.0.0"], "listens only on loopback"),
    ],
)
def test_bad_flags_get_one_sentence(tmp_path, flags, cause):
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    finished = kernelgauge("serve", "--port", "0", *flags, cwd=tmp_path, timeout=60)

    assert_refused(finished, cause)
    assert "hunter2" not in finished.stderr


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(kernelgauge("serve", "--port", taken.getsockname()[1], cwd=tmp_path), "already in use")


def test_a_host_that_is_no_name_is_refused(sqlite_server):
    sqlite_server.token("admin")
    assert_refused(kernelgauge("serve", "--host", "é" * 70, "--db", sqlite_server.database_url), "no such host")


def test_runs_outlive_the_server(database_url):
    document = run()
    with server_in_process(database_url) as server:
        server.store(document)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
    with server_in_process(database_url) as server:
        assert server.json(f"/runs/{document['id']}")["result_count"] == 1


def test_a_token_from_creation_to_revocation(sqlite_server):
    def token(*arguments):
        return kernelgauge("token", *arguments, env={"KERNELGAUGE_DB": sqlite_server.database_url})

    assert_refused(token("create", "--role", "boss"), "choose one of reader")
    [secret] = token("create", "--role", "writer", "--name", "[bold]nightly").stdout.splitlines()
    headers = {"Authorization": f"Bearer {secret}"}
    assert sqlite_server.post("/runs", json=run(), headers=headers).status_code == 201

    listed = token("list").stdout
    assert "[bold]nightly" in listed
    assert secret not in listed
    assert_refused(token("revoke", 2), "no token with the id 2")
    assert token("revoke", 1).returncode == 0
    assert sqlite_server.post("/runs", json=run(), headers=headers).status_code == 401


def test_a_new_token_comes_with_the_place_of_its_database(tmp_path):
    created = kernelgauge("token", "create", "--role", "admin", cwd=tmp_path)

    assert created.stderr == f"This token is for the server that uses {tmp_path / 'kernelgauge.db'}.\n"
    assert len(created.stdout.split()) == 1
