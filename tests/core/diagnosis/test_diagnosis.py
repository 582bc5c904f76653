"""`recorded.json.gz` is from a GPU: benchmarks/diagnosis/planted.py writes it."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kernelgauge.diagnosis.diagnosis import diagnose
from kernelgauge.diagnosis.kernels import Counters, Evidence, short_name
from kernelgauge.document.schema import Fingerprint, KernelLaunch, Result

RECORDED = json.loads(gzip.decompress(Path(__file__).with_name("recorded.json.gz").read_bytes()))
PLANTED = [name for name in RECORDED if not name.startswith("same_")]
# What an ordinary run says where only counters show the cause.
WITHOUT_COUNTERS = {
    "cuda_bank_conflicts": "no cause",
    "cuda_uncoalesced": "no cause",
    "more_triton_stride": "vectorisation",
    "more_triton_traffic": "identical",
}


def sides(name):
    return [
        Evidence(
            Fingerprint(**side["fingerprint"]),
            side["shares"],
            {int(place): Counters(**values) for place, values in side["counters"].items()},
        )
        for side in RECORDED[name]["sides"]
    ]


def first(diagnosis):
    return diagnosis.causes[0].kind if diagnosis.causes else diagnosis.outcome


def kinds(diagnosis):
    return [cause.kind for cause in diagnosis.causes]


def call(*kernels, shares=None):
    return Evidence(Fingerprint(kernels=[{"name": "k", "launches": 1, **one} for one in kernels]), shares)


@pytest.mark.parametrize("name", PLANTED)
def test_the_planted_cause_comes_first(name):
    cause, slowdown = RECORDED[name]["cause"], RECORDED[name]["slowdown"]
    assert first(diagnose(*sides(name), slowdown)) == cause
    ordinary = (replace(side, counters={}) for side in sides(name))
    assert first(diagnose(*ordinary, slowdown)) == WITHOUT_COUNTERS.get(name, cause)


@pytest.mark.parametrize("name", RECORDED)
def test_identical_code_has_no_cause(name):
    pairs = [sides(name)] if name not in PLANTED else [(side, side) for side in sides(name)]
    assert {diagnose(*pair, slowdown).outcome for pair in pairs for slowdown in (0.02, 0.3, 9)} == {"identical"}


@pytest.mark.parametrize("name", PLANTED)
def test_a_fix_is_not_named_as_the_fault_that_it_removes(name):
    if (cause := RECORDED[name]["cause"]) not in ("autotuner", "other kernel"):
        assert cause not in kinds(diagnose(*sides(name)[::-1], 0.3))


def test_the_finding_reads_as_a_sentence():
    summary = diagnose(*sides("triton_spills"), 0.73).summary
    assert summary == "Registers went from 127 to 255, and rms_norm_kernel now spills 632 bytes a thread."


def test_a_spill_in_a_kernel_that_took_no_longer_is_no_cause():
    assert kinds(diagnose(*sides("more_decoy"), RECORDED["more_decoy"]["slowdown"])) == ["pipelining"]


def test_counters_that_show_no_local_access_speak_against_a_spill():
    before, after = sides("more_cuda_spills")
    unused = replace(after, counters={0: after.counters[0]._replace(local_sectors=0)})
    assert "spills" not in kinds(diagnose(before, unused, 1.8))


def test_a_cause_that_is_too_small_says_so():
    before, after = call({"code_hash": "a", "grid": [100]}), call({"code_hash": "a", "grid": [130]})
    assert diagnose(before, after, 1.0).summary.endswith("That explains at most 30% of the slowdown.")
    assert diagnose(before, after, 3.0).summary == "No cause found, though the launches changed."


def test_unknown_code_is_not_called_identical():
    assert diagnose(call({}), call({}), 0.3).summary.endswith("the machine code of k is not known on both sides.")


def test_no_diagnosis_without_a_slowdown_or_evidence():
    before, after = sides("triton_spills")
    assert diagnose(before, after, -0.1) is diagnose(None, after, 0.3) is diagnose(call(), after, 0.3) is None


def test_evidence_is_the_commonest_fingerprint_with_its_median_shares():
    def result(name, share):
        fingerprint = call({"name": name}, {}).fingerprint
        fields = {"metric": "latency", "unit": "us", "value": 1.0, "kernel_shares": [share, 1 - share]}
        return Result(benchmark="b", fingerprint=fingerprint, **fields)

    found = Evidence.of([result("odd", 0.0), result("usual", 0.25), result("usual", 1.0), result("usual", 0.5)])
    assert (found.fingerprint.kernels[0].name, found.shares) == ("usual", [0.5, 0.5])


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void flashinfer::norm::RMSNormKernel<8u, __half>(__half*, float)", "RMSNormKernel"),
        ("void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float>(float*)", "cunn_SoftMaxForward"),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float> >(int)",
            "vectorized_elementwise_kernel<FillFunctor>",
        ),
        ("_rope", "_rope"),
    ],
)
def test_short_names(name, short):
    assert short_name(name) == short


counts = st.none() | st.integers(0, 300)
classes = st.sampled_from(
    ["all", "load_128", "load_8", "mma", "wgmma", "async_copy", "barrier", "local", "precise_sin"]
)
launches = st.builds(
    KernelLaunch,
    name=st.sampled_from(["a", "b", "memcpy", "copy<", "::"]),
    launches=st.integers(0, 3),
    grid=st.none() | st.lists(st.integers(0, 400), max_size=2),
    block=st.none() | st.lists(st.integers(0, 128), max_size=1),
    instructions=st.none() | st.dictionaries(classes, st.integers(0, 9)),
    code_hash=st.sampled_from([None, "x", "y"]),
    occupancy=st.sampled_from([None, 0.0, 0.25, 1.0]),
    waves=st.sampled_from([None, 0.0, 0.5, 7.0]),
    **dict.fromkeys(("registers", "shared_memory", "spills", "blocks_per_sm"), counts),
)


@st.composite
def evidence(draw):
    kernels = draw(st.lists(launches, min_size=1, max_size=3))
    shares = draw(st.none() | st.lists(st.sampled_from([0.0, 0.3, 1.0]), min_size=len(kernels), max_size=len(kernels)))
    counters = Counters(*draw(st.tuples(*[counts] * len(Counters._fields))))
    return Evidence(Fingerprint(kernels=kernels, sm_count=draw(counts)), shares, {0: counters})


@settings(phases=[Phase.generate])  # shrinking these takes minutes
@given(evidence(), evidence(), st.floats(0.001, allow_nan=False))
def test_whatever_a_run_document_may_hold_is_diagnosed(before, after, slowdown):
    found = diagnose(before, after, slowdown)
    assert (found.outcome == "causes") == bool(found.causes)
    assert not diagnose(before, before, slowdown).causes
