import json

import pytest

from tests.support.commands import assert_refused
from tests.support.paired import CostedProject


def history(tmp_path, costs, broken=()):
    project = CostedProject.start(tmp_path / "project", 'build = "sh build.sh"\nbuild_sources = ["build.sh"]')
    shas = [
        project.commit_costs({1: 100, 2: cost}, f"Step {number}", {"build.sh": f"exit {int(number in broken)}"})
        for number, cost in enumerate(costs)
    ]
    return project, shas


def test_it_names_the_commit_past_one_that_does_not_build(tmp_path):
    project, shas = history(tmp_path, [100, 100, 101, 101, 101, 106, 106], broken=[3])
    finished = project.kernelgauge("bisect", shas[0], "main")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert finished.stdout.endswith(f"The first bad commit is {shas[5]}\n  Step 5 (Test)\n")
    assert f"The build of {shas[3][:8]} exited with code 1." in finished.stdout
    assert finished.stderr.count("Building") == 2


def test_it_blames_nobody_when_the_commit_before_does_not_build(tmp_path):
    project, shas = history(tmp_path, [100, 100, 110], broken=[1])
    finished = project.kernelgauge("bisect", shas[0], "main", "--json")
    answer = json.loads(finished.stdout)
    assert (finished.returncode, answer["culprit"], answer["suspects"]) == (2, None, shas[1:])


def test_it_blames_nobody_for_a_slow_creep(tmp_path):
    project, shas = history(tmp_path, [100, 101.6, 103])
    finished = project.kernelgauge("bisect", shas[0], "main")
    assert finished.returncode == 2
    assert "No commit is to blame" in finished.stdout


def test_a_branch_is_not_blamed_for_lacking_a_speedup_that_it_merged_later(tmp_path):
    project, (fork, good) = history(tmp_path, [120, 100])
    project.git("checkout", "--quiet", "-b", "topic", fork)
    project.commit("Innocent", {"NOTES": "1"})
    project.git("merge", "--quiet", "--no-edit", good)
    project.commit_costs({1: 100, 2: 110})
    answer = json.loads(project.kernelgauge("bisect", good, "topic", "--json").stdout)
    assert answer["culprit"] is None


def test_it_finds_where_a_script_began_to_crash(tmp_path):
    project, shas = history(tmp_path, [100, 100, None, None])
    finished = project.kernelgauge("bisect", shas[0], "main", "--json")
    assert json.loads(finished.stdout)["culprit"] == shas[2]


def test_ends_that_do_not_differ(tmp_path):
    project, shas = history(tmp_path, [100, 150, 100])
    finished = project.kernelgauge("bisect", shas[0], "main")
    assert finished.returncode == 2
    assert "nothing to bisect" in finished.stdout


@pytest.mark.parametrize(
    ("good", "bad", "cause"), [("main", "HEAD", "same commit"), ("main", "main~", "not an ancestor")]
)
def test_bad_ends(tmp_path, good, bad, cause):
    assert_refused(history(tmp_path, [100])[0].kernelgauge("bisect", good, bad), cause)


def test_of_two_culprits_it_names_that_of_the_worst_cell_and_says_that_there_is_another(tmp_path):
    project = CostedProject.start(tmp_path / "project")
    shas = [project.commit_costs({1: worst, 2: 100, 3: 100}) for worst in (100, 150)]
    project.commit("Nothing", {"NOTES": "1"})
    project.commit_costs({1: 150, 2: 104, 3: 104})
    finished = project.kernelgauge("bisect", shas[0], "main")
    assert f"The first bad commit is {shas[1]}" in finished.stdout
    assert "It accounts for only +0.0% of the +4.0% in norm(dim=" in finished.stdout
