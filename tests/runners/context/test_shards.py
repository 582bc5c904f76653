import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.document.cells import Cell
from kernelgauge.document.shards import join_shards
from kernelgauge.errors import UserError
from kernelgauge_runners.context.shards import ShardRequest, parse_shard, take_shard
from kernelgauge_runners.planning.suites import PlannedCell

GITLAB = {"GITLAB_CI": "true", "CI_PIPELINE_ID": "77"}
BUILDKITE = {"BUILDKITE": "true", "BUILDKITE_BUILD_ID": "b1"}


def cells(cases, benchmark="b"):
    return [PlannedCell("s", Cell(benchmark, {"n": n}, provider)) for n in range(cases) for provider in ("x", "y")]


def slurm(task, first, last, count):
    named = {"TASK_ID": task, "TASK_MIN": first, "TASK_MAX": last, "TASK_COUNT": count, "JOB_ID": 40}
    return {f"SLURM_ARRAY_{name}": str(value) for name, value in named.items()} | {"SLURM_JOB_ID": str(40 + task)}


@given(st.integers(0, 60), st.integers(1, 9))
def test_shards_split_the_cases_evenly_and_keep_each_whole(cases, count):
    shares, shards = zip(*(take_shard(cells(cases), ShardRequest(i, count, "job")) for i in range(count)), strict=True)
    assert sorted((planned for share in shares for planned in share), key=cells(cases).index) == cells(cases)
    for share in shares:
        assert cases // count <= len(share) / 2 <= -(-cases // count)
        assert [planned.cell.params for planned in share[::2]] == [planned.cell.params for planned in share[1::2]]
    assert [shard.index for shard in shards] == list(range(count))
    assert len({shard.group for shard in shards}) == 1


def test_no_shard_gets_all_of_one_size():
    share, _ = take_shard(cells(400), ShardRequest(3, 4, "job"))
    assert {planned.cell.params["n"] % 4 for planned in share} == {0, 1, 2, 3}


def test_the_order_of_suites_does_not_matter():
    request = ShardRequest(0, 3, "job")
    one, other = take_shard(cells(9) + cells(9, "c"), request), take_shard(cells(9, "c") + cells(9), request)
    assert (set(one[0]), one[1]) == (set(other[0]), other[1])


def test_other_jobs_suites_and_counts_are_other_groups():
    runs = [(cells(4), 2, "job"), (cells(4), 2, "next"), (cells(4, "c"), 2, "job"), (cells(4), 3, "job")]
    assert len({take_shard(plan, ShardRequest(0, count, job))[1].group for plan, count, job in runs}) == 4


def test_a_run_of_other_providers_does_not_stand_in_for_a_missing_shard():
    shards = [take_shard(cells(4)[index::2], ShardRequest(index, 2, "job"))[1] for index in range(2)]
    assert [group.missing for group in join_shards(shards)] == [[1], [0]]


@pytest.mark.parametrize(
    ("text", "environ", "expected"),
    [
        ("1/4", {}, (0, 4, "shards")),
        ("4/4", {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "9", "GITHUB_RUN_ATTEMPT": "2"}, (3, 4, "github-9")),
        ("auto", slurm(2, 0, 3, 4), (2, 4, "slurm-40")),
        ("auto", slurm(1, 1, 8, 8), (0, 8, "slurm-40")),
        ("auto", slurm(20, 10, 30, 3), (1, 3, "slurm-40")),
        ("auto", slurm(5, 5, 5, 1), (0, 1, "slurm-40")),
        ("3/4", slurm(2, 2, 2, 1) | {"KERNELGAUGE_SHARD_GROUP": "slurm-31"}, (2, 4, "slurm-31")),
        ("auto", slurm(2, 0, 3, 4) | GITLAB | {"CI_NODE_INDEX": "1", "CI_NODE_TOTAL": "2"}, (2, 4, "slurm-40")),
        (
            "auto",
            {"JOB_COMPLETION_INDEX": "0", "KERNELGAUGE_SHARD_COUNT": "3", "KERNELGAUGE_SHARD_GROUP": "uid"},
            (0, 3, "uid"),
        ),
        ("auto", GITLAB | {"CI_NODE_INDEX": "3", "CI_NODE_TOTAL": "3"}, (2, 3, "gitlab-77")),
        (
            "auto",
            BUILDKITE | {"BUILDKITE_PARALLEL_JOB": "0", "BUILDKITE_PARALLEL_JOB_COUNT": "5"},
            (0, 5, "buildkite-b1"),
        ),
    ],
)
def test_reading_the_shard(text, environ, expected):
    assert parse_shard(text, environ) == ShardRequest(*expected)


@pytest.mark.parametrize(
    ("text", "environ", "cause"),
    [
        *((text, {}, "I from 1 to N") for text in ("0/4", "5/4", "1/0", "2", "", "²/4")),
        ("auto", {}, "found no Slurm array"),
        ("auto", slurm(3, 1, 8, 3), "evenly spaced"),
        ("auto", {"JOB_COMPLETION_INDEX": "1"}, "KERNELGAUGE_SHARD_COUNT, but it is not set"),
        ("auto", {"JOB_COMPLETION_INDEX": "4", "KERNELGAUGE_SHARD_COUNT": "4"}, "does not fit"),
    ],
)
def test_a_bad_shard_is_refused(text, environ, cause):
    with pytest.raises(UserError, match=cause):
        parse_shard(text, environ)
