"""A run's place in history in each CI system, from shallow checkouts like the ones they make."""

import json
import os
from types import SimpleNamespace

import pytest

from kernelgauge.errors import UserError
from kernelgauge_runners.context.run_context import NO_BRANCH, Overrides, detect_context
from tests.support.git import ScratchRepository

QUEUE_BRANCH = "gh-readonly-queue/main/pr-7-0123abcd"


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    """`head` left main at `fork_point`; main went on to `tip`; `merge` is made for the pull request."""
    repository = ScratchRepository.create(tmp_path_factory.mktemp("forge"))
    fork_point, tip = repository.commit(), repository.commit()
    repository.git("switch", "-c", "feature", fork_point)
    head = repository.commit()
    repository.git("switch", "-c", "merged", tip)
    return SimpleNamespace(
        repository=repository, fork_point=fork_point, tip=tip, head=head, merge=repository.merge(head)
    )


@pytest.fixture
def detect(forge, tmp_path_factory):
    def in_checkout(sha, environ, **overrides):
        clone = forge.repository.shallow_checkout(tmp_path_factory.mktemp("clone"), sha)
        return detect_context(Overrides(**overrides), folder=clone.path, environ=environ)

    return in_checkout


@pytest.fixture
def github(tmp_path):
    def environ(name, ref, sha, **event):
        (tmp_path / "event.json").write_text(json.dumps(event))
        named = {
            "ACTIONS": "true",
            "EVENT_NAME": name,
            "REF": ref,
            "SHA": sha,
            "REPOSITORY": "team/fast",
            "RUN_ID": "5",
        }
        return {f"GITHUB_{key}": value for key, value in (named | {"EVENT_PATH": str(tmp_path / "event.json")}).items()}

    return environ


def gitlab(sha, **named):
    return {"GITLAB_CI": "true", "CI_COMMIT_SHA": sha} | {f"CI_{key}": value for key, value in named.items()}


def merge_request(sha, **named):
    named = {"IID": "7", "ID": "9001", "SOURCE_BRANCH_NAME": "feature", "TARGET_BRANCH_NAME": "main", **named}
    return gitlab(sha, **{f"MERGE_REQUEST_{key}": value for key, value in named.items()})


def buildkite(sha, **named):
    named = {"COMMIT": sha, "PULL_REQUEST": "false", "TAG": "", **named}
    return {"BUILDKITE": "true"} | {f"BUILDKITE_{key}": value for key, value in named.items()}


def pull_request(forge, source="feature"):
    return {
        "number": 7,
        "head": {"sha": forge.head, "ref": source, "repo": None},
        "base": {"sha": forge.fork_point, "ref": "main"},
    }


def place(context):
    request = context.pull_request
    return context.purpose, context.commit.branch, request and (request.number, request.head, request.base)


def test_a_push(forge, detect, github):
    for branch, sha in (("main", forge.tip), ("feature", forge.head)):
        for environ in (
            github("push", f"refs/heads/{branch}", sha),
            gitlab(sha, COMMIT_BRANCH=branch),
            buildkite(sha, BRANCH=branch),
            buildkite("HEAD", BRANCH=branch),
        ):
            context = detect(sha, environ)
            assert place(context) == ("history", branch, None)
            assert (context.commit.sha, context.commit.parents) == (sha, [forge.fork_point])


def test_links_and_the_default_project(forge, detect, github):
    context = detect(forge.tip, github("push", "refs/heads/main", forge.tip))
    document = context.document(device={"name": "GPU"}, results=[], origin={"command": "run"})
    assert document.origin.ci_url == "https://github.com/team/fast/actions/runs/5"
    assert (document.commit.repository_url, context.repository_name) == ("https://github.com/team/fast", "fast")


def test_a_tag_is_no_branch_even_if_it_is_called_main(forge, detect, github):
    for environ in (
        github("push", "refs/tags/main", forge.head),
        gitlab(forge.head, COMMIT_TAG="main"),
        buildkite(forge.head, BRANCH="main", TAG="main"),
    ):
        assert place(detect(forge.head, environ)) == ("history", "tags/main", None)


def test_a_merge_made_for_a_pull_request_builds_on_its_first_parent(forge, detect, github):
    for environ in (
        github("pull_request", "refs/pull/7/merge", forge.merge, pull_request=pull_request(forge)),
        merge_request(forge.merge, SOURCE_BRANCH_SHA=forge.head, DIFF_BASE_SHA=forge.fork_point),
    ):
        context = detect(forge.merge, environ)
        assert context.commit.sha == forge.merge
        assert place(context) == ("pull_request", "feature", (7, forge.head, forge.tip))


def test_a_pull_request_at_its_own_head(forge, detect, github):
    for environ in (
        github("pull_request", "refs/pull/7/merge", forge.merge, pull_request=pull_request(forge)),
        merge_request(forge.head, SOURCE_BRANCH_SHA="", DIFF_BASE_SHA=forge.fork_point),
    ):
        assert place(detect(forge.head, environ)) == ("pull_request", "feature", (7, forge.head, forge.fork_point))


def test_buildkite_leaves_the_base_to_git(forge, detect, tmp_path):
    environ = buildkite(forge.head, BRANCH="feature", PULL_REQUEST="7", PULL_REQUEST_BASE_BRANCH="main")
    assert place(detect(forge.head, environ)) == ("pull_request", "feature", (7, forge.head, None))
    forge.repository.git("clone", "--branch=feature", ".", tmp_path / "full")
    assert detect_context(folder=tmp_path / "full", environ=environ).pull_request.base == forge.fork_point


def test_a_forks_main_is_not_ours(forge, detect, github):
    for environ in (
        github("pull_request", "refs/pull/7/merge", forge.merge, pull_request=pull_request(forge, "main")),
        github("pull_request_target", "refs/heads/main", forge.tip, pull_request=pull_request(forge, "main")),
        merge_request(forge.head, SOURCE_BRANCH_NAME="main"),
        buildkite(forge.head, BRANCH="main", PULL_REQUEST="7"),
    ):
        assert place(detect(forge.head, environ))[:2] == ("pull_request", "pull/7")


def test_a_pull_requests_job_may_measure_the_base(forge, detect, github):
    target = github("pull_request_target", "refs/heads/main", forge.tip, pull_request=pull_request(forge))
    assert place(detect(forge.tip, target)) == ("history", "main", None)
    usual = github("pull_request", "refs/pull/7/merge", forge.merge, pull_request=pull_request(forge))
    assert place(detect(forge.fork_point, usual)) == ("history", "main", None)


def test_a_merge_queue_stays_out_of_history(forge, detect, github):
    for environ in (
        github("merge_group", f"refs/heads/{QUEUE_BRANCH}", forge.merge, merge_group={"base_sha": forge.tip}),
        buildkite(forge.merge, BRANCH=QUEUE_BRANCH, MERGE_QUEUE_BASE_COMMIT=forge.tip),
    ):
        assert place(detect(forge.merge, environ)) == ("pull_request", QUEUE_BRANCH, (7, forge.merge, forge.tip))
        assert detect(forge.tip, environ).commit.branch == NO_BRANCH
    train = merge_request(
        forge.merge, EVENT_TYPE="merge_train", SOURCE_BRANCH_SHA=forge.head, TARGET_BRANCH_SHA=forge.tip
    )
    assert place(detect(forge.merge, train)) == ("pull_request", "feature", (7, forge.head, forge.tip))
    assert detect(forge.tip, train).commit.branch == NO_BRANCH


def test_a_job_on_main_that_checks_out_something_else_is_not_on_main(forge, detect, github):
    context = detect(forge.head, github("issue_comment", "refs/heads/main", forge.tip))
    assert (context.commit.sha, context.commit.branch) == (forge.head, NO_BRANCH)


def test_without_the_event_file_a_pull_request_is_still_one(forge, detect, github):
    environ = github("pull_request", "refs/pull/7/merge", forge.merge) | {"GITHUB_EVENT_PATH": "/absent"}
    assert place(detect(forge.merge, environ)) == ("pull_request", "pull/7", (7, forge.head, forge.tip))


def test_without_a_checkout_the_ci_system_is_believed(forge, tmp_path):
    context = detect_context(folder=tmp_path, environ=gitlab(forge.tip, COMMIT_BRANCH="main"))
    assert (context.commit.sha, *place(context)) == (forge.tip, "history", "main", None)
    assert detect_context(folder=tmp_path, environ=gitlab(forge.tip)).commit.branch == NO_BRANCH


def test_flags_win(forge, detect):
    context = detect(forge.head, merge_request(forge.head), branch="other", pull_request=8, base="abc", purpose="local")
    assert place(context) == ("local", "other", (8, forge.head, "abc"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a checkout away")
def test_a_checkout_that_git_refuses_is_not_taken_for_clean(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    sha = ScratchRepository.create(tmp_path).commit()
    os.chown(tmp_path, 65534, 65534)
    with pytest.raises(UserError, match=r"safe\.directory"):
        detect_context(folder=tmp_path, environ=gitlab(sha, COMMIT_BRANCH="main"))


def test_gitlab_builds_a_pull_request_from_github(forge, detect):
    named = {"IID": "7", "SOURCE_BRANCH_SHA": forge.head, "TARGET_BRANCH_SHA": forge.tip, "TARGET_BRANCH_NAME": "main"}
    variables = {f"EXTERNAL_PULL_REQUEST_{name}": value for name, value in named.items()}
    context = detect(forge.head, gitlab(forge.head, COMMIT_BRANCH="feature", **variables))
    assert place(context) == ("pull_request", "feature", (7, forge.head, forge.tip))


def test_a_merge_request_from_a_fork_belongs_to_the_project_that_it_goes_into(forge, detect):
    environ = merge_request(forge.head, PROJECT_URL="https://gitlab.example.org/team/fast")
    context = detect(forge.head, environ | {"CI_PROJECT_URL": "https://gitlab.example.org/someone/fast-fork"})
    assert context.repository_name == "fast"
