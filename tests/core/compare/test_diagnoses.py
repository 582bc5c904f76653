import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.compare.documents import Documents, compare_documents
from kernelgauge.compare.gate import judge_items, settled_by
from kernelgauge.compare.gate_text import finding_sentence
from kernelgauge.compare.paired import Round, judge_rounds
from kernelgauge.diagnosis.diagnosis import diagnose
from kernelgauge.diagnosis.kernels import Evidence
from kernelgauge.document import limits
from kernelgauge.document.parsing import validate_document
from kernelgauge.document.schema import Fingerprint
from kernelgauge_cli.bisection_report import print_bisection
from kernelgauge_cli.options import Format
from kernelgauge_cli.reports import print_comparison
from kernelgauge_runners.ab.bisect import Bisection
from tests.support.documents import H100, sha
from tests.support.histories import measured
from tests.support.launches import FAST, IDENTICAL, SPILLING, SPILLS, launching


def runs(index, factor=1.0, kernel=FAST):
    return [validate_document(measured(index, factor, seed=seed, edit=launching(kernel))) for seed in range(8)]


def of_files(kernel=SPILLING):
    return compare_documents(Documents("a.json", runs(0)), Documents("b.json", runs(1, 1.38, kernel)))


def paired(factor, kernel):
    sides = zip(runs(0), runs(1, factor, kernel), strict=True)
    return judge_rounds([Round(base.results, head.results) for base, head in sides], H100).items


@pytest.mark.parametrize("chosen", Format)
def test_every_format_has_the_diagnosis_of_the_worst_series(chosen, capsys):
    print_comparison(of_files(), chosen, all_rows=False)

    assert capsys.readouterr().out.count(SPILLS) == (2 if chosen is Format.json else 1)  # as its first cause too


def test_a_bisection_prints_the_diagnosis_of_its_proof(capsys):
    ends, proof = of_files(FAST), of_files()

    print_bisection(Bisection(ends, ends.items[:1], [], sha(0), (sha(1),), proof), as_json=True)

    assert json.loads(capsys.readouterr().out)["proof"]["items"][0]["diagnosis"]["summary"] == SPILLS


def test_a_kernels_name_cannot_steer_the_terminal(capsys):
    print_comparison(of_files({**FAST, "name": "k\x1b", "code_hash": "c" * 16}), Format.table, all_rows=False)

    assert "[triton]: 38% slower. Another kernel is launched: k\\x1b in place of" in capsys.readouterr().out


def test_a_paired_ab_replaces_a_findings_diagnosis_or_takes_it_away():
    (finding,), _ = judge_items(H100, of_files(FAST).items)

    assert finding.diagnosis.summary.startswith(IDENTICAL)
    assert finding_sentence(settled_by(finding, paired(1.38, SPILLING)), str) == f"{finding.summary}. {SPILLS}"
    assert finding_sentence(settled_by(finding, paired(1, FAST)), str) == finding.summary


counts = st.sampled_from([0, 1, 128, 2**31 - 1])
classes = st.sampled_from(["all", "local", "mma", "barrier", "async_copy", "load_32", "load_128", "precise_sin"])
kernels = st.fixed_dictionaries(
    {"name": st.sampled_from(["a", "copy", "memset", "<", "k" * limits.TEXT_LENGTH])},
    optional={
        **dict.fromkeys(("launches", "registers", "shared_memory", "spills", "blocks_per_sm", "waves"), counts),
        **dict.fromkeys(("grid", "block"), st.lists(counts, max_size=3)),
        "code_hash": st.sampled_from("ab"),
        "instructions": st.dictionaries(classes, counts),
        "occupancy": st.sampled_from([0, 1e-320, 0.5, 1]),
        "config": st.sampled_from(["A=1", "A=" + "2" * (limits.TEXT_LENGTH - 2)]),
    },
)
evidence = st.builds(Fingerprint, kernels=st.lists(kernels, min_size=1, max_size=2), sm_count=counts).map(Evidence)


@given(evidence, evidence, st.sampled_from([0.02, 0.38, float("inf")]))
def test_no_fingerprint_that_the_server_accepts_keeps_a_verdict_from_being_told(before, after, slowdown):
    assert 0 < len(diagnose(before, after, slowdown).summary) < 1000
