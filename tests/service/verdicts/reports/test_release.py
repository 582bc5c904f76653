import csv
import io
import json
import random

import pytest

from tests.support.commands import assert_refused, kernelgauge
from tests.support.documents import H100, H200, commit, result, run, sha
from tests.support.git import ScratchRepository
from tests.support.histories import chain, configure, history, measured, number, store_at_once, triage

# The slice is 2 of 18 series.
SHARE = 2 / 18


@pytest.fixture
def quick(sqlite_server):
    return sqlite_server


def report(server, base, head, **params):
    return server.json("/report", base=sha(base), head=sha(head), **params)


def changes(found):
    return [(one["standing"], one["kind"], number(one["commit"])) for one in found["changes"]]


def ratios(found):
    return {(one["quantity"], one["lane"]): pytest.approx(one["ratio"], abs=0.003) for one in found["means"]}


def speed(factor):
    return {("speed", None): factor}


def noisy(value, index, **fields):
    return result(value * random.Random(f"{index} {fields}").gauss(1, 0.002), **fields)


def test_a_change_has_its_commit_slice_and_triage_and_each_gpu_its_mean(server):
    tags = {4: ["v1.0"], 14: ["v1.1"]}
    runs = [
        measured(i, 1.3 if i >= 8 else 1, on={"tags": tags.get(i, []), "message": f"@all | <b>{i}"}) for i in range(16)
    ]
    store_at_once(server, [*runs, *history(range(16), gpu=H200)])
    triage(server, commit=sha(8), triage="expected", note="=fp32 `now`", link="https://example.org/1")

    found = server.json("/report", base="v1.0", head="v1.1")

    (change,) = found["changes"]
    assert (change["commit"], change["triage"], change["gpu"]) == (sha(8), "expected", H100)
    assert change["summary"] == "30% slower for batch_size ≥ 256 and dim = 4096 (2 of 6 cells)"
    assert {one["gpu"]: one["ratio"] for one in found["means"]} == pytest.approx({H100: 1.3**SHARE, H200: 1}, abs=0.002)
    assert found["notes"] == found["added"] == found["removed"] == []
    text = server.get("/report", params={"base": "v1.0", "head": "v1.1", "format": "markdown"}).text
    assert rf"| {sha(8)[:8]} `@all \| <b>8` | expected `` =fp32 `now` `` `https://example.org/1` |" in text
    (row,) = csv.DictReader(io.StringIO(server.get("/report", params={"base": "v1.0", "format": "csv"}).text))
    assert (row["subject"], row["note"]) == ("'@all | <b>8", "'=fp32 `now`")
    assert changes(server.json("/report", base="v1.0", gpu="H200")) == []

    triage(server, commit=sha(8), triage="noise")
    assert changes(server.json("/report", base="v1.0")) == []


@pytest.mark.parametrize("odd", [{"factor": 1.5}, {"everywhere": 1.3}, {"everywhere": 0.8}])
@pytest.mark.parametrize(("at", "base"), [(0, 0), (4, 4), (11, 4), (11, 10)])
def test_one_odd_run_at_either_tag_does_not_show(quick, odd, at, base):
    store_at_once(quick, [measured(index, **(odd if index == at else {})) for index in range(12)])

    found = report(quick, base, 11)

    assert (changes(found), ratios(found)) == ([], speed(1))


def test_a_host_that_is_slow_for_three_runs_around_a_tag_does_not_show(quick):
    store_at_once(quick, [measured(index, everywhere=1.25 if 12 <= index < 15 else 1) for index in range(19)])

    assert ratios(report(quick, 4, 13)) == speed(1)


def test_three_runs_of_each_release_show_a_change_below_the_minimum_effect(quick):
    store_at_once(quick, [measured(index, seed=n, everywhere=1 + index * 0.015) for index in (0, 1) for n in range(3)])

    found = report(quick, 0, 1)

    assert (ratios(found), found["means"][0]["within_noise"]) == (speed(1.015), False)


def test_a_mean_that_the_runs_scatter_explains_says_so(quick):
    hosts = [1.0, 0.85, 1.15, 0.95, 1.1, 0.9, 1.05, 0.8, 1.2]
    store_at_once(quick, [measured(index, everywhere=hosts[index % 9] * (1 + index // 9 / 25)) for index in range(18)])

    text = quick.get("/report", params={"base": sha(4), "head": sha(13), "format": "markdown"}).text

    assert "slower, within the noise |" in text


def test_a_change_belongs_to_the_release_that_it_is_in(quick):
    store_at_once(quick, history(range(26), {8: 1.3, 16: 1.0}))

    assert [(changes(one), ratios(one)) for one in (report(quick, *ends) for ends in ((2, 7), (7, 8), (8, 15)))] == [
        ([], speed(1)),
        ([("introduced", "regression", 8)], speed(1.3**SHARE)),
        ([], speed(1)),
    ]
    fixed, both = report(quick, 15, 16), report(quick, 2, 20)
    assert (changes(fixed), ratios(fixed)) == ([("fixed", "regression", 8)], speed(1.3**-SHARE))
    assert fixed["changes"][0]["recovered_commit"] == sha(16)
    assert (changes(both), ratios(both)) == ([("cancelled", "regression", 8)], speed(1))
    assert "older release first" in quick.get("/report", params={"base": sha(9), "head": sha(2)}).text


def test_a_reverted_speed_up_is_no_regression(quick):
    store_at_once(quick, history(range(24), {8: 0.7, 16: 1.0}))

    assert {standing for standing, _, _ in changes(report(quick, 2, 22))} == {"cancelled"}
    assert changes(report(quick, 12, 22)) == [("introduced", "regression", 16)]


def test_tags_on_commits_between_nightly_runs(quick):
    store_at_once(quick, [measured(i, 1.3 if i >= 40 else 1, on=chain(i)) for i in range(0, 80, 5)])

    before, after, around = report(quick, 12, 37), report(quick, 37, 62), report(quick, 12, 62)

    assert (changes(before), ratios(before)) == ([("undecided", "regression", 40)], speed(1))
    assert (changes(after), ratios(after)) == ([("introduced", "regression", 40)], speed(1.3**SHARE))
    assert [one["changes"][0]["may_predate_base"] for one in (after, around)] == [True, False]
    assert around["changes"][0]["candidate_count"] == 5


def test_a_release_branch_with_a_picked_fix(quick):
    def on_release(index, factor):
        parent = sha(index - 1 if index > 100 else 13)
        return measured(index, factor, on={"branch": "release/1", "parents": [parent]})

    store_at_once(quick, history(range(26), {8: 1.3, 18: 1.0}))
    store_at_once(quick, [on_release(index, 1.3 if index < 104 else 1) for index in range(100, 110)])
    assert "not tracked" in report(quick, 13, 109)["notes"][0]
    configure(quick, tracked_branches=["release/*"])

    patch, next_release, from_before = report(quick, 13, 109), report(quick, 109, 25), report(quick, 3, 109)

    assert (changes(patch), ratios(patch)) == ([("fixed", "regression", 8)], speed(1.3**-SHARE))
    assert patch["changes"][0]["recovered_commit"] == sha(104)
    assert (changes(next_release), ratios(next_release)) == ([], speed(1))
    assert ({standing for standing, _, _ in changes(from_before)}, ratios(from_before)) == ({"cancelled"}, speed(1))
    assert changes(report(quick, 102, 25)) == [("fixed", "regression", 8)]


def test_means_keep_directions_and_kinds_apart_and_leave_out_what_has_no_ratio(quick):
    def results(index):
        new = index >= 15
        yield noisy(8 if new else 10, index, benchmark="time")
        yield noisy(125 if new else 100, index, benchmark="rate", unit="tokens/s", better="higher", metric="rate")
        yield result(2048 if new else 1024, benchmark="time", unit="MB")
        yield result(0, benchmark="time", unit="B", metric="workspace")
        yield noisy(90 if new else 10, index, benchmark="time", provider="torch")
        yield noisy(5, index, benchmark="added" if new else "removed")
        yield noisy(5, index, benchmark="old name" if index < 20 else "new name")
        if index % 4 == 0:
            yield noisy(8 if new else 10, index, benchmark="nightly")

    store_at_once(quick, [run(index, list(results(index))) for index in range(32)])
    assert quick.post("/benchmark-renames", json={"old": "old name", "new": "new name"}).is_success
    configure(quick, comparison_providers=["torch"])

    found = report(quick, 6, 31)

    assert ratios(found) == {("speed", None): 0.8 ** (3 / 4), ("memory", None): 2}
    assert [one["series_count"] for one in found["means"]] == [4, 1]
    assert (found["added"], found["removed"]) == (["added"], ["removed"])
    assert (report(quick, 6, 15)["removed"], report(quick, 15, 31)["removed"]) == (["removed"], [])
    assert any("leave out 1 series that are zero" in note for note in found["notes"])


def test_each_toolchain_has_its_own_mean(quick):
    nightly = history(range(16), {8: 1.3}, everywhere=1.1, seed=1, environment={"triton": "3.7.0.dev1"})
    store_at_once(quick, [*history(range(16), environment={"triton": "3.6.0"}), *nightly])

    assert ratios(report(quick, 3, 14)) == {("speed", "triton 3.6.0"): 1, ("speed", "triton 3.7.0.dev1"): 1.3**SHARE}


def test_a_weekly_job_that_did_not_run_in_between_has_not_stopped(quick):
    weekly = [run(i, [noisy(5, i, benchmark="weekly")], environment={"triton": "3.5.0"}) for i in (0, 7, 14)]
    store_at_once(quick, [*history(range(20)), *weekly])

    found = report(quick, 15, 19)

    assert (found["removed"], [one["series_count"] for one in found["means"]]) == ([], [18])


def test_cards_that_take_turns_do_not_move_the_mean(quick):
    cards = [{"name": H100, "uuid": f"GPU-{index % 2}"} for index in range(20)]
    store_at_once(quick, [measured(i, everywhere=1 + i % 2 * 0.015, device=cards[i]) for i in range(20)])

    assert ratios(report(quick, 4, 15)) == speed(1)


def test_two_runs_give_no_mean(quick):
    store_at_once(quick, history(range(2), {1: 1.3}))

    found = report(quick, 0, 1)

    assert found["means"] == []
    assert any("too few runs" in note for note in found["notes"])


def test_the_command_finds_tags_that_only_the_clone_has(quick, tmp_path):
    clone = ScratchRepository.create(tmp_path / "clone")
    shas = [clone.commit(f"Change {index}") for index in range(14)]
    clone.git("tag", "--annotate", "--message", "First", "v1.0", shas[3])
    clone.git("tag", "v1.1", shas[13])
    runs = history(range(13), {7: 1.3})
    for index, one in enumerate(runs):
        one["commit"] = commit(index, sha=shas[index], parents=shas[:index][-1:])
    store_at_once(quick, runs)
    flags = ("--server", quick.url, "--project", "kernels")
    token = {"KERNELGAUGE_TOKEN": quick.token("reader")}

    def ask(*arguments):
        return kernelgauge("report", *arguments, *flags, cwd=clone.path, env=token)

    found, table = json.loads(ask("v1.0..v1.1", "--json").stdout), ask("v1.0")
    assert (found["base"]["commit"], found["head"]["commit"]) == (shas[3], shas[12])
    assert [one["commit"] for one in found["changes"]] == [shas[7]]
    assert "without 1 commit that no run has seen" in found["notes"][0]
    assert table.returncode == 0
    assert f"{shas[7][:8]} Commit 7" in table.stdout
    assert_refused(ask("v0.9", "v1.1"), "matches 'v0.9'")


def test_a_gpu_that_has_stopped_gets_a_note_only_soon_after(quick):
    store_at_once(quick, history(range(20)) + history(range(4), gpu=H200))

    assert [[H200 in note for note in report(quick, base, base + 5)["notes"]] for base in (5, 14)] == [[True], []]


def test_a_gpu_whose_history_begins_in_the_range_tells_only_of_later_benchmarks(quick):
    def results(index):
        return [noisy(5, index, benchmark=name) for name in ("old", "new")[: 1 + (index >= 8)]]

    store_at_once(quick, [run(0, gpu=H200), *(run(index, results(index)) for index in range(1, 12))])

    assert report(quick, 0, 11)["added"] == ["new"]
    assert report(quick, 8, 8)["notes"] == [f"{sha(8)[:8]} and {sha(8)[:8]} are the same commit."]
