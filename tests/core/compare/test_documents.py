import pytest

from kernelgauge.compare import text as wording
from kernelgauge.compare.documents import Documents, compare_documents
from kernelgauge.document.parsing import validate_document
from kernelgauge.errors import UserError
from tests.support.documents import H100, H200, result, run
from tests.support.proposals import ending_in


def timed(value, **fields):
    return result(None, samples=[value * (1 + step / 1000) for step in range(-4, 5)], **fields)


def compare(base, head):
    sides = (("a.json", base), ("b.json", head))
    return compare_documents(*(Documents(name, [validate_document(one) for one in runs]) for name, runs in sides))


def verdicts(report):
    return [(item.benchmark, item.verdict) for item in report.items]


def test_units_convert_and_params_match_whatever_their_spelling():
    base = [timed(990, unit="ns", params={"a": 1024.0, "b": 1}), timed(5, params={"a": True}, benchmark="flag")]
    head = [timed(1.1, unit="µs", params={"b": 1, "a": 1024}), timed(5, params={"a": 1}, benchmark="flag")]

    report = compare([run(0, base)], [run(1, head)])

    assert verdicts(report) == [("silu_and_mul", "regressed"), ("flag", "unknown"), ("flag", "missing")]
    assert (report.items[0].change, report.items[0].unit) == (pytest.approx(1 / 9), "us")


def test_a_failed_cell_covers_all_its_series():
    base = [timed(5), result(2, unit="MiB"), ending_in("error")(result(benchmark="broken"))]
    head = [ending_in("timeout")(result(benchmark=name)) for name in ("broken", "silu_and_mul")]

    report = compare([run(0, base)], [run(1, head)])

    assert [(item.verdict, item.metric, item.already_failed) for item in report.items] == [
        ("failed", "latency", False),
        ("failed", "memory", False),
        ("failed", None, True),
    ]


def test_gpu_models_are_matched_by_name_or_compared_if_each_side_has_one():
    by_name = compare([run(0, [timed(5)]), run(0, [timed(2)], H200)], [run(1, [timed(2)], H200)])
    across = compare([run(0, [timed(5)])], [run(0, [timed(2)], H200)])

    assert [(item.gpu, item.verdict) for item in by_name.items] == [(H200, "same"), (H100, "missing")]
    assert by_name.notes == [f"{H100}: the head was not measured."]
    assert (across.base.gpu, across.head.gpu, across.verdict) == (H100, H200, "clean")


def test_notes_name_what_else_differs():
    other = {"device": {"name": H100, "uuid": "GPU-second"}, "environment": {"triton": "3.7.0"}}

    report = compare([run(0)], [run(1, shard={"group": "job", "index": 1, "count": 3}, **other)])

    assert [note.removeprefix(f"{H100}: ") for note in report.notes] == [
        "the head's shards 1/3, 3/3 are missing.",
        "the environment differs: triton 3.6.0 → 3.7.0.",
        "the two sides ran on different cards.",
    ]


def test_empty_sides_are_no_pass():
    assert compare([run(0, [])], [run(1, [])]).verdict == "not measured"
    assert compare([run(0, [])], [run(1)]).verdict == "unknown"


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ([run(1), run(2)], "b.json has runs of 2 commits"),
        ([run(1, [result(unit="B", metric="latency")])], "in us .* B"),
    ],
)
def test_sides_that_do_not_compare_are_refused(head, cause):
    with pytest.raises(UserError, match=cause):
        compare([run(0)], head)


@pytest.mark.parametrize(("slowed", "gpu", "warned"), [(7, H100, True), (6, H100, False), (12, H200, False)])
def test_a_regression_of_most_benchmarks_is_said_to_need_another_run(slowed, gpu, warned):
    base = [timed(10, benchmark=f"b{number}") for number in range(12)]
    head = [timed(15 if number < slowed else 10, benchmark=f"b{number}") for number in range(12)]

    report = compare([run(0, base, H100)], [run(1, head, gpu)])

    assert report.summary.regressed + report.summary.slower == slowed
    assert any(f"{slowed} of 12 benchmarks regressed at once" in note for note in wording.notes(report)) == warned


@pytest.mark.parametrize(
    ("origin", "failed"),
    [({}, []), ({"sources": {"silu_and_mul": "other/bench.py"}}, ["bench"]), ({"interrupted": True}, ["bench"])],
    ids=["the same script", "another script", "interrupted"],
)
def test_a_clean_repeat_undoes_a_scripts_crash(origin, failed):
    crash = [{"benchmark": "bench", "status": "error"}]
    crashed = run(1, crash, origin={"command": "capture", "sources": {"bench": "bench.py"}})
    again = run(1, origin={"command": "capture", "sources": {"silu_and_mul": "bench.py"}, **origin})

    report = compare([run(0)], [crashed, again])

    assert [name for name, verdict in verdicts(report) if verdict == "failed"] == failed
