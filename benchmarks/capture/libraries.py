"""Where each library keeps its benchmark scripts, and the arguments without which some of them time nothing."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Library:
    goal: float
    scripts: tuple[str, ...] = ()
    operators: str = ""
    arguments: dict[str, str] = field(default_factory=dict)


LIBRARIES = {
    "liger": Library(0.9, ("benchmark/scripts/*.py",)),
    "flashinfer": Library(
        0.9,
        ("benchmarks/*.py",),
        arguments={
            "bench_mamba_ssd_combined.py": "--batched",
            "bench_packed_kda_decode_api.py": "--json out.json",
        },
    ),
    "vllm": Library(
        0.9,
        ("benchmarks/kernels/**/*.py", "benchmarks/fused_kernels/*.py"),
        arguments={"benchmark_machete.py": "--act-type float16 --group-scale-type float16 model_bench"},
    ),
    "helion": Library(0.9, ("examples/*.py",)),
    "tritonbench": Library(
        0.9,
        operators="tritonbench/operators/*/__init__.py",
        arguments={f"jagged_{name}": "--B 4 --M 4 --seqlen 100" for name in ("layer_norm", "mean", "softmax", "sum")},
    ),
    "tilelang": Library(0.75, ("examples/**/*.py", "benchmark/**/*.py")),
    "deepgemm": Library(0.75, ("tests/*.py",)),
    "flash-attention": Library(0.75, ("benchmarks/*.py", "hopper/*.py")),
    "aiter": Library(0.75, ("op_tests/*.py",)),
    "quack": Library(0.75, ("benchmarks/*.py",)),
    "torchao": Library(0.75, ("benchmarks/**/*.py",)),
    "flash-linear-attention": Library(0.75, ("benchmarks/**/*.py",)),
}
