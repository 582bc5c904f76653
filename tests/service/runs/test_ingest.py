import copy
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from kernelgauge.document import limits
from kernelgauge_service.app.body import check_outline
from kernelgauge_service.storage.tables import commits, measurements, metadata, series
from kernelgauge_service.storage.vectors import load_vectors, unpack_samples
from tests.support.documents import H200, commit, result, run, sha


def row_counts(server):
    with server.database.read() as connection:
        tables = metadata.tables.items()
        return {name: connection.scalar(select(func.count()).select_from(table)) for name, table in tables}


def rows(server, query):
    with server.database.read() as connection:
        return connection.execute(query).all()


def test_values_and_samples_are_stored_in_one_unit(server):
    server.store(run(0, [result(990, unit="ns")]), run(1, [result(None, unit="ms", samples=[0.0011, 0.0012, 0.0010])]))

    first, second = rows(server, select(measurements).order_by(measurements.c.run_id))
    assert first.series_id == second.series_id
    assert (first.value, second.value) == pytest.approx((0.99, 1.1))
    assert unpack_samples(second.samples) == [1.1, 1.2, 1.0]
    with server.database.read() as connection:
        assert load_vectors(connection, [second.run_id])[second.run_id].values.tolist() == [second.value]


def test_the_same_json_value_is_stored_once(server):
    document = run(results=[result(10.0)])
    server.store(document)
    before = row_counts(server)

    respelled = json.dumps(dict(reversed(document.items())), indent=2).replace('"value": 10.0', '"value": 1e1')
    again = server.post("/runs", content=gzip.compress(respelled.encode()), headers={"Content-Encoding": "gzip"})
    changed = server.post("/runs", json={**document, "results": [result(11.0)]})

    assert (again.status_code, changed.status_code) == (200, 409)
    assert row_counts(server) == before


def test_series_identity(server):
    server.store(run(0, [result(params={"a": 1024, "b": 1})]))
    server.store(run(1, [result(params={"b": 1, "a": 1024.0})], device={"name": run()["device"]["name"], "uuid": "2"}))
    assert len(rows(server, select(series))) == 1

    others = [{"a": "1024", "b": 1}, {"a": 1024, "b": True}]
    server.store(run(2, [result(params=params) for params in others]))
    server.store(run(3, [result(params={"a": 1024, "b": 1})], gpu=H200))
    assert len(rows(server, select(series))) == 4


BAD_RESULTS = [
    ({"value": float("nan")}, "results[1].value"),
    ({"samples": [1, float("inf")]}, "results[1].samples[1]"),
    ({"value": -1}, "results[1].value"),
    ({"value": 1e300}, "results[1].value"),
    ({"value": "12"}, "results[1].value"),
    ({"value": None}, "results[1].samples"),
    ({"unit": None}, "results[1].unit"),
    ({"unit": "tokens/s"}, "results[1].better"),
    ({"benchmark": "a\0b"}, "results[1].benchmark"),
    ({"provider": "\ud800"}, "results[1].provider"),
    ({"params": {"shape": [1, 2]}}, "results[1].params.shape"),
    ({"params": {"dtype": "a\0"}}, "results[1].params.dtype"),
    ({"status": "fine"}, "results[1].status"),
    ({"benchmark": "new"}, "results[1]"),
    ({"benchmark": "new", "status": "error"}, "results[1]"),
    ({"unit": "MiB", "metric": "latency"}, "results[1].unit"),
    ({"better": "higher"}, "results[1].better"),
]


def test_a_bad_result_is_named_and_nothing_is_stored(server):
    server.store(run(0))
    before = row_counts(server)
    for fields, path in BAD_RESULTS:
        response = server.post("/runs", content=json.dumps(run(1, [result(benchmark="new"), result(**fields)])))
        assert (response.status_code, response.json()["field"]) == (422, path)
        assert response.json()["detail"].startswith(path)
    assert row_counts(server) == before


@pytest.mark.parametrize("path", ["schema", "id", "commit", "commit.sha", "device.name", "results"])
def test_a_missing_field_is_named(sqlite_server, path):
    document = copy.deepcopy(run())
    *parents, name = path.split(".")
    del (document[parents[0]] if parents else document)[name]

    assert sqlite_server.post("/runs", json=document).json() == {"detail": f"{path}: is required", "field": path}
    assert not any(row_counts(sqlite_server).values())


def test_a_bad_body_is_refused_with_its_cause(sqlite_server):
    packed = gzip.compress(json.dumps(run()).encode())
    for body, encoding, status, cause in [
        (b"", "", 422, "not valid JSON"),
        (b'{"schema": 1,', "", 422, "line 1, column 14"),
        (b"[]", "", 422, "must be a JSON object"),
        (b'{"id": "\xff"}', "", 422, "byte 8"),
        (b"[" * 200_000, "", 422, "nested too deeply"),
        (json.dumps(run(schema=2)).encode(), "", 422, "newer kernelgauge"),
        (json.dumps(run(id="x" * 600)).encode(), "", 413, "512"),
        (packed, "", 400, "Content-Encoding: gzip"),
        (packed[:-9], "gzip", 400, "not valid gzip"),
        (packed, "br", 415, "gzip or absent"),
    ]:
        response = sqlite_server.post("/runs", content=body, headers={"Content-Encoding": encoding})
        assert response.status_code == status
        assert cause in response.json()["detail"]


def test_the_size_limit_holds_as_sent_streamed_and_decompressed(sqlite_server, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 2**20)
    body = json.dumps(run()).encode().ljust(2**20 + 1)

    assert sqlite_server.post("/runs", content=body).status_code == 413
    assert sqlite_server.post("/runs", content=iter([body])).status_code == 413
    bomb = sqlite_server.post("/runs", content=gzip.compress(body), headers={"Content-Encoding": "gzip"})
    assert bomb.status_code == 413
    assert sqlite_server.post("/runs", content=body[:-1]).status_code == 201


@pytest.mark.parametrize("spare", [-1, 0, 1])
def test_a_compressed_body_is_whole_beyond_what_is_read_unmeasured(sqlite_server, monkeypatch, spare):
    body = json.dumps(run()).encode()
    monkeypatch.setattr("kernelgauge_service.app.body._GZIP_UNMEASURED_BYTES", len(body) + spare)
    response = sqlite_server.post("/runs", content=gzip.compress(body), headers={"Content-Encoding": "gzip"})
    assert response.status_code == 201


def body_of_200_000_results(sample_count):
    """From a template, since encoding them one by one takes seconds."""
    samples = [10.123456 + index / 1000 for index in range(sample_count)]
    one = json.dumps(result(benchmark="kernel_%d", params={"batch_size": "N", "dim": 4096}, samples=samples))
    results = ", ".join(one.replace('"N"', "%d") % (n % 100, n // 100) for n in range(200_000))
    return json.dumps(run(results="RESULTS", purpose="local")).replace('"RESULTS"', f"[{results}]").encode()


def test_200_000_results_of_ten_samples_are_within_the_limits():
    body = body_of_200_000_results(sample_count=10)

    assert len(body) <= limits.BODY_BYTES
    check_outline(body)


def test_a_run_of_200_000_results_fits(server):
    assert server.post("/runs", content=body_of_200_000_results(sample_count=1)).status_code == 201
    assert row_counts(server)["measurements"] == 200_000


def test_a_fault_of_the_server_is_answered_in_json_and_stores_nothing(sqlite_server, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("hunter2")

    monkeypatch.setattr("kernelgauge_service.runs.ingest.queue_analysis", fail)
    response = sqlite_server.post("/runs", json=run())

    assert response.status_code == 500
    assert response.json() == {"detail": "The server met an error of its own; its log has the cause."}
    assert not any(row_counts(sqlite_server).values())


def test_the_longest_names_fit_the_indexes(server):
    def name(length):  # four bytes a character, and hard to compress
        return "".join(chr(0x20000 + index * 7919 % 40_000) for index in range(length))

    long, short = name(limits.NAME_LENGTH), name(limits.SHORT_NAME_LENGTH)
    results = [result(benchmark=long, provider=long, metric=short, timer=short, params={long: long})]
    device = {"name": long, "mig_profile": short[::-1]}
    server.store(run(0, results, id=long, device=device, commit={"sha": long, "branch": long, "tags": [long]}))

    assert len(rows(server, select(measurements))) == 1


def test_odd_project_names_are_refused(server):
    assert server.http.post("/api/v1/projects/a b/runs", json=run()).json()["field"] == "project"
    assert server.http.post("/api/v1/projects/a%00b/runs", json=run()).status_code == 400


def test_runs_posted_at_once_share_their_series(server):
    results = [result(params={"n": n}, fingerprint={"kernels": [{"name": "k"}]}) for n in range(50)]
    documents = [run(index, results) for index in range(8)] * 2

    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(lambda document: server.post("/runs", json=document).status_code, documents))

    assert sorted(statuses) == [200] * 8 + [201] * 8
    counts = row_counts(server)
    assert (counts["series"], counts["measurements"], counts["fingerprints"]) == (50, 400, 1)


def test_a_pull_request_cannot_rewrite_history(server):
    server.store(run(commit=commit(5, parents=[sha(1)], message="Forged"), purpose="pull_request"))
    server.store(run(commit=commit(5, ancestors=[sha(4), sha(3)])))
    server.store(run(commit=commit(3, parents=[sha(9)]), purpose="pull_request"))

    stored = {row.sha: row for row in rows(server, select(commits))}
    assert [stored[sha(index)].first_parent for index in (5, 4, 3)] == [sha(4), sha(3), None]
    assert stored[sha(5)].message == "Commit 5"


def test_a_size_whose_name_says_higher_is_put_right_and_keeps_its_history(sqlite_server):
    def sized(place, metric, better):
        return run(place, [result(unit="MiB", metric=metric, better=better)])

    sqlite_server.store(sized(0, "free_memory", "lower"), sized(1, "peak_memory", "lower"))
    sqlite_server.store(sized(2, "free_memory", "higher"))
    assert sqlite_server.post("/runs", json=sized(3, "peak_memory", "higher")).status_code == 422
    found = sorted((one["metric"], one["better"]) for one in sqlite_server.items("/series"))
    assert found == [("free_memory", "higher"), ("peak_memory", "lower")]
