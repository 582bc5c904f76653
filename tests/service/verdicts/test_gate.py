"""Each case is asked twice, of runs in a request's body and of the same runs once stored, and must agree."""

import random

import pytest

from kernelgauge.compare.gate import Gate
from kernelgauge.compare.gate_text import headline
from tests.support.documents import H100, H200, result, run, sha
from tests.support.histories import chain, history, measured, setting, store_at_once
from tests.support.proposals import ending_in, left_out, proposed

SLICE = "for batch_size ≥ 256 and dim = 4096 (2 of 6 cells)"


def outline(answer):
    found = [(finding["standing"], finding["benchmark"]) for finding in answer["findings"]]
    return answer["verdict"], *found, *(gap["kind"] for gap in answer["gaps"])


def test_an_unchanged_commit_passes(gate):
    answer = gate(history(range(12)), proposed(100, 11))

    assert outline(answer) == ("pass",)
    assert (answer["base"], answer["pull_request"], answer["summary"]["same"]) == (sha(11), 7, 18)


@pytest.mark.parametrize("commits", [1, 2, 3, 5, 30])
def test_a_slower_slice_fails_however_short_the_history(gate, commits):
    answer = gate(history(range(commits)), proposed(100, commits - 1, 1.3))

    assert outline(answer) == ("fail", ("blocks", "silu_and_mul"))
    assert answer["findings"][0]["summary"] == f"30% slower {SLICE}"


@pytest.mark.parametrize(("factor", "settings", "verdict"), [(1.04, {}, "fail"), (1.04, {"min_effect": 0.05}, "pass")])
def test_a_change_must_pass_the_minimum_effect(gate, factor, settings, verdict):
    assert gate(history(range(12)), proposed(100, 11, factor), **settings)["verdict"] == verdict


def test_a_commit_that_slows_everything_is_not_taken_for_a_disturbed_run(gate):
    assert outline(gate(history(range(12)), proposed(100, 11, everywhere=1.05)))[0] == "fail"


def disturbed(document):
    noise = random.Random(1)
    return document | {"results": [r | {"value": r["value"] * noise.uniform(0.85, 1.15)} for r in document["results"]]}


def test_a_disturbed_run_gives_no_answer(gate):
    verdict, *findings = outline(gate(history(range(12)), disturbed(proposed(100, 11))))

    assert (verdict, {standing for standing, _ in findings}) == ("no answer", {"disturbed"})


@pytest.mark.parametrize(("factor", "expected"), [(1, ("pass",)), (1.2, ("fail", ("blocks", "silu_and_mul")))])
def test_a_second_run_settles_a_disturbed_one(gate, factor, expected):
    runs = disturbed(proposed(100, 11, factor)), proposed(100, 11, factor, seed=1)

    assert outline(gate(history(range(12)), *runs)) == expected


def one_cell(document, factor):
    first, *others = document["results"]
    return document | {"results": [first | {"value": first["value"] * factor}, *others]}


@pytest.mark.parametrize(("factor", "expected"), [(1.3, ("pass", "stray")), (3, ("fail", "blocks"))])
def test_where_values_stray_a_lone_one_is_shown_and_blocks_only_far_beyond_them(gate, factor, expected):
    past = [one_cell(run, 1.3 if index % 8 == 3 else 1) for index, run in enumerate(history(range(24)))]

    assert outline(gate(past, one_cell(proposed(100, 23), factor))) == (expected[0], (expected[1], "silu_and_mul"))


def test_the_merge_base_counts_and_not_the_tip(gate):
    assert outline(gate(history(range(16), {12: 0.7}), proposed(100, 9))) == ("pass",)


@pytest.mark.parametrize("everywhere", [1, 1.2])
def test_a_slowdown_that_the_base_brought_passes(gate, everywhere):
    past = [*history(range(12)), measured(12, 1.3, everywhere=everywhere)]

    assert gate(past, proposed(100, 12, 1.3, everywhere=everywhere))["verdict"] == "pass"


@pytest.mark.parametrize(("factor", "standing"), [(1.3, "inherited"), (1.6, "uncertain")])
def test_an_unmeasured_base_is_seen_through_the_next_measured_commit(gate, factor, standing):
    past = [*history(range(30)), measured(34, 1.3, on=chain(34))]

    assert outline(gate(past, proposed(100, 32, factor)))[1:] == ((standing, "silu_and_mul"),)


def test_a_merge_base_that_is_newer_than_any_run_is_named(gate):
    document = proposed(100, 13, 1.3, base=13)
    document["commit"]["ancestors"] = chain(14)["ancestors"]

    answer = gate(history(range(12)), document)

    assert (answer["verdict"], answer["base"]) == ("no answer", sha(13))
    assert f"The merge base {sha(13)[:8]} has not been measured" in " ".join(answer["notes"])


def test_an_improvement_passes_and_is_told(gate):
    assert outline(gate(history(range(12)), proposed(100, 11, 0.8))) == ("pass", ("improved", "silu_and_mul"))


@pytest.mark.parametrize(
    "settings", [{"benchmarks": {"silu_and_mul": {"muted": True}}}, {"comparison_providers": ["triton"]}]
)
def test_what_does_not_gate_is_only_shown(gate, settings):
    assert outline(gate(history(range(12)), proposed(100, 11, 1.3), **settings)) == ("pass", ("muted", "silu_and_mul"))


def test_a_new_failure_fails(gate):
    answer = gate(history(range(4)), proposed(100, 3, edit=ending_in("incorrect")))

    assert (answer["verdict"], answer["findings"][0]["summary"]) == ("fail", f"wrong results {SLICE}")


def test_a_failure_that_the_base_has_passes(gate):
    past = [*history(range(4)), measured(4, edit=ending_in("error"))]

    assert outline(gate(past, proposed(100, 4, edit=ending_in("error")))) == ("pass", ("inherited", "silu_and_mul"))


@pytest.mark.parametrize(("script", "expected"), [("bench.py", ("pass",)), ("other.py", ("fail", ("blocks", "bench")))])
def test_a_clean_run_of_the_same_script_undoes_its_crash(gate, script, expected):
    crashed = proposed(100, 3, origin={"command": "capture", "sources": {"bench": "bench.py"}})
    crashed["results"] = [{"benchmark": "bench", "status": "error"}]
    again = proposed(100, 3, origin={"command": "capture", "sources": {"rope": script}})

    assert outline(gate(history(range(4)), crashed, again)) == expected


@pytest.mark.parametrize(
    ("error", "edit", "expected"),
    [
        ("ZeroDivisionError (mylib.py, line 2)", left_out, ("fail", ("blocks", "bench"))),
        ("ZeroDivisionError (mylib.py, line 2)", dict, ("pass", ("inherited", "bench"))),
        ("RuntimeError: no plot (bench.py, line 12)", left_out, ("pass", ("inherited", "bench"))),
    ],
)
def test_an_old_crash_does_not_excuse_a_new_one_that_costs_cells(gate, error, edit, expected):
    def crashing(document, message):
        return document | {
            "results": [*document["results"], {"benchmark": "bench", "status": "error", "message": message}]
        }

    past = [crashing(document, "RuntimeError: no plot (bench.py, line 9)") for document in history(range(4))]

    assert outline(gate(past, crashing(proposed(100, 3, edit=edit), error))) == expected


def test_it_says_when_a_later_run_of_a_changed_tree_is_not_the_one_judged(sqlite_server):
    store_at_once(sqlite_server, history(range(4)))
    assert sqlite_server.json("/gate", commit=sha(3))["notes"] == []

    sqlite_server.store(measured(3, 2.0, seed=1, on={"dirty": True}, purpose="local"))

    (note,) = sqlite_server.json("/gate", commit=sha(3))["notes"]
    assert "a later run with uncommitted changes is left out" in note


def test_a_crash_beside_a_busy_neighbour_gives_no_answer(gate):
    document = proposed(100, 3, edit=lambda one: ending_in("error")(one) | {"tainted": "another process"})

    assert outline(gate(history(range(4)), document)) == ("no answer", ("disturbed", "silu_and_mul"))


@pytest.mark.parametrize(
    ("document", "gap"),
    [
        (proposed(100, None), "no baseline"),
        (proposed(100, 3, gpu=H200), "no baseline"),
        (proposed(100, 3) | {"results": []}, "nothing measured"),
        (proposed(100, 3) | {"results": [result(status="skipped")]}, "not judged"),
        (proposed(100, 3) | {"results": [result(tainted="throttled")]}, "not judged"),
        (proposed(100, 3, origin={"command": "run", "interrupted": True}), "interrupted"),
        (proposed(100, 3, shard={"group": "job", "index": 0, "count": 2}), "missing shard"),
    ],
)
def test_what_cannot_be_judged_is_no_pass(gate, document, gap):
    assert outline(gate(history(range(4)), document)) == ("no answer", gap)


def with_new_axis(one):
    return one | {"params": one["params"] | {"dtype": "bf16"}}


@pytest.mark.parametrize(
    ("edit", "factor", "reason"),
    [
        (ending_in("skipped"), 1, "skipped"),
        (setting(tainted="thermal slowdown"), 10, "tainted"),
        (setting(timer="cupti-cold"), 1, "other timer"),
        (with_new_axis, 1, "other axes"),
    ],
)
def test_cells_that_were_tried_and_not_judged_give_no_answer_until_they_are_waived(
    gate, sqlite_server, edit, factor, reason
):
    answer = gate(history(range(6)), proposed(100, 5, factor, edit=edit))
    assert (answer["verdict"], [(g["benchmark"], g["reason"], g["cell_count"]) for g in answer["gaps"]]) == (
        "no answer",
        [("silu_and_mul", reason, 2)],
    )
    assert sqlite_server.json(f"/commits/{sha(100)}")["gpus"][0]["verdict"] == "unknown"

    for benchmark, verdict in (("rope", "no answer"), ("silu_and_mul", "pass")):
        sqlite_server.post("/acceptances", json={"pull_request": 7, "benchmark": benchmark}).raise_for_status()
        assert sqlite_server.json("/gate", commit=sha(100))["verdict"] == verdict


def test_a_waiver_excuses_no_slowdown(gate, sqlite_server):
    gate(history(range(6)), proposed(100, 5, 1.3))
    sqlite_server.post("/acceptances", json={"pull_request": 7, "benchmark": "silu_and_mul"}).raise_for_status()
    assert sqlite_server.json("/gate", commit=sha(100))["verdict"] == "fail"


@pytest.mark.parametrize(
    ("past", "document"),
    [
        (history(range(4)), proposed(100, 3) | {"results": [result(benchmark="new")]}),
        (history(range(4)), proposed(100, 3, edit=setting(tainted="throttled"))),
        (history(range(4)), proposed(100, 3, 1.3, edit=setting(timer_revision=2))),
        ([*history(range(3)), measured(3, edit=ending_in("skipped"))], proposed(100, 3, edit=ending_in("skipped"))),
        (history(range(4), edit=ending_in("error")), proposed(100, 3)),
        (history(range(4)), proposed(100, 3, environment={"triton": "3.7.0"})),
    ],
    ids=["new", "tainted but no slower", "revised timer", "skipped at the base", "a fix", "other environment"],
)
def test_an_honest_pull_request_passes(gate, past, document):
    assert gate(past, document)["verdict"] == "pass"


def test_a_timeout_at_the_base_excuses_no_wrong_result(gate):
    past = [*history(range(4)), measured(4, edit=ending_in("timeout"))]

    assert gate(past, proposed(100, 4, edit=ending_in("incorrect")))["verdict"] == "fail"


def test_what_only_a_revised_timer_finds_wrong_is_blamed_on_no_commit_or_open_pull_request(gate, sqlite_server):
    def revised(document):
        return document | {"results": [one | {"timer_revision": 2} for one in document["results"]]}

    past = [*history(range(6)), revised(measured(6, edit=ending_in("incorrect")))]

    answer = gate(past, revised(proposed(100, 3, edit=ending_in("incorrect"))))
    assert outline(answer) == ("pass", ("inherited", "silu_and_mul"))
    assert [(alert["kind"], alert["cause"]) for alert in sqlite_server.items("/alerts")] == [("failure", "unknown")]


def test_a_nightly_cell_that_crashed_at_its_last_run_is_inherited(gate):
    past = [measured(0), measured(1, edit=ending_in("error")), *history(range(2, 40), edit=left_out)]

    assert outline(gate(past, proposed(100, 39, edit=ending_in("error")))) == ("pass", ("inherited", "silu_and_mul"))


@pytest.mark.parametrize(
    ("past", "document", "advice"),
    [
        (history(range(3), on={"branch": "develop"}), proposed(100, 2), "If develop is the main branch, set"),
        (history(range(3)), proposed(100, None), "fetch about 100 commits"),
        (history(range(3)), proposed(100, 2, gpu=H200), "never been measured on this GPU model"),
    ],
)
def test_a_pull_request_without_a_baseline_is_told_why_and_what_to_do(gate, past, document, advice):
    [gap] = gate(past, document)["gaps"]

    assert (gap["kind"], advice in gap["detail"]) == ("no baseline", True)


def test_a_changed_tree_does_not_vouch_for_its_commit(sqlite_server):
    tree = {"dirty": True, "branch": "topic", "changes": "abc"}
    store_at_once(sqlite_server, [*history(range(4)), measured(4, on=tree, purpose="local")])

    asked = [
        sqlite_server.json("/gate", commit=sha(4), **query) for query in ({"changes": "abc"}, {"changes": "d"}, {})
    ]

    assert [answer["verdict"] for answer in asked] == ["pass", "no answer", "no answer"]


def test_a_pass_says_what_it_does_not_cover(gate):
    document = proposed(100, 3, edit=left_out)
    document["results"].append(result(benchmark="new"))

    answer = gate(history(range(4)), document)

    assert answer["verdict"] == "pass"
    assert answer["notes"] == ["Not judged: 1 series (new), 2 series (not measured)."]


@pytest.mark.parametrize(("new", "ending"), [(1, " series"), (40, " series, but 40 could not be judged")])
def test_the_headline_of_a_pass_says_when_most_series_are_not_judged(gate, new, ending):
    document = proposed(100, 3)
    document["results"] += [result(benchmark="new", params={"n": n}) for n in range(new)]
    assert headline(Gate.model_validate(gate(history(range(4)), document))).endswith(ending)


def test_shards_are_judged_together(gate):
    whole = proposed(100, 11, 1.3)
    shards = [
        whole | {"id": str(i), "shard": {"group": "job", "index": i, "count": 2}, "results": whole["results"][i::2]}
        for i in range(2)
    ]

    answer = gate(history(range(12)), *shards)

    assert (outline(answer), answer["summary"]["same"]) == (("fail", ("blocks", "silu_and_mul")), 16)


def test_a_local_run_needs_no_pull_request(gate):
    answer = gate(history(range(12)), measured(12, 1.3, on={"dirty": True, "branch": "topic"}, purpose="local"))

    assert (answer["verdict"], answer["base"]) == ("fail", sha(11))


def test_a_falling_rate_is_a_slowdown(gate):
    past = [run(index, [result(100 + index % 2 / 10, unit="GB/s")]) for index in range(8)]

    [finding] = gate(past, proposed(100, 7) | {"results": [result(0.05, unit="TB/s")]})["findings"]

    assert (finding["standing"], finding["slowdown"]) == ("blocks", pytest.approx(1, abs=0.01))


def test_memory_that_grows_from_zero_fails_with_no_size(gate):
    def allocating(size):
        return [result(), result(size, unit="MiB", metric="peak_memory", timer="")]

    answer = gate([run(index, allocating(0)) for index in range(8)], proposed(100, 7) | {"results": allocating(4)})

    assert (answer["verdict"], answer["findings"][0]["slowdown"]) == ("fail", None)


def test_a_commit_of_the_branch_answers_for_the_unmeasured_ones_before_it(server):
    store_at_once(server, [*history(range(12)), measured(15, 1.3, on=chain(15)), measured(16, 1.3)])

    guilty, later = (server.json("/gate", commit=sha(index)) for index in (15, 16))

    assert (guilty["verdict"], guilty["base"], later["verdict"]) == ("fail", sha(11), "pass")


def test_gpus_that_are_named_must_report_and_others_do_not_count(server):
    store_at_once(server, [*history(range(4)), proposed(100, 3), proposed(100, 3, gpu=H200)])

    assert outline(server.json("/gate", commit=sha(100))) == ("no answer", "no baseline")
    assert server.json("/gate", commit=sha(100), gpu="H100")["gpus"] == [H100]
    gaps = server.json("/gate", commit=sha(3), gpu=["H100", "H200", "B200"])["gaps"]
    assert [(gap["kind"], gap["gpu"]) for gap in gaps] == [("no results", name) for name in ("B200", H200)]
    assert outline(server.json("/gate", commit=sha(999))) == ("no answer", "no results")


def test_a_run_of_the_branch_is_waited_for_until_it_is_analysed(sqlite_server, monkeypatch):
    from kernelgauge_service.verdicts.analysis import worker

    store_at_once(sqlite_server, history(range(4)))
    monkeypatch.setattr(worker, "next_gpu", lambda *_: None)
    sqlite_server.post("/runs", json=measured(4)).raise_for_status()

    assert outline(sqlite_server.json("/gate", commit=sha(4))) == ("no answer", "not analysed")


def test_anyone_may_ask_a_public_project_and_nobody_a_private_one(server):
    store_at_once(server, history(range(4)))
    admin, body = server.bearer("admin"), {"runs": [proposed(100, 3, 1.3)]}

    assert server.post("/gate", json=body).status_code == 401
    server.patch("/settings", json={"public": True}, headers=admin).raise_for_status()
    assert server.post("/gate", json=body).json()["verdict"] == "fail"


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ([], "runs: list should have at least 1"),
        ([proposed(100, 3), proposed(101, 3)], "of 2 commits"),
        ([proposed(100, 3, edit=setting(unit=None))], "runs[0].results[3].unit"),
        ([proposed(100, 3, edit=setting(unit="MB", metric="latency"))], "do not compare"),
    ],
)
def test_bad_results_are_refused_with_their_cause(sqlite_server, runs, cause):
    store_at_once(sqlite_server, history(range(4)))

    response = sqlite_server.post("/gate", json={"runs": runs})

    assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
