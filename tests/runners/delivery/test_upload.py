import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kernelgauge_runners.delivery.destination import Access
from kernelgauge_runners.delivery.spool import AddressedRun, Spool
from kernelgauge_runners.delivery.upload import BACKOFF_SECONDS, Uploader
from tests.support import documents
from tests.support.scripted_server import HANG_UP, STORED, closed_port, scripted_server
from tests.support.servers import PROJECT


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "spool")


def add(spool, server, run_id="run", **fields):
    return spool.add(AddressedRun(server, PROJECT, json.dumps(documents.run(id=run_id, **fields)).encode()))


def flush(spool, access=None, pauses=None):
    uploader = Uploader(spool, access or Access(), sleep=([] if pauses is None else pauses).append)
    return list(uploader.send_pending(lambda run: run))


def states(outcomes):
    return [outcome.state for outcome in outcomes]


def test_the_spool_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert Spool.at(None).folder == tmp_path / "kernelgauge/spool"
    monkeypatch.setenv("XDG_STATE_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Spool.at(None).folder == tmp_path / ".local/state/kernelgauge/spool"


def test_a_refused_run_is_set_aside_and_blocks_no_other(spool, sqlite_server):
    add(spool, sqlite_server.url, "first")
    add(spool, sqlite_server.url, "first", gpu="another")
    add(spool, sqlite_server.url, "invalid", results=[{"benchmark": "b"}])
    add(spool, sqlite_server.url, "first")
    add(spool, sqlite_server.url, "last")
    assert states(flush(spool)) == ["stored", "refused", "refused", "already stored", "stored"]
    assert spool.pending() == []
    conflict, invalid = (Path(f"{path}.reason").read_text() for path in spool.refused())
    assert "409" in conflict
    assert "results[0].unit" in invalid
    assert sqlite_server.json("/runs/last")["result_count"] == 1


def test_retries_back_off_and_honour_retry_after(spool):
    answers = iter([(503, "", {}), HANG_UP, (429, "", {"Retry-After": "30"}), STORED])
    with scripted_server(lambda document: next(answers)) as server:
        add(spool, server.url)
        pauses = []
        assert states(flush(spool, pauses=pauses)) == ["stored"]
    assert pauses[0] < pauses[1] < 30 < pauses[2]
    assert [post.document["id"] for post in server.posts] == ["run"] * 4


def test_a_backlog_for_a_server_that_is_down_fails_fast_and_stays(spool):
    with closed_port() as down, scripted_server() as up:
        paths = [add(spool, down, str(number)) for number in range(20)]
        add(spool, up.url)
        pauses = []
        assert states(flush(spool, pauses=pauses)) == ["waiting"] * 20 + ["stored"]
    assert len(pauses) == len(BACKOFF_SECONDS)
    assert spool.pending() == paths


@pytest.mark.parametrize(
    "answer",
    [
        HANG_UP,
        (200, "<html>Sign in</html>", {}),
        (302, "", {"Location": "/login"}),
        (401, "", {}),
        (403, "", {}),
        (404, "", {}),
        (500, "", {}),
        (503, "", {"Retry-After": "86400"}),
        (504, "", {}),
    ],
    ids=str,
)
def test_a_run_that_may_yet_be_taken_waits_and_blocks_no_other(spool, answer):
    with scripted_server(lambda document: answer if document["id"] == "unlucky" else STORED) as server:
        unlucky = add(spool, server.url, "unlucky")
        add(spool, server.url)
        pauses = []
        assert states(flush(spool, pauses=pauses)) == ["waiting", "stored"]
    assert spool.pending() == [unlucky]
    assert sum(pauses) < 10


def test_the_token_goes_only_to_the_named_server(spool):
    with scripted_server() as named, scripted_server() as other:
        for server in (named.url, other.url, f"{named.url}/other"):
            add(spool, server)
        flush(spool, Access(f"{named.url}/", "secret\n"))
        add(spool, named.url)
        flush(spool, Access(None, "secret"))
    assert [post.headers["Authorization"] for post in named.posts + other.posts] == ["Bearer secret", None, None, None]


def test_a_damaged_file_is_set_aside_and_a_newer_format_left(spool):
    with scripted_server() as server:
        cut, newer = add(spool, server.url), add(spool, server.url)
        add(spool, server.url)
        cut.write_bytes(cut.read_bytes()[:-20])
        newer.write_bytes(gzip.compress(b'{"spool": 2}\n'))
        outcomes = flush(spool)
    assert states(outcomes) == ["refused", "waiting", "stored"]
    assert "newer kernelgauge" in outcomes[1].reason
    assert spool.pending() == [newer]


def test_shards_share_a_spool(spool, sqlite_server):
    def shard(index):
        for number in range(4):
            add(spool, sqlite_server.url, f"{index}-{number}")
        add(spool, sqlite_server.url, f"{index}-invalid", results=[{}])
        return states(flush(spool))

    with ThreadPoolExecutor(5) as pool:
        seen = [state for of_shard in pool.map(shard, range(5)) for state in of_shard]
    assert (seen.count("stored"), seen.count("waiting")) == (20, 0)
    assert (spool.pending(), len(spool.refused())) == ([], 5)
