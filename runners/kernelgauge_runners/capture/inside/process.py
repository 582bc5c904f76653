"""What this process can tell about itself, from the modules that the script has loaded."""

from __future__ import annotations

import os
import platform
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from kernelgauge.cells import Scalar
from kernelgauge.redaction import redact
from kernelgauge_runners.capture.journal import Platform
from kernelgauge_runners.evidence.gpu_name import gpu_name

_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "kernelgauge_runners"}


def rank_and_world_size() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    for names in (("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")):
        with suppress(KeyError, ValueError):
            return int(os.environ[names[0]]), int(os.environ[names[1]])
    return 0, 1


def is_quick_sweep() -> bool:
    """SGLang's CI mode. Its older scripts go by CI=true, which means nothing to others, so they are asked."""
    if decided := sys.modules.get("sglang.kernels.jit.benchmark.marker.config"):
        with suppress(AttributeError):
            return bool(decided.CI_MODE)  # SGLang 1.0 can be told to run the full sweep in CI
    if os.environ.get("SGLANG_IS_IN_CI", "").lower() in ("true", "1", "yes", "y"):
        return True
    older = getattr(sys.modules.get("sglang.jit_kernel.benchmark.utils"), "is_in_ci", None)
    return getattr(sys.modules["__main__"], "IS_CI", None) is True or bool(older and older())


def main_script() -> str | None:
    """The user's file that this process runs, if it runs one. Ask before the script can change its folder."""
    name = sys.argv[0] if sys.argv else ""
    return str(Path(name).absolute()) if name.endswith(".py") and _is_users(name) else None


def fatal_error() -> Exception | None:
    """The exception that is ending this process. pytest leaves a failed test's in the same place."""
    error = getattr(sys, "last_value", None)
    if not (isinstance(error, Exception) and error.__traceback__):
        return error if isinstance(error, SyntaxError) else None
    return error if error.__traceback__.tb_frame.f_globals.get("__name__") in ("__main__", "runpy") else None


def describe_error(error: BaseException) -> str:
    text = redact(str(error).strip())  # here, as the script may have set variables of its own
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
    first, _, rest = f"{type(error).__name__}{': ' if text else ''}{text}".partition("\n")
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{first}{place}\n{rest}".strip()


def uses_gpu() -> bool:
    cuda = sys.modules.get("torch.cuda")
    return bool(cuda and cuda.is_initialized())


def describe_platform(packages: list[str]) -> Platform:
    try:
        return _describe_in_full(packages)
    except ImportError:  # an interpreter that has none of kernelgauge's dependencies
        versions: dict[str, Scalar] = {"python": platform.python_version()}
        for name in ("torch", "triton", *packages):
            if version := getattr(sys.modules.get(name), "__version__", None):
                versions[name] = str(version)
        gpu = None
        if uses_gpu():
            gpu = {"name": gpu_name(sys.modules["torch"].cuda.current_device()), "host": socket.gethostname()}
        return Platform(os.getpid(), gpu, sys.executable, versions, [])


def _describe_in_full(packages: list[str]) -> Platform:
    from kernelgauge_runners.evidence.environment import describe_environment, describe_package

    if "torch" not in sys.modules:
        found = {name: describe_package(name) for name in ("triton", *packages)}
        versions: dict[str, Scalar] = {"python": platform.python_version()}
        versions |= {name: version for name, (version, _) in found.items()}
        return Platform(
            os.getpid(), None, sys.executable, versions, [name for name, (_, is_local) in found.items() if is_local]
        )

    from kernelgauge_runners.evidence.device import describe_device

    gpu = describe_device("cuda").model_dump() if uses_gpu() else None
    environment = describe_environment("cuda" if gpu else "cpu", packages)
    return Platform(os.getpid(), gpu, sys.executable, environment.versions, environment.local_builds)


def _is_users(file: str) -> bool:
    in_standard_library = file.startswith(("<", f"{Path(os.__file__).parent}/"))
    return not (in_standard_library or _LIBRARY_FOLDERS.intersection(Path(file).parts))
