from hypothesis import given
from hypothesis import strategies as st

from kernelgauge_runners.timers.cupti import busy_time, work_per_call


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20)), min_size=1))
def test_busy_time_counts_each_moment_once(spans):
    moments = {moment for start, length in spans for moment in range(start, start + length)}
    assert busy_time([{"ts": 10**12 + start, "dur": length} for start, length in spans]) == len(moments)


def test_work_belongs_to_the_call_that_launched_it_even_if_the_launch_is_not_shown():
    def event(category, name, number, at):
        return {"cat": category, "name": name, "ts": at, "dur": 9, "args": {"correlation": number}}

    calls = [event("user_annotation", "kernelgauge call", 0, at) for at in (10, 30, 50)]
    synchronisations = [event("cuda_runtime", "sync", at, at) for at in (8, 18, 28, 38, 48, 58)]
    launched = {1: "flush", 11: "a", 12: "b", 25: "flush", 45: "flush", 51: "c"}
    kernels = [event("kernel", name, number, 500 - number) for number, name in launched.items()]
    work = work_per_call([{"ph": "M"}, *kernels, *synchronisations, *calls])
    assert [[event["name"] for event in of_call] for of_call in work] == [["a", "b"], [], ["c"]]
