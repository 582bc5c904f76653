"""The built-in kernels and their benchmark matrices."""

# Benchmark name -> the module that declares it. A module may declare several.
SUITES: dict[str, str] = {
    "qknorm": "kernelgauge_kernels.qknorm.suite",
    "rope": "kernelgauge_kernels.rope.suite",
    "silu_and_mul": "kernelgauge_kernels.activation.suite",
    "gelu_and_mul": "kernelgauge_kernels.activation.suite",
    "gelu_tanh_and_mul": "kernelgauge_kernels.activation.suite",
    "activation_filter": "kernelgauge_kernels.activation.suite",
    "relu2": "kernelgauge_kernels.relu2.suite",
    "scaling_penalties": "kernelgauge_kernels.penalties.suite",
    "ep_moe_silu_and_mul": "kernelgauge_kernels.ep_moe.suite",
}
