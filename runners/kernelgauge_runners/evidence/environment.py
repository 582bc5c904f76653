"""The versions of the software that this process measures with, and which of them are local builds."""

from __future__ import annotations

import importlib.util
import json
import platform
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from kernelgauge.document.cells import Scalar
from kernelgauge_runners.evidence.nvml import driver_version

# As in 2.9.0a0+git1a2b3c4 and 0.4.dev3+g1a2b3c4, but not in 2.11.0+cu130.
_BUILT_FROM_A_COMMIT = re.compile(r"\+(.*\.)?(git|g[0-9a-f]{7})")


@dataclass(frozen=True)
class Environment:
    versions: dict[str, Scalar]
    local_builds: list[str]


def describe_environment(device: str, packages: Iterable[str] = ()) -> Environment:
    """Describe Python, torch, Triton and `packages`, by installed or imported name. An absent one has version None."""
    import torch

    versions: dict[str, Scalar] = {"python": platform.python_version()}
    if device == "cuda" and torch.version.hip:
        versions["rocm"] = torch.version.hip
    elif device == "cuda":
        versions |= {"driver": driver_version(), "cuda": torch.version.cuda}
    local_builds = []
    for name in dict.fromkeys(("torch", "triton", *packages)):
        versions[name], is_local = describe_package(name)
        if is_local:
            local_builds.append(name)
    versions["torch"] = str(torch.__version__)  # PyPI's metadata leaves out the +cu130
    return Environment(versions, local_builds)


def describe_package(name: str) -> tuple[str | None, bool]:
    """Return a package's version, and whether it is a local build rather than a release."""
    distribution, module = _find_distribution(name), _module_of(name)
    origin = _import_origin(module)
    if distribution is None:
        return (_loaded_version(module) or "unknown", True) if origin else (None, False)
    if _is_installed_from_source(distribution):
        return distribution.version, True
    if origin and not origin.is_relative_to(Path(str(distribution.locate_file(""))).resolve()):
        return _loaded_version(module) or "unknown", True  # a checkout on the path hides the release
    return distribution.version, bool(_BUILT_FROM_A_COMMIT.search(distribution.version))


def _find_distribution(name: str) -> metadata.Distribution | None:
    if not name:  # which Python 3.10 takes for any package
        return None
    with suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.distribution(name)
    owners = _owners().get(name) if _import_origin(name) else None
    return metadata.distribution(owners[0]) if owners else None


def _module_of(name: str) -> str:
    """Return the name that a package is imported by, such as flashinfer for flashinfer-python."""
    module = name.replace("-", "_")
    if _import_origin(module):
        return module
    owned = (found for found, owners in _owners().items() if module in (one.replace("-", "_") for one in owners))
    return next((found for found in owned if module.startswith(found)), module)


@cache
def _owners() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _import_origin(module: str) -> Path | None:
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module) if module.isidentifier() else None
        return Path(spec.origin).resolve() if spec and spec.has_location and spec.origin else None
    return None


def _loaded_version(module: str) -> str | None:
    version = getattr(sys.modules.get(module), "__version__", None)
    return None if version is None else str(version)


def _is_installed_from_source(distribution: metadata.Distribution) -> bool:
    """Whether it came from a folder or a repository. A wheel file may be a release, carried to an offline host."""
    if (distribution.read_text("INSTALLER") or "").strip() == "conda":
        return False  # its releases name the folder that the channel built them in
    try:
        source = json.loads(distribution.read_text("direct_url.json") or "{}")
    except ValueError:
        return False
    # An .egg-info folder, which is what `setup.py develop` leaves, has no METADATA.
    return "dir_info" in source or "vcs_info" in source or distribution.read_text("METADATA") is None
