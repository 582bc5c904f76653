import shlex
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelgauge.errors import UserError
from kernelgauge_runners.ab import builds
from kernelgauge_runners.ab.builds import BuildError
from kernelgauge_runners.ab.worktrees import snapshot
from kernelgauge_runners.context.git import Repository
from kernelgauge_runners.interruption import StoppedError
from tests.support.git import ScratchRepository
from tests.support.waiting import eventually


@pytest.fixture
def log(tmp_path):
    (tmp_path / "builds.log").touch()
    return tmp_path / "builds.log"


@pytest.fixture
def command(log):
    return f"cat csrc/k.cu >> {shlex.quote(str(log))}; mkdir out; cp csrc/k.cu out/k.so"


def read(checkouts, sha, name="out/k.so"):
    with checkouts.checkout(sha) as checkout:
        return (checkout.root / name).read_text()


def worktree_count(project):
    return len(project.git("worktree", "list").splitlines())


def test_a_build_is_repeated_only_when_its_sources_or_its_command_change(project, checkouts, command, log):
    first = project.commit(files={"csrc/k.cu": "a", "lib.py": "1", ".gitignore": "out"})
    python_only = project.commit(files={"lib.py": "2"})
    changed = project.commit(files={"csrc/k.cu": "b"})
    cached = checkouts(command, ("csrc",))
    assert [read(cached, sha) for sha in (first, python_only, changed, first)] == ["a", "a", "b", "a"]
    assert read(cached, python_only, "lib.py") == "2"
    assert log.read_text() == "ab"
    read(checkouts(f"{command}; true", ("csrc",)), first)
    assert log.read_text() == "aba"
    assert worktree_count(project) == 1


@pytest.mark.parametrize("sources", [(), ("csrc", "typo")])
def test_without_usable_sources_any_change_builds_anew(project, checkouts, command, log, notes, sources):
    shas = [project.commit(files={"csrc/k.cu": "a"}), project.commit(), project.commit(files={"README": ""})]
    for sha in shas:
        read(checkouts(command, sources), sha)
    assert log.read_text() == "aa"
    assert any("typo in build_sources matches no file" in note for note in notes) == bool(sources)


def test_another_package_in_the_interpreter_builds_anew_and_a_build_may_not_add_one(project, checkouts, command, log):
    sha, folder = project.commit(files={"csrc/k.cu": "a"}), log.with_name("env")
    venv.create(folder, symlinks=True)
    site, python = next(folder.glob("lib/*/site-packages")), str(folder / "bin/python")
    for version in (1, 2):
        (site / f"torch-{version}.dist-info").mkdir()
        with checkouts(command).checkout(sha, python):
            assert log.read_text() == "a" * version
    installing = checkouts(f"mkdir {site}/mylib-1.dist-info")
    with pytest.raises(UserError, match="build in place"), installing.checkout(sha, python):
        pass


def test_links_and_rewritten_files_reach_the_checkout(project, checkouts):
    sha = project.commit(files={"version.py": "unknown", "data/a": "a"})
    with checkouts('echo 1 > version.py; ln -s "$PWD/data" link').checkout(sha) as checkout:
        assert (checkout.root / "version.py").read_text() == "1\n"
        assert (checkout.root / "link").resolve() == checkout.root / "data"


def test_a_failed_build_leaves_nothing_and_is_not_remembered(project, checkouts, log):
    sha = project.commit(files={"a": "a"})
    flaky = checkouts(f"grep -q ready {log}\ncp a b")
    with pytest.raises(BuildError, match=f"The build of {sha[:8]} exited with code 1"):
        read(flaky, sha)
    assert worktree_count(project) == 1
    log.write_text("ready")
    assert read(flaky, sha, "b") == "a"


def test_a_stop_ends_the_build(project, checkouts, log):
    sha, endless = project.commit(), checkouts(f"echo begun > {log}; sleep 600")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(read, endless, sha)
        eventually(log.read_text)
        endless.stop.asked = True
        assert isinstance(running.exception(60), StoppedError)
    assert worktree_count(project) == 1


def test_several_at_once_share_one_build_from_a_bare_mirror(project, checkouts, command, log, tmp_path):
    sha = project.commit(files={"csrc/k.cu": "a"})
    project.git("clone", "--mirror", ".", tmp_path / "mirror.git")
    shared = checkouts(f"sleep 0.3; {command}", root=tmp_path / "mirror.git")
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: read(shared, sha), range(6))) == ["a"] * 6
    assert log.read_text() == "a"


def test_the_least_recently_used_build_goes_unless_it_is_in_use(project, checkouts, command, log, monkeypatch):
    monkeypatch.setattr(builds, "KEPT_BUILDS", 1)
    a, b, c = (project.commit(files={"csrc/k.cu": text}) for text in "abc")
    with checkouts(command).checkout(a):
        for sha in (b, c, a, b):
            read(checkouts(command), sha)
    assert log.read_text() == "abcb"


def test_what_a_killed_process_left_is_cleared(project, checkouts, tmp_path):
    sha = project.commit(files={"a": "a"})
    code = f"""
import os, pathlib
from kernelgauge_runners.ab.checkouts import *
shop = CheckoutCache(Repository(pathlib.Path.cwd()), Recipe(), print, cache=pathlib.Path({str(tmp_path / "cache")!r}))
with shop.checkout("{sha}"), shop.checkout("{sha}"):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", code], cwd=project.path, check=True)
    assert worktree_count(project) == 3
    assert read(checkouts(), sha, "a") == "a"
    assert worktree_count(project) == 1


def test_submodules_come_from_the_local_clone_at_the_commits_own_version(project, checkouts, tmp_path):
    library = ScratchRepository.create(tmp_path / "library")
    library.commit(files={"header": "old"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendor/library")
    old = project.commit()
    ScratchRepository(project.path / "vendor/library").commit(files={"header": "new"})
    library.path.rename(tmp_path / "gone")
    builder = checkouts("cp vendor/library/header vendor/library/made", ("vendor",))
    assert read(builder, old, "vendor/library/made") == "old"
    assert read(builder, snapshot(Repository(project.path), print), "vendor/library/made") == "new"


def test_the_working_tree_becomes_a_commit_and_stays_as_it_is(project, checkouts, notes):
    head = project.commit(files={"edited": "1", "deleted": "", ".gitignore": "ignored"})
    repository = Repository(project.path)
    assert snapshot(repository, notes.append) == head
    (project.path / ".venv").mkdir()
    for name in ("edited", "staged", "new [1]*", "ignored", ".venv/pyvenv.cfg"):
        (project.path / name).write_text("2")
    (project.path / "deleted").unlink()
    with (project.path / "weights.bin").open("wb") as file:
        file.truncate(2**25)
    project.git("add", "staged")
    before = project.git("status", "--porcelain")
    with checkouts().checkout(snapshot(repository, notes.append)) as checkout:
        assert {path.name for path in checkout.root.iterdir()} == {".git", ".gitignore", "edited", "staged", "new [1]*"}
        assert (checkout.root / "edited").read_text() == "2"
    assert (project.git("status", "--porcelain"), project.head) == (before, head)
    assert notes[0].startswith("weights.bin is large and untracked")


def test_an_edit_counts_though_git_was_told_to_assume_none(project):
    project.commit(files={"tuning": "1"})
    project.git("update-index", "--assume-unchanged", "tuning")
    (project.path / "tuning").write_text("22")
    assert project.git("show", f"{snapshot(Repository(project.path), print)}:tuning") == "22"
    assert project.git("ls-files", "-v", "tuning") == "h tuning"


def test_called_from_a_git_hook_it_leaves_the_users_index_alone(project, checkouts, monkeypatch):
    old = project.commit(files={"a": "1"})
    project.commit(files={"a": "2"})
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.path / ".git/index"))
    monkeypatch.setenv("GIT_DIR", str(project.path / ".git"))
    assert read(checkouts("git checkout -q HEAD -- a"), old, "a") == "1"
    assert project.git("status", "--porcelain") == ""
