from kernelgauge_runners.ab.workload import Workload
from kernelgauge_runners.measuring.options import MeasureOptions


def test_a_suite_is_timed_as_its_series_were():
    measuring = Workload().timed_by(["host", "graph-warm", "do_bench"]).measuring
    assert (measuring.device, measuring.timers) == ("cuda", ("graph-warm", "host"))


def test_timers_that_the_device_lacks_change_nothing():
    workload = Workload(measuring=MeasureOptions(device="cpu"))
    assert workload.timed_by(["graph-cold", "--flag"]) == workload


def test_a_script_is_retimed_and_quick_only_if_its_series_were():
    usual = Workload(scripts=("bench.py",))
    assert usual.timed_by(["do_bench"]) == usual
    again = usual.timed_by(["cupti-cold+quick"])
    assert (again.capturing.retime, again.quick) == (True, True)
