"""`recorded.json.gz` is from a GPU: benchmarks/diagnosis/planted.py writes it. edits.py there writes the other."""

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
EDITS = json.loads(gzip.decompress(Path(__file__).with_name("edits.json.gz").read_bytes()))
# Called harmless there, though nothing in their evidence says so.
UNTOLD = {"more keys at a time, with a precise exp": "occupancy"}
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


def edited(name, **changes):
    """`changes` are to the kernel after the edit."""
    old, new = (side["kernels"][0] for side in EDITS[name]["sides"])
    return [Evidence(Fingerprint(kernels=[one], sm_count=132)) for one in (old, {**new, **changes})]


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_has_its_cause_and_a_harmless_one_none(name):
    right = UNTOLD.get(name, EDITS[name]["cause"])
    for slowdown in (0.08, 0.4):
        assert kinds(diagnose(*edited(name), slowdown))[:1] == ([right] if right else [])


@pytest.mark.parametrize("name", ["a new name", "stages without a loop"])
def test_another_name_or_configuration_of_the_same_code_is_identical(name):
    assert diagnose(*edited(name), 0.3).outcome == "identical"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("nvjet_128x64_TNT", "nvjet_128x64_splitK_TNT", "nvjet_128x64_splitK_TNT in place of nvjet_128x64_TNT."),
        ("flash::fwd_kernel()", "flash::fwd_splitkv_kernel()", "fwd_splitkv_kernel in place of fwd_kernel."),
        ("memcpy", "copy_strided", "copy_strided in place of memcpy."),
        ("gemm_nt", "gemm_transposed", "gemm_transposed in place of gemm_nt."),
        ("softmax", "softmax_looped", "softmax_looped in place of softmax."),
        ("void gemm<Tile<128>, 3>(P<1>)", "void gemm<Tile<64>, 3>(P<2>)", "<Tile<64>, 3> in place of <Tile<128>, 3>."),
        (f"gemm<{'half, ' * 99}128>()", f"gemm<{'half, ' * 99}64>()", "gemm is launched: <…64> in place of <…128>."),
    ],
)
def test_a_library_dispatches_a_variant(old, new, said):
    before, after = call({"name": old, "code_hash": "a", "grid": [64]}), call({"name": new, "code_hash": "b"})
    assert diagnose(before, after, 0.3).summary.endswith(said)


@pytest.mark.parametrize(("fused", "what"), [("_to_copy", "copy or cast"), ("_to_copy_add_mul", "kernel")])
def test_a_fused_kernel_that_also_casts_is_no_copy(fused, what):
    after = call({}, {"name": f"triton_poi_fused_{fused}_1"})
    assert diagnose(call({}), after, 0.3).summary.startswith(f"The call now launches an extra {what}: ")


def test_tensor_cores_are_not_lost_while_the_new_product_uses_them():
    product = {"instructions": {"all": 900, "wgmma": 4}}
    after = call({"name": "im2col", "instructions": {"all": 90}}, {"name": "gemm", **product}, shares=[0.6, 0.4])
    assert kinds(diagnose(call({"name": "conv", **product}), after, 1.5)) == ["extra kernel"]


def test_kernels_that_did_not_change_and_slowed_as_much_speak_against_a_cause():
    def diagnosed(share):
        old, new = (side["kernels"][0] for side in EDITS["an odd width"]["sides"])
        other = {"name": "other", "code_hash": "same"}
        return diagnose(call(old, other, shares=[0.5, 0.5]), call(new, other, shares=[share, 1 - share]), 0.3)

    assert (first(diagnosed(0.5)), first(diagnosed(0.615))) == ("no cause", "vectorisation")


def test_a_kernel_explains_no_more_than_its_own_time():
    kernel = {"code_hash": "same"}
    assert not diagnose(call(kernel), call(kernel, {"name": "memset"}, shares=[0.995, 0.005]), 0.05).causes


def test_counters_speak_against_occupancy_and_blocks_that_changed_only_on_paper():
    def counted(pair, **counters):
        return diagnose(*(replace(side, counters={0: Counters(**counters)}) for side in pair), 0.3)

    assert not counted(edited("more stages"), occupancy_percent=12).causes
    assert not counted([call({"code_hash": "a", "grid": [blocks]}) for blocks in (132, 264)], instructions=9).causes


def test_one_strided_tensor_of_two_is_uncoalesced_and_not_only_narrower():
    before, after = edited("one unaligned input")
    before = replace(before, counters={0: Counters(sectors=30, ideal_sectors=30, load_sectors=20)})
    for loaded, cause in ((90, "vectorisation"), (170, "uncoalesced")):
        counters = {0: Counters(sectors=loaded + 10, ideal_sectors=30, load_sectors=loaded)}
        assert first(diagnose(before, replace(after, counters=counters), 1.0)) == cause


def test_a_wide_path_that_is_gone_is_no_smaller_dtype():
    def storing(**instructions):
        return call({"grid": [999], "block": [256], "instructions": {"all": 30, "branch": 1, **instructions}})

    assert kinds(diagnose(storing(store_128=1, store_32=3), storing(store_32=4), 0.3)) == ["vectorisation"]


def test_barriers_are_named_where_nothing_else_changed():
    counts = {**EDITS["a new name"]["sides"][0]["kernels"][0]["instructions"], "barrier": 6}
    assert kinds(diagnose(*edited("a new name", code_hash="b", instructions=counts), 0.3)) == ["barriers"]


def test_the_finding_reads_as_a_sentence():
    summary = diagnose(*sides("triton_spills"), 0.73).summary
    assert summary == "Registers went from 127 to 255, and rms_norm_kernel now spills 632 bytes a thread."
    assert diagnose(*sides("cuda_waves"), 0.9).summary.endswith("run 132 at a time, which leaves 4 for the last.")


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
