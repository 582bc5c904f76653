from urllib.parse import quote

from kernelgauge_service.catalog.projects import get_project
from kernelgauge_service.runs.activity import host_of_first_run
from kernelgauge_service.runs.search import search
from tests.support.documents import H100, H200, commit, result, run, sha
from tests.support.histories import configure, number
from tests.support.proposals import proposed
from tests.support.servers import PROJECT


def test_a_caller_sees_the_projects_that_it_may_read(server):
    server.store(run(0), run(1))
    configure(server, public=True)
    for name in ("secret", "own"):
        server.http.post(f"/api/v1/projects/{name}/runs", json=run())

    def seen(headers):
        return [
            (p["name"], p["run_count"]) for p in server.http.get("/api/v1/projects", headers=headers).json()["items"]
        ]

    assert seen(server.bearer("reader")) == [(PROJECT, 2), ("own", 1), ("secret", 1)]
    assert seen(server.bearer("reader", project="own")) == [(PROJECT, 2), ("own", 1)]
    paths = ("", f"/{PROJECT}", "/secret", "/secret/gpus")
    assert [server.http.get(f"/api/v1/projects{path}").status_code for path in paths] == [401, 200, 401, 401]


def test_gpus_and_cards_say_when_they_last_reported(server):
    def on(index, gpu, card, day, **fields):
        device = {"name": gpu, "uuid": card, "host": "node"}
        return run(index, device=device, measured_at=f"2026-02-0{day}T00:00:00Z", **fields)

    server.store(on(2, H100, "a", 3), on(1, H100, "b", 2), on(0, H100, "a", 1), on(0, H200, "c", 1))
    server.store(run(2, device={"name": "cpu"}, purpose="local"))

    gpus, cards = server.items("/gpus"), server.items("/cards")

    assert [(gpu["name"], number(gpu["last_commit"]), gpu["commits_behind"]) for gpu in gpus] == [
        (H100, 2, 0),
        (H200, 0, 2),
        ("cpu", 2, None),
    ]
    assert gpus[0]["last_report"] == "2026-02-03T00:00:00Z"
    assert [(c["card"], c["host"], c["run_count"], number(c["last_run"]["commit"])) for c in cards] == [
        ("a", "node", 2, 2),
        ("b", "node", 1, 1),
        ("c", "node", 1, 0),
        (None, None, 1, 2),
    ]


def test_refs_name_the_commits_that_they_resolve_to(server):
    server.store(run(1), run(0, commit=commit(0, tags=["v1"])), proposed(100, 1), proposed(101, 100))

    refs = server.items("/refs")

    assert [(ref["kind"], ref["name"], number(ref["commit"]), ref["pull_request"]) for ref in refs] == [
        ("branch", "main", 1, None),
        ("pull_request", "topic", 101, 7),
        ("tag", "v1", 0, None),
    ]


def test_search_takes_wildcards_as_text(server):
    results = [result(benchmark=name) for name in ("fused_norm", "Norm", "fusedXnorm")]
    server.store(
        run(0, results, commit=commit(0, message="50% faster"), device={"name": H100, "host": "a"}), proposed(9, 0)
    )

    with server.database.read() as connection:
        project = get_project(connection, PROJECT)

        def found(text):
            matches = search(connection, project, text)
            return [*matches.benchmarks, *(number(c.sha) for c in matches.commits), *(r.name for r in matches.refs)]

        assert found("norm") == ["Norm", "fusedXnorm", "fused_norm", "rmsnorm"]
        assert [found("d_n"), found("%"), found(sha(9)[:6].upper()), found(" ")] == [["fused_norm"], [0], [9], []]
        assert [found("RMS_Norm"), found("fusednorm"), found("_")] == [["rmsnorm"], ["fused_norm"], []]
        assert found("#7") == found("TOPIC") == ["topic"]
        assert host_of_first_run(connection, project) == "a"


def test_no_reading_route_fails_on_odd_input(server):
    server.store(run(0, []))
    paths = server.http.get("/openapi.json").json()["paths"]
    odd = ["", "0", "main", "-1", "9" * 30, "%_\\'\"", "\n", "é" * 600]
    prefix = "/api/v1/projects/{project}"
    reading = {path: methods["get"] for path, methods in paths.items() if path.startswith(prefix) and "get" in methods}
    assert len(reading) > 15

    for path, operation in reading.items():
        names = [parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"]
        required = {parameter["name"]: "main" for parameter in operation["parameters"] if parameter.get("required")}
        for text in odd:
            url = path.format_map({**dict.fromkeys(required, quote(text, safe="")), "project": PROJECT})
            for params in ({}, *({name: text} for name in names if text in odd[2:6])):
                response = server.http.get(url, params=required | params)
                assert response.status_code < 500, (url, params)
