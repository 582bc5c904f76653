"""The search on made-up timings. benchmarks/backfill.py does the same at length, with the server's alerts."""

import pytest

from benchmarks.backfill import Timings, backfill
from benchmarks.replay.replay import sha
from kernelgauge.document.parsing import validate_document
from kernelgauge_runners.backfill.search import Search


def finish(last, cost, **options):
    """`cost(position, earlier tries)` gives the value, or None for a commit that does not build."""
    search, timings = Search(last, **options), Timings("exact", 0, [])
    while step := search.next_step():
        value, run = cost(step.position, search.tries[step.position]), timings.run(step.position)
        run["results"][0]["samples"] = [value]
        search.add(step.position, [] if value is None else [validate_document(run)])
    return search, [(one.base_commit, one.commit) for one in search.analyse().changes if one.confirmed]


@pytest.mark.parametrize(("last", "at", "most"), [(200, 1, 30), (200, 200, 30), (40, 17, 24), (1, 1, 2)])
def test_one_change_is_confirmed_at_its_commit(last, at, most):
    search, changes = finish(last, lambda position, _: 105 if position >= at else 100)
    assert changes == [(at - 1, at)]
    assert len(search.measured) <= most


def test_the_server_confirms_only_that_although_the_oldest_commits_runs_were_disturbed():
    timings = Timings("graph", 21, [(175, 0, 1)])
    assert backfill(200, timings)[1] == {(timings.names[0], sha(175))}


def test_two_disturbed_runs_in_a_row_are_outvoted_by_the_commits_later_ones():
    search, named = backfill(200, Timings("graph", 31, []))
    assert (named, search.tries.total() - len(search.checked_runs())) == (set(), 2)


def test_jumps_of_single_noisy_cells_are_not_bisected():
    search, _ = backfill(200, Timings("do_bench", 11, [(116, 0, 1)]))
    assert len(search.measured) <= 30


def test_a_regression_that_one_surveyed_commit_shows_is_found_with_its_fix():
    assert finish(40, lambda position, _: 130 if 18 <= position < 22 else 100)[1] == [(17, 18), (21, 22)]


def test_changes_between_most_surveyed_commits_are_not_taken_for_noise():
    steps = [3, 8, 14, 22, 29, 37]
    _, changes = finish(40, lambda position, _: 100 * 1.1 ** sum(position >= step for step in steps))
    assert [commit for _, commit in changes] == steps


def test_an_outlier_costs_repeats_and_no_bisection():
    search, changes = finish(40, lambda position, tries: 150 if (position, tries) == (20, 0) else 100)
    assert (changes, search.measured) == ([], list(range(0, 41, 5)))


def test_a_change_among_broken_commits_gets_their_range_without_trying_them_all():
    search, changes = finish(200, lambda position, _: None if 70 <= position < 130 else 100 + 10 * (position > 99))
    assert changes == [(69, 130)]
    assert len(search.tries) - len(search.measured) < 20


def test_a_change_just_after_the_first_commit_that_works():
    assert finish(200, lambda position, _: None if position < 102 else 100 + 10 * (position > 105))[1] == [(105, 106)]


def test_what_the_project_does_not_judge_is_not_bisected():
    for rule in ({"min_effect": lambda _: 0.2}, {"is_followed": lambda benchmark, _: benchmark != "norm"}):
        assert len(finish(40, lambda position, _: 100 + 10 * (position > 12), **rule)[0].measured) == 9
