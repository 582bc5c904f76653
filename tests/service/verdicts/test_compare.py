import csv
import io

import pytest

from tests.support.documents import H100, H200, commit, result, run, sha
from tests.support.histories import chain, configure, exclude, history, measured, number, setting, store_at_once
from tests.support.proposals import ending_in, left_out, proposed
from tests.support.servers import server_in_thread


def compare(server, base, head, **params):
    refs = {side: sha(ref) if isinstance(ref, int) else ref for side, ref in (("base", base), ("head", head))}
    return server.json("/compare", **{side: ref for side, ref in refs.items() if ref}, **params)


def counts(answer):
    return {verdict: count for verdict, count in answer["summary"].items() if count}


def test_every_verdict_is_counted_and_the_worst_comes_first(server):
    def matrix(**values):
        return [result(value, benchmark=name) for name, value in values.items()]

    before = matrix(slow=10, slower=10, fast=10, same=10, crash=10, gone=10, skip=10, taint=10)
    before.append(result(100, benchmark="rate", unit="GB/s"))
    after = [
        *matrix(slow=12, slower=15, fast=7, same=10, new=10),
        result(50, benchmark="rate", unit="GB/s"),
        result(20, benchmark="taint", tainted="throttled"),
        ending_in("error")(result(benchmark="crash")),
        ending_in("incorrect", "off by 3")(result(benchmark="never_ran")),
        ending_in("skipped", "needs FP8")(result(benchmark="skip")),
    ]
    store_at_once(server, [*(run(index, before) for index in range(8)), run(8, after)])

    answer = compare(server, 7, 8)

    assert counts(answer) == {"regressed": 3, "improved": 1, "same": 1, "unknown": 2, "failed": 2, "missing": 2}
    assert [(item["benchmark"], item["verdict"], item["note"]) for item in answer["items"] if item["note"]] == [
        ("crash", "failed", "error: illegal memory access"),
        ("never_ran", "failed", "incorrect: off by 3"),
        ("taint", "unknown", "tainted"),
        ("new", "unknown", "no baseline"),
        ("skip", "missing", "skipped: needs FP8"),
        ("gone", "missing", "not measured"),
    ]
    assert [(item["benchmark"], item["change"]) for item in answer["items"] if not item["note"]] == [
        (name, pytest.approx(change))
        for name, change in (("rate", -0.5), ("slower", 0.5), ("slow", 0.2), ("same", 0), ("fast", -0.3))
    ]
    assert (answer["verdict"], answer["next"]) == ("failed", None)
    page = compare(server, 7, 8, limit=4)
    assert page["items"] + compare(server, 7, 8, cursor=page["next"])["items"] == answer["items"]
    assert compare(server, 7, 8, limit=1, paged=False)["items"] == answer["items"]
    only = compare(server, 7, 8, verdict=["improved", "same"])
    assert ([item["benchmark"] for item in only["items"]], only["summary"]) == (["same", "fast"], answer["summary"])


def test_sides_are_named_by_sha_prefix_branch_or_tag(server):
    runs = history(range(12), {8: 1.2})
    runs[5]["commit"]["tags"] = ["v1.0"]
    store_at_once(server, runs)

    for base, head in ((5, 11), (sha(5)[:7], sha(11)[:7]), ("v1.0", "main"), ("v1.0", None), (None, 8)):
        assert counts(compare(server, base, head)) == {"regressed": 2, "same": 16}
    assert counts(compare(server, 11, 5)) == {"improved": 2, "same": 16}
    assert counts(compare(server, 8, 8)) == counts(compare(server, None, 11)) == {"same": 18}
    assert counts(compare(server, 0, 11, benchmark="silu_and_mul")) == {"regressed": 2, "same": 4}
    for params, cause in (({"base": "v2"}, "'v2'"), ({"gpu": "A100"}, "'A100'"), ({"benchmark": "mm"}, "'mm'")):
        refused = server.get("/compare", params=params)
        assert (refused.status_code, cause in refused.json()["detail"]) == (404, True)


def test_each_series_finds_its_nearest_measured_ancestor_however_far_back(server):
    quick = history(range(8, 70), edit=left_out)
    store_at_once(server, [*history(range(8)), *quick, measured(73, 1.3, on=chain(73))])

    answer = compare(server, 72, 73)

    assert counts(answer) == {"unknown": 2, "same": 16}
    assert {
        (item["reason"] or item["verdict"], number(item["base_commit"]), item["commits_back"])
        for item in answer["items"]
    } == {
        ("distant baseline", 7, 65),
        ("same", 69, 3),
    }
    assert answer["notes"] == [
        f"{H100}: the base was not measured; its nearest measured ancestor is {sha(69)[:8]}, 3 commits back."
    ]
    assert server.json("/gate", commit=sha(73))["verdict"] == "no answer"


def test_a_pull_request_is_compared_with_its_merge_base(server):
    by_ancestry, by_statement = proposed(100, 7), proposed(200, None, 1.3, base=7, number=8, branch="shallow")
    store_at_once(server, [*history(range(16), {10: 1.3}), by_ancestry, proposed(101, 100, 1.1), by_statement])

    assert counts(compare(server, None, 100)) == {"same": 18}
    for head in ("topic", "shallow"):
        answer = compare(server, None, head)
        assert (number(answer["base"]["commit"]), counts(answer)) == (7, {"regressed": 2, "same": 16})
    assert compare(server, 100, 101)["items"][0]["change"] == pytest.approx(0.1, abs=0.015)
    against_tip = compare(server, "main", 100)
    assert counts(against_tip) == {"improved": 2, "same": 16}
    assert against_tip["notes"][0].startswith("The base has 8 commits that the head lacks")


def test_no_baseline_and_nothing_measured_are_never_a_pass(server):
    store_at_once(server, [*history(range(3)), measured(5, on=chain(5)), proposed(100, None), measured(5, gpu=H200)])

    orphan, unmeasured, first = compare(server, None, 100), compare(server, 2, 4), compare(server, 2, 5, gpu="H200")

    assert (orphan["verdict"], orphan["base"], counts(orphan)) == ("unknown", None, {"unknown": 18})
    assert orphan["notes"][0].startswith("No baseline")
    assert (unmeasured["verdict"], counts(unmeasured)) == ("not measured", {"missing": 18})
    assert (first["verdict"], counts(first)) == ("unknown", {"unknown": 18})
    assert first["notes"][0].startswith(f"{H200}: neither the base nor an ancestor of it was measured")


def test_only_trusted_runs_speak_for_a_commit(server):
    strays = [
        measured(7, 3, purpose="pull_request"),
        measured(8, 3, purpose="pull_request"),
        measured(8, 3, on={"dirty": True}),
        measured(8, 3, id="bad"),
    ]
    store_at_once(server, [*history(range(9)), *strays])
    exclude(server, run="bad")

    assert counts(compare(server, 7, 8)) == {"same": 18}


def test_local_runs_compare_without_any_history(server):
    dirty = {"dirty": True}
    runs = [measured(0, purpose="local"), measured(1, 3, on=dirty), measured(1, 1.5, on=dirty)]
    server.store(*runs)

    answer = compare(server, 0, 1)

    assert answer["items"][0]["change"] == pytest.approx(0.5, abs=0.02)
    assert answer["notes"] == [f"{H100}: the head was measured with uncommitted changes."]


def test_shards_are_joined_and_a_missing_one_is_named(server):
    whole = measured(8, 1.3, environment={"triton": "3.7.0"})
    shards = [
        {**whole, "id": str(i), "results": whole["results"][i::3], "shard": {"group": "job", "index": i, "count": 3}}
        for i in range(3)
    ]
    store_at_once(server, [*history(range(8)), shards[0], shards[2]])

    partial = compare(server, 7, 8)
    server.store(shards[1])

    assert counts(partial) == {"unknown": 2, "same": 10, "missing": 6}
    assert partial["notes"] == [
        f"{H100}: the head's shard 2/3 is missing.",
        f"{H100}: the environment differs: triton 3.6.0 → 3.7.0.",
    ]
    assert counts(compare(server, 7, 8)) == {"unknown": 2, "same": 16}
    assert counts(compare(server, 3, 8)) == {"regressed": 2, "same": 16}  # no commit is blamed by that


def test_a_failure_that_the_base_has_too_is_not_the_heads_doing(server):
    store_at_once(server, [*history(range(8)), *history((8, 9), edit=ending_in("timeout"))])

    new, old = compare(server, 7, 8), compare(server, 8, 9)

    assert (new["verdict"], counts(new)) == ("failed", {"failed": 2, "same": 16})
    assert (old["verdict"], [item["already_failed"] for item in old["items"][:3]]) == ("clean", [True, True, False])


@pytest.mark.parametrize(("status", "verdict"), [("error", "clean"), ("skipped", "clean"), ("incorrect", "failed")])
def test_a_repeat_that_ran_excuses_a_crash_but_not_a_wrong_result(sqlite_server, status, verdict):
    store_at_once(sqlite_server, [*history(range(9)), measured(8, edit=ending_in(status))])

    assert compare(sqlite_server, 7, 8)["verdict"] == verdict


def test_settings_decide_what_counts_and_what_gates(server):
    store_at_once(server, history(range(10), {9: 1.2}, edit=setting(provider="torch")))
    assert compare(server, 8, 9)["verdict"] == "regressed"

    for settings, summary in (
        ({"comparison_providers": ["torch"]}, {"regressed": 2, "same": 16}),
        ({"comparison_providers": [], "min_effect": 0.5}, {"same": 18}),
    ):
        configure(server, **settings)
        answer = compare(server, 8, 9)
        assert (answer["verdict"], counts(answer)) == ("clean", summary)


def test_gpus_are_kept_apart_unless_asked_for(server):
    other = history(range(6), gpu=H200, everywhere=0.7, edit=left_out)
    other[-1]["results"].append(result(benchmark="only_here"))
    store_at_once(server, [*history(range(8)), *other])

    both, across = compare(server, 3, 4), compare(server, None, None, base_gpu="H100", gpu="H200")

    assert counts(both) == {"same": 34}
    assert {item["gpu"] for item in compare(server, 3, 4, gpu="h200")["items"]} == {H200}
    assert counts(across) == {"faster": 16, "missing": 2, "unknown": 1}
    assert [i["change"] for i in across["items"] if i["change"]] == pytest.approx([-0.3] * 16, abs=0.01)
    assert [(across[side]["gpu"], number(across[side]["commit"])) for side in ("base", "head")] == [
        (H100, 7),
        (H200, 5),
    ]
    assert server.get("/compare", params={"base_gpu": "H100"}).json()["field"] == "gpu"
    assert "more than one" in server.get("/compare", params={"gpu": "NVIDIA"}).json()["detail"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_zeros_and_extremes_give_valid_answers(server):
    def values(*numbers):
        return [result(value, unit="B", params={"n": n}) for n, value in enumerate(numbers)]

    store_at_once(server, [*(run(i, values(0, 0, 5, 1e-320)) for i in range(8)), run(8, values(0, 5, 0, 1e30))])

    items = {item["params"]["n"]: (item["verdict"], item["change"]) for item in compare(server, 7, 8)["items"]}

    assert items == {0: ("same", 0), 1: ("regressed", None), 2: ("improved", -1), 3: ("regressed", None)}
    assert server.get("/compare", params={"format": "markdown"}).status_code == 200
    assert server.get("/trends").status_code == 200


def test_exports_hold_the_same_comparison(sqlite_server):
    store_at_once(sqlite_server, [run(i, [result(10 + 5 * (i == 8))], commit=commit(i)) for i in range(9)])

    as_csv, as_markdown = (sqlite_server.get("/compare", params={"format": name}) for name in ("csv", "markdown"))

    (row,) = csv.DictReader(io.StringIO(as_csv.text))
    assert (row["verdict"], float(row["change"]), row["base_commit"]) == ("regressed", pytest.approx(0.5), sha(7))
    assert as_markdown.text.startswith("**Regressed (1 regressed).**")
    assert "| `10.0 µs` | `15.0 µs` | +50% |" in as_markdown.text


def test_a_second_server_forgets_what_the_first_renames_or_excludes(server):
    store_at_once(server, [*history(range(8)), measured(8, 1.3, id="slow"), measured(9, 1.3)])
    with server_in_thread(server.database_url) as other:

        def first_item():
            item = compare(other, 8, 9, benchmark="silu_and_mul")["items"][0]
            return item["benchmark"], item["commits_back"]

        assert first_item() == ("silu_and_mul", 0)
        exclude(server, run="slow")
        assert first_item() == ("silu_and_mul", 1)
        server.post("/benchmark-renames", json={"old": "silu_and_mul", "new": "swiglu"})
        assert first_item() == ("swiglu", 1)


def test_differences_between_gpus_do_not_pass_for_noise(sqlite_server):
    other = history(range(10), gpu=H200)
    for place, one in ((place, one) for document in other for place, one in enumerate(document["results"])):
        one["value"] *= 0.96 - 0.02 * place
    store_at_once(sqlite_server, [*history(range(10)), *other])

    assert counts(compare(sqlite_server, None, None, base_gpu="H100", gpu="H200")) == {"faster": 18}


def test_a_changed_working_tree_is_compared_with_its_own_commit(sqlite_server):
    dirty = [measured(8, 1.5, on={"dirty": True}, gpu=gpu) for gpu in (H100, H200)]
    store_at_once(sqlite_server, [*history(range(8)), measured(9, on=chain(9)), *dirty])

    with_history, without = (compare(sqlite_server, None, 8, gpu=gpu) for gpu in (H100, H200))

    assert (number(with_history["base"]["commit"]), counts(with_history)) == (8, {"regressed": 2, "same": 16})
    assert counts(without) == {"unknown": 18}
