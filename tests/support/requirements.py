"""Tests that need a system program skip on a user's machine and fail in CI."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(program):
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        pytest.fail(f"{program} is not installed, and CI must not skip the tests that need it", pytrace=False)
    pytest.skip(f"{program} is not installed")


def shared_file(relative_path):
    """Another project's public data, which is kept beside the checkout and not in it."""
    path = ROOT.parent / "shared" / relative_path
    if not path.exists():
        pytest.skip(f"../shared/{relative_path} is not there")
    return path
