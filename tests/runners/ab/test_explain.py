"""An explanation from stand-ins for the GPU and Nsight Compute, with real commits and real machine code."""

import os
import sys
from html.parser import HTMLParser
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from kernelgauge.document.schema import Device, Fingerprint, Result
from kernelgauge.errors import UserError
from kernelgauge.jobs import PAGE_LENGTH
from kernelgauge_runners.ab.explain import explain
from kernelgauge_runners.ab.explanation_page import to_explanation, to_page
from kernelgauge_runners.ab.rounds import Budget, alternate
from kernelgauge_runners.context.git import Repository
from kernelgauge_runners.interruption import StoppedError
from kernelgauge_runners.measuring.options import Measurement
from kernelgauge_runners.processes import Child
from tests.support.git import ScratchRepository
from tests.support.machine_code import left_code

MARKUP = "<script>alert(1)</script>"
# It refuses to touch the clocks, and writes the log that the command it is given prints.
NCU = f"""#!{sys.executable}
import subprocess, sys
words = sys.argv[1:]
assert words[words.index("--clock-control") + 1] == "none"
log = words.index("--log-file") + 1
subprocess.run(words[log + 1 :], stdout=open(words[log].replace("%i", "1"), "w"))
"""
LOG = """==PROF== Connected to process 7
"ID","Kernel Name","Block Size","Grid Size","launch__registers_per_thread",\
"memory_l2_theoretical_sectors_global","memory_l2_theoretical_sectors_global_ideal"
"","","","","register/thread","sectors","sectors"
"0","_Z5scalePf","(128, 1, 1)","(64, 1, 1)","16","9,000","9,000"
"1","_Z5scalePf","(128, 1, 1)","(4096, 1, 1)","16","{}","1,000"
"""


class Side:
    def __init__(self, sha, us, log, code_hash, name):
        self.name, self.checkout, self._log = "side", SimpleNamespace(sha=sha), log
        kernel = {"name": name, "launches": 1, "grid": [4096, 1, 1], "block": [128, 1, 1], "registers": 16}
        fingerprint = Fingerprint(kernels=[{**kernel, "code_hash": code_hash}])
        cell = {"benchmark": "scale", "params": {"layout": MARKUP}, "provider": "ours"}
        self._result = Result(**cell, metric="latency", unit="us", value=us, fingerprint=fingerprint)

    def start(self, rounds_done=0):
        pass

    wait = start

    def measure(self, cells):
        return Measurement(Device(name="NVIDIA H100"), {}, [], None, [self._result], False)

    def call_once(self, cells, wrapper):
        assert list(cells) == [self._result.cell]
        Child([*wrapper, "echo", self._log]).wait(60)


@pytest.fixture
def explained(tmp_path, monkeypatch):
    (tmp_path / "ncu").write_text(NCU)
    (tmp_path / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    repository = ScratchRepository.create(tmp_path / "library")
    base = repository.commit(files={"z.cu": "void scale(float* x) {\n  x[i] *= 2;\n}\n"})

    def explained(logs=(1_000, 8_000), files=None, hashes=("a", "b"), name="scale(float*)"):
        changed = {"a.md": MARKUP, **(files or {}), "z.cu": "void scale(float* x) {\n  x[32 * i] *= 2;\n}\n"}
        head = repository.commit(MARKUP, changed)
        texts = [log if isinstance(log, str) else LOG.format(f"{log:,}") for log in logs]
        sides = [Side(*one, name) for one in zip((base, head), (10.0, 40.0), texts, hashes, strict=True)]
        (found,) = explain(sides, alternate(*sides, Budget(), str), 1, Repository(repository.path), str)
        return found

    return explained


def tags_of(page):
    parser, tags = HTMLParser(), set()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(page)
    return tags


def test_counters_name_a_cause_and_the_kernels_file_comes_first(explained):
    found = explained()
    assert found.diagnosis.summary.startswith("scale's accesses are not coalesced: they touch 8.0×")
    assert (list(found.source), found.notes) == (["z.cu", "a.md"], [])
    assert "<del>-  x[i] *= 2;</del>\n<ins>+  x[32 * i] *= 2;</ins>" in to_page(found)
    assert "<td>global sectors, over the ideal</td><td>1.00×</td><td>8.00×</td>" in to_page(found)


def test_users_text_stays_text_and_nothing_is_loaded(explained):
    assert tags_of(to_page(explained(files={"<img src=x>.py": "x"}, name=MARKUP))).isdisjoint({"script", "src", "href"})


def test_a_refusal_of_the_profiler_is_told(explained):
    found = explained(["==ERROR== ERR_NVGPUCTRPERM - The user does not have permission."] * 2)
    assert found.diagnosis.outcome == "no cause"
    assert found.notes[0].startswith("Nsight Compute counted nothing: ERR_NVGPUCTRPERM")


def test_a_huge_change_fits_an_agents_report_and_keeps_its_secrets(explained, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", secret := "hf_" + "aB3dE5gH7j" * 3)
    files = {f"{number}.py": "<<<<<<<<\n" * 3_000 for number in range(60)} | {"0.py": f"login({secret!r})"}
    page = to_explanation(explained(files=files)).page
    assert len(page) < PAGE_LENGTH
    assert "x[32 * i]" in page
    assert "login(" in page
    assert secret not in page
    assert "more files" in page


def test_machine_code_is_compared_without_the_registers_numbers(explained, monkeypatch):
    (change,) = explained(hashes=[left_code(monkeypatch, stride).hash for stride in (1, 3)]).machine_code
    assert change.opcodes["LDG.E.128"] == (2, 0)
    assert change.opcodes["LDG.E"] == (0, 8)
    assert list(change.opcodes)[:2] == ["LDG.E", "LDG.E.128"]
    assert "\n-LDG.E.128 R, desc[UR][R.64]\n" in change.diff


@pytest.mark.parametrize("error", [StoppedError(), UserError("The script is gone."), OSError("No space left")])
def test_a_profile_that_fails_loses_no_verdict(explained, monkeypatch, error):
    monkeypatch.setattr(Side, "call_once", Mock(side_effect=error))
    found = explained()
    assert "300% slower" in to_page(found)
    assert found.notes[0].startswith(("Nsight Compute was interrupted. ", "Nsight Compute could not run: "))


def test_a_diff_that_git_cannot_make_loses_no_verdict(explained, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[diff]\norderFile = absent\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    page = to_page(explained())
    assert "not coalesced" in page
    assert "There is no source diff, because git says" in page
    assert "No file differs" not in page
