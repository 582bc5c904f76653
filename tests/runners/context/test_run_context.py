"""A run's place in history, from real repositories, with no CI system."""

from functools import partial

import pytest

from kernelgauge.document import limits
from kernelgauge.document.parsing import dump_document
from kernelgauge.errors import UserError
from kernelgauge_runners.context.git import repository_name, web_url
from kernelgauge_runners.context.run_context import NO_BRANCH, NO_COMMIT, Overrides, detect_context
from tests.support.git import ScratchRepository


@pytest.fixture
def repository(tmp_path):
    made = ScratchRepository.create(tmp_path / "kernels")
    made.commit("First", {"kernel.py": "fast"})
    return made


def detect(repository, **overrides):
    return detect_context(Overrides(**overrides), folder=repository.path, environ={})


def test_fingerprints_never_make_a_run_too_large_to_send(repository, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 10_000)
    results = [
        {"benchmark": f"b{size}", "value": 1, "unit": "us", "fingerprint": {"kernels": [{"name": "k" * size}]}}
        for size in (3_000, 6_000, 2_000)
    ]
    document = detect(repository).document(origin={"command": "run"}, device={"name": "H100"}, results=results)
    assert [bool(one.fingerprint) for one in document.results] == [True, False, True]
    assert len(dump_document(document)) <= limits.BODY_BYTES


def test_a_commit_on_main(repository):
    first, second = repository.head, repository.commit()
    repository.git("switch", "-c", "side", first)
    side = repository.commit()
    repository.git("switch", "main")
    merge = repository.merge("side")
    repository.git("tag", "v1")
    context = detect(repository)
    commit = context.commit
    assert (commit.sha, commit.parents, commit.ancestors) == (merge, [second, side], [second, first])
    assert (commit.branch, commit.tags, commit.author, commit.dirty) == ("main", ["v1"], "Test", False)
    assert (commit.message, commit.committed_at.isoformat()) == ("Merge branch 'side'", "2026-01-01T04:00:00+00:00")
    assert (context.purpose, context.repository_name) == ("history", "kernels")


def test_a_message_is_only_text(repository):
    first = repository.head
    repository.commit("Größer [bold]\n\nparent 1234")
    commit = detect(repository).commit
    assert (commit.message, commit.parents) == ("Größer [bold]\n\nparent 1234", [first])


def test_a_date_or_a_tag_that_cannot_be_stored_is_left_out(repository):
    repository.git("tag", "/".join(["v" * 200] * 3))
    assert not detect(repository).commit.tags
    who = "Test <test@example.com> 999999999999 +0000"
    raw = repository.path / "raw"
    raw.write_text(f"tree {repository.git('write-tree')}\nauthor {who}\ncommitter {who}\n\nFar\n")
    repository.git("update-ref", "HEAD", repository.git("hash-object", "-w", "-t", "commit", raw))
    commit = detect(repository).commit
    assert (commit.message, commit.committed_at) == ("Far", None)


def test_a_linked_worktree_belongs_to_the_project_of_its_clone(repository, tmp_path):
    repository.git("worktree", "add", str(tmp_path / "experiment"))
    assert detect_context(folder=tmp_path / "experiment", environ={}).repository_name == "kernels"


def test_a_pull_request_knows_a_default_branch_of_any_name(repository):
    base = repository.head
    repository.git("branch", "--move", "trunk")
    repository.git("update-ref", "refs/remotes/origin/trunk", base)
    repository.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    repository.commit()
    context = detect(repository, pull_request=3)
    assert (context.commit.branch, context.pull_request.base) == ("pull/3", base)


def test_a_password_with_a_slash_is_not_stored():
    assert web_url("https://user:pass/word@example.com/team/kernels.git") is None


def test_a_shallow_clone_knows_its_parent(repository, tmp_path):
    first = repository.head
    repository.commit()
    commit = detect(repository.shallow_checkout(tmp_path / "clone", repository.head)).commit
    assert (commit.parents, commit.ancestors, commit.branch) == ([first], [first], NO_BRANCH)


def test_a_detached_head_is_on_main_only_on_its_first_parent_line(repository):
    first = repository.head
    repository.git("switch", "-c", "merged")
    merged = repository.commit()
    unmerged = repository.commit()
    assert detect(repository).commit.branch == "merged"
    repository.git("switch", "main")
    merge = repository.merge(merged)
    for sha, branch in ((first, "main"), (merge, "main"), (merged, NO_BRANCH), (unmerged, NO_BRANCH)):
        repository.git("checkout", "--detach", sha)
        assert detect(repository).commit.branch == branch


def test_a_tag_called_main_is_not_the_branch(tmp_path):
    repository = ScratchRepository.create(tmp_path, "trunk")
    repository.commit()
    repository.git("checkout", "--detach")
    repository.commit()
    repository.git("tag", "main")
    assert detect(repository).commit.branch == NO_BRANCH


def test_only_tracked_changes_make_a_tree_dirty(repository):
    (repository.path / "results.json").write_text("{}")
    (repository.path / "kernel.py").write_text("fast")
    assert not detect(repository).commit.dirty
    (repository.path / "kernel.py").write_text("slow")
    for _ in ("unstaged", "staged"):
        context = detect(repository, purpose="history", branch="main")
        assert (context.commit.dirty, context.purpose) == (True, "local")
        repository.git("add", "kernel.py")
    assert detect_context(folder=repository.path, environ={}, measures_tree=False).purpose == "history"


@pytest.mark.parametrize("has_repository", [False, True])
def test_without_a_commit_a_run_is_local(tmp_path, has_repository):
    if has_repository:
        ScratchRepository.create(tmp_path)
    context = detect_context(folder=tmp_path, environ={})
    assert (context.commit.sha, context.commit.branch, context.purpose) == (NO_COMMIT, NO_BRANCH, "local")
    assert ("no commit yet" if has_repository else "not a git repository") in context.describe()


def test_flags_work_without_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    context = detect_context(Overrides(commit="r1234"), folder=tmp_path, environ={})
    assert (context.commit.sha, context.commit.branch, context.purpose) == ("r1234", None, "history")


def test_a_named_commit_is_looked_up(repository):
    first = repository.head
    repository.git("switch", "-c", "feature")
    feature = repository.commit()
    repository.commit()
    imported = partial(detect_context, folder=repository.path, environ={}, measures_tree=False)
    found = [imported(Overrides(name)).commit for name in (first[:8], "HEAD~1")]
    assert [(commit.sha, commit.branch) for commit in found] == [(first, "main"), (feature, "feature")]


def test_the_working_tree_is_not_measured_as_another_commit_of_the_clone(repository, tmp_path):
    old = repository.head
    repository.git("tag", "v1")
    head = repository.commit()
    shallow = repository.shallow_checkout(tmp_path / "shallow", head)
    names = [(repository, old), (repository, old[:7]), (repository, "v1"), (shallow, old), (shallow, "HEAD~1")]
    for clone, name in names:
        with pytest.raises(UserError, match=f"but {head[:8]} is checked out"):
            detect(clone, commit=name)
    assert [detect(repository, commit=name).commit.sha for name in ("main", head[:7])] == [head] * 2


@pytest.mark.parametrize("name", ["f" * 40, "--unknown"])
def test_benchmarks_in_a_repository_of_their_own_may_name_any_commit(repository, name):
    context = detect(repository, commit=name)
    assert (context.commit.sha, context.commit.branch, context.purpose) == (name, "main", "history")


def test_a_pull_request_by_flag_builds_on_its_merge_base(repository):
    fork_point = repository.head
    tip = repository.commit()
    repository.git("switch", "-c", "feature", fork_point)
    head = repository.commit()
    context = detect(repository, pull_request=7)
    assert (context.purpose, context.commit.branch) == ("pull_request", "feature")
    assert context.pull_request.model_dump() == {"number": 7, "head": head, "base": fork_point}
    assert detect(repository, pull_request=7, base="main").pull_request.base == tip


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [({"base": "main"}, "needs --pull-request"), ({"branch": ""}, "--branch needs"), ({"commit": "a\0"}, "--commit")],
)
def test_bad_flags_are_refused(repository, overrides, cause):
    with pytest.raises(UserError, match=cause):
        detect(repository, **overrides)


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("git@example.com:team/kernels.git", "https://example.com/team/kernels"),
        ("ssh://git@example.com:2222/team/kernels.git", "https://example.com/team/kernels"),
        ("https://ci:s3cr@t@example.com:8443/a/b/kernels.git/", "https://example.com:8443/a/b/kernels"),
        ("https://example.com/kernels?token=secret", "https://example.com/kernels"),
        ("/srv/git/kernels.git", None),
        ("/srv/kernels/.git", None),
        ("mirrors/kernels", None),
        ("file:///srv/kernels", None),
    ],
)
def test_remotes_lose_their_credentials(remote, url):
    assert (web_url(remote), repository_name(remote)) == (url, "kernels")
