import pytest

from tests.support.documents import H100, H200, result, run, sha
from tests.support.histories import (
    chain,
    configure,
    exclude,
    history,
    measured,
    number,
    only_alert,
    setting,
    store_at_once,
    triage,
)
from tests.support.proposals import ending_in, left_out, proposed


def grid(server, **params):
    return {number(c["sha"]): [gpu["verdict"] for gpu in c["gpus"]] for c in server.items("/commits", **params)}


def news(server, **params):
    return {index: words[0] for index, words in grid(server, **params).items() if words[0] != "clean"}


def slowdowns(server, **params):
    return [point["slowdown"] for point in server.items("/trends", **params)[0]["points"]]


def test_each_commit_has_a_verdict_on_each_gpu(server):
    runs = history([*range(100, 116), *range(118, 135)], {110: 1.2, 120: 0.6, 134: 0.9})
    runs[0], runs[16] = measured(100, on=chain(100)), measured(118, 1.2, on=chain(118))
    runs[26]["results"][-1] = ending_in("incorrect")(runs[26]["results"][-1])
    store_at_once(server, [*runs, measured(101, gpu=H200)])

    verdicts = grid(server)

    assert list(verdicts) == list(range(134, 99, -1))
    assert (verdicts[101], verdicts[102]) == (["clean", "clean"], ["clean", "not measured"])
    expected = {134: "suspected", 128: "failed", 117: "not measured", 116: "not measured", 110: "regressed"}
    assert {index: word for index, word in news(server).items() if index != 120} == expected
    assert grid(server, gpu="H200", measured=True) == {101: ["clean"]}
    page = server.json("/commits", limit=2)
    assert number(server.items("/commits", cursor=page["next"])[0]["sha"]) == 132


def test_an_improvement_is_a_verdict_until_it_is_muted_or_called_noise(server):
    store_at_once(server, history(range(16), {10: 0.7}))
    alert = only_alert(server)
    assert news(server) == {10: "improved"}
    assert server.json(f"/commits/{sha(10)}")["gpus"][0]["alerts"] == [alert["id"]]

    configure(server, benchmarks={"silu_and_mul": {"muted": True}})
    assert news(server) == {}
    configure(server, benchmarks={"silu_and_mul": {"muted": False}})
    triage(server, ids=[alert["id"]], triage="noise")
    assert news(server) == {}


def test_a_run_without_a_trusted_value_is_not_clean(server):
    kinds = [[result()], [], [ending_in("skipped")(result())], [result(tainted="throttled")], [result()]]
    kinds += [[ending_in("error")(result(benchmark="new"))]]
    store_at_once(server, [run(index, results, id=str(index)) for index, results in enumerate(kinds)])
    exclude(server, run="4")

    assert news(server) == {1: "not measured", 2: "not measured", 3: "unknown", 4: "not measured", 5: "failed"}


def test_shards_are_joined_by_commit_gpu_and_group(server):
    def shard(index, group="job-1-0123456789ab", **fields):
        return run(0, [result(params={"n": index})], shard={"group": group, "index": index, "count": 3}, **fields)

    def joined():
        verdict = server.json(f"/commits/{sha(0)}")["gpus"][0]
        return verdict["complete"], [(group["received"], group["missing"]) for group in verdict["shards"]]

    server.store(shard(0), shard(0), shard(2), shard(1, gpu=H200))
    assert joined() == (False, [(2, [1])])
    server.store(shard(1, "retry-0123456789ab"))
    assert joined() == (True, [(3, [])])


def test_commits_off_the_main_line_are_judged_against_their_merge_base(server):
    feature = measured(300, 0.7, on={"branch": "feature", "parents": [sha(7)]})
    pushes = [proposed(100, 7), proposed(101, 100, 1.3), proposed(102, 101, edit=ending_in("error"))]
    store_at_once(server, [*history(range(16), {10: 1.3}), *pushes, feature, proposed(200, None, number=8, branch="x")])

    assert grid(server, pull_request=7) == grid(server, branch="topic")
    assert grid(server, pull_request=7) == {102: ["failed"], 101: ["regressed"], 100: ["clean"]}
    assert (grid(server, branch="feature"), grid(server, pull_request=8)) == ({300: ["improved"]}, {200: ["unknown"]})
    assert max(grid(server)) == 15
    detail = server.json(f"/commits/{sha(101)[:8]}")
    assert (detail["branch"], detail["pull_request"], number(detail["previous"])) == (None, 7, 100)
    assert (number(detail["gpus"][0]["base"]), detail["gpus"][0]["summary"]["regressed"]) == (7, 2)


def test_a_pull_requests_verdict_follows_later_evidence(server):
    store_at_once(server, [*history(range(8)), measured(12, on=chain(12)), proposed(100, 11, 1.3)])
    assert grid(server, pull_request=7) == {100: ["regressed"]}

    server.store(*history(range(8, 12), {8: 1.3}))
    assert grid(server, pull_request=7) == {100: ["clean"]}
    server.store(proposed(100, 11, edit=ending_in("incorrect")))
    assert grid(server, pull_request=7) == {100: ["failed"]}
    configure(server, comparison_providers=["triton"])
    assert grid(server, pull_request=7) == {100: ["clean"]}


def test_a_tracked_release_branch_lists_its_own_commits(server):
    on = {"branch": "release/1"}
    release = [measured(100, on={**on, "parents": [sha(9)]}), *history(range(101, 108), {103: 1.2}, on=on)]
    store_at_once(server, [*history(range(12)), *release])
    configure(server, tracked_branches=["release/*"])

    assert list(grid(server, branch="release/1")) == list(range(107, 99, -1))
    assert news(server, branch="release/1") == {103: "regressed"}
    assert server.json("/commits/release/1")["branch"] == "release/1"


def test_one_commit_has_its_runs_failures_and_environment_changes(server):
    facts = {"message": "Tune tiles\n\nBecause.", "tags": ["v1"], **chain(3)}
    upgraded = measured(3, on=facts, environment={"triton": "3.7.0"}, edit=ending_in("timeout", "hung"), id="r")
    store_at_once(server, [*history((0, 1, 4)), upgraded])

    detail = server.json("/commits/v1")

    assert (detail["subject"], detail["message"], detail["tags"]) == ("Tune tiles", facts["message"], ["v1"])
    assert [number(detail[key]) for key in ("previous", "sha", "next")] == [2, 3, 4]
    assert [found["id"] for found in detail["runs"]] == ["r"]
    (change,) = detail["environment_changes"]
    assert (change["gpu"], number(change["since"])) == (H100, 1)
    assert [difference["text"] for difference in change["differences"]] == ["triton 3.6.0 → 3.7.0"]
    assert (detail["failure_count"], detail["failures"][0]["message"]) == (2, "hung")
    between = server.json(f"/commits/{sha(2)}")
    assert (between["branch"], between["gpus"][0]["verdict"], between["runs"]) == ("main", "not measured", [])


def test_the_trend_is_a_geometric_mean_of_the_projects_own_speeds(server):
    def results(time, rate, rest):
        others = [result(rest, provider="torch"), result(rest, unit="B"), result(rest, metric="launch_time")]
        return [result(time), result(rate, unit="GB/s"), *others]

    server.store(run(0, results(10, 100, 1)), run(1, results(40, 100, 9)), run(2, results(40, 25, 99)))
    configure(server, comparison_providers=["torch"])

    assert slowdowns(server) == pytest.approx([1, 2, 4])
    assert slowdowns(server, commits=2) == pytest.approx([1, 2])


def test_partial_runs_and_new_cells_do_not_move_the_trend(server):
    runs = [measured(0), measured(1, edit=left_out), measured(2, 9, edit=setting(tainted="throttled")), measured(3, 2)]
    runs[3]["results"].append(result(0.001, benchmark="new"))
    store_at_once(server, runs)

    assert slowdowns(server) == pytest.approx([1, 1, 1, 2 ** (2 / 18)], abs=0.003)
    assert [point["matched"] for point in server.items("/trends")[0]["points"]] == [0, 16, 16, 18]


def test_cards_that_take_turns_do_not_move_the_trend(sqlite_server):
    cards = {"a": 1.0, "b": 1.02, "c": 0.99}
    runs = [
        measured(index, everywhere=cards[card] * (1.05 if index >= 9 else 1), device={"name": H100, "uuid": card})
        for index, card in enumerate("ababbcbcbabacbab")
    ]
    store_at_once(sqlite_server, runs)

    assert slowdowns(sqlite_server) == pytest.approx([1] * 9 + [1.05] * 7, abs=0.003)


@pytest.mark.parametrize("revisions", ["1111222222222222", "1111212121212121", "1111222211111111", "2221111222222222"])
def test_a_timers_revision_does_not_move_the_trend(sqlite_server, revisions):
    runs = []
    for index, (revision, card) in enumerate(zip(map(int, revisions), "abababababbababa", strict=True)):
        factor = (0.8 if revision == 2 else 1) * (1.02 if card == "b" else 1) * (1.05 if index >= 9 else 1)
        runs.append(measured(index, everywhere=factor, device={"name": H100, "uuid": card}))
        runs[-1]["results"] = list(map(setting(timer_revision=revision), runs[-1]["results"]))
    store_at_once(sqlite_server, runs)

    assert slowdowns(sqlite_server) == pytest.approx([1] * 9 + [1.05] * 7, abs=0.003)
