"""SGLang's marker style. It needs the sglang package."""

import torch
from scale_kernel import PROVIDERS

try:
    from sglang.kernels.jit.benchmark import marker
except ImportError:
    from sglang.jit_kernel.benchmark import marker


@marker.parametrize("dtype", [torch.bfloat16, torch.float32], [torch.bfloat16])
@marker.parametrize("size", [2**20, 2**22])
@marker.benchmark("impl", list(PROVIDERS))
def scale(dtype, size, impl):
    if impl == "triton" and dtype == torch.float32:
        marker.skip("tuned for bfloat16 only")
    return marker.do_bench(PROVIDERS[impl], input_args=(torch.randn(size, dtype=dtype, device="cuda"), 2.0))


if __name__ == "__main__":
    scale.run()
