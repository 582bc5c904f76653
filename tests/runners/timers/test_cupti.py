from hypothesis import given
from hypothesis import strategies as st

from kernelgauge_runners.timers.cupti import busy_time, work_per_call


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20)), min_size=1))
def test_busy_time_counts_each_moment_once(spans):
    moments = {moment for start, length in spans for moment in range(start, start + length)}
    assert busy_time([{"ts": 10**12 + start, "dur": length} for start, length in spans]) == len(moments)


def test_work_belongs_to_the_call_that_launched_it():
    def launch(name, at, category="cuda_runtime"):
        shared = {"name": name, "dur": 1, "args": {"correlation": at}}
        return [{"cat": category, "ts": at, **shared}, {"cat": "kernel", "ts": 500 - at, **shared}]

    calls = [{"cat": "user_annotation", "name": "kernelgauge call", "ts": at, "dur": 9} for at in (10, 30, 50)]
    launches = [*launch("flush", 1), *launch("a", 11), *launch("b", 12, "cuda_driver"), *launch("flush", 25)]
    events = [{"ph": "M"}, *launches, *launch("c", 51), *calls]
    assert [[event["name"] for event in work] for work in work_per_call(events)] == [["a", "b"], [], ["c"]]
