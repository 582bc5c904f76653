from pathlib import Path

from kernelgauge_runners.timers import cuda_driver

DRAWING = r"""digraph dot {
"graph_1_node_0"[style="bold" shape="record" label="{KERNEL
| {ID | 0 (topoId: 2) | _Z4fillPf\<\<\<\{2,4\},128,0\>\>\>}
| {{node handle | func handle} | {0x00000000000000A0 | 0x00000000000000F1}}
}"];
"graph_1_node_1"[style="solid" shape="record" label="{
MEMCPY
| {{ID | node handle} | {1 (topoId: 1) | 0x00000000000000B0}}
}"];
"graph_1_node_2"[style="bold" shape="record" label="{KERNEL
| {ID | 2 | _relu2\<\<\<1,128,0\>\>\>}
| {{node handle | func handle} | {0x00000000000000C0 | 0x00000000000000F2}}
}"];
}"""


def test_kernels_are_named_from_the_drivers_drawing(monkeypatch):
    monkeypatch.setattr(cuda_driver, "_call", lambda name, graph, path, flags: Path(path.decode()).write_text(DRAWING))
    assert cuda_driver._names_from_dot_dump(None) == {0xA0: "_Z4fillPf", 0xC0: "_relu2"}
