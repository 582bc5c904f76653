"""The ways in which users install it, each in a new virtual environment and run from another folder."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import assert_refused
from tests.support.documents import run
from tests.support.installing import call, new_environment
from tests.support.requirements import ROOT
from tests.support.servers import PROJECT, server_in_process

pytestmark = [pytest.mark.end_to_end, pytest.mark.usefixtures("bytecode_on_demand")]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "Snapshot"]):
        call("git", *command, cwd=folder)
    return folder


def install(programs, requirement, *, with_uv=False):
    by_uv = (sys.executable, "-m", "uv", "pip", "install", "--python", programs / "python")
    call(*by_uv if with_uv else (programs / "pip", "install"), "--constraint", ROOT / "constraints.txt", requirement)
    return [programs / "kernelgauge"], call(programs / "pip", "freeze").lower()


def assert_serves_the_dashboard(command, folder):
    with server_in_process("sqlite:///kernelgauge.db", command=command, cwd=folder) as server:
        server.store(run(0), run(1))
        page = server.http.get(f"/projects/{PROJECT}").raise_for_status()
        assets = re.findall(r'(?:src|href)="(/static/[^"#]+)', page.text)
        assert any("plotly" in asset for asset in assets)
        assert [server.http.get(asset).status_code for asset in assets] == [200] * len(assets)


def test_from_git_it_serves_and_needs_no_torch(checkout, tmp_path):
    command, installed = install(new_environment(tmp_path), f"kernelgauge[server] @ git+file://localhost{checkout}")

    assert "torch" not in installed
    assert_serves_the_dashboard(command, tmp_path)


def test_the_wheel_needs_server_libraries_only_to_serve(checkout, tmp_path):
    call(sys.executable, "-m", "build", "--installer", "uv", "--outdir", tmp_path, checkout)
    [wheel] = tmp_path.glob("*.whl")

    programs = new_environment(tmp_path)
    command, installed = install(programs, wheel, with_uv=True)
    assert "sqlalchemy" not in installed
    assert "upload" in call(*command, "--help", cwd=tmp_path)
    assert_refused(subprocess.run([*command, "serve"], cwd=tmp_path, capture_output=True, text=True), "[server] extra")
    (tmp_path / "suite.py").write_text("import kernelgauge as kg\nidle = kg.benchmark(providers={'a': int})(lambda: 0)")
    measuring = subprocess.run([*command, "run", "suite.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (measuring.returncode, "Traceback" in measuring.stderr) == (2, False)
    assert "Measuring needs torch" in measuring.stderr

    install(programs, f"{wheel}[server]", with_uv=True)
    assert_serves_the_dashboard(command, tmp_path)
