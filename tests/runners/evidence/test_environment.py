import json

import pytest

from kernelgauge_runners.evidence import environment
from kernelgauge_runners.evidence.environment import describe_package


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(version, direct_url=None):
        site = tmp_path / "site"
        information = site / f"fast_ops_python-{version}.dist-info"
        information.mkdir(parents=True)
        (information / "METADATA").write_text(f"Name: fast-ops-python\nVersion: {version}\n")
        (information / "top_level.txt").write_text("fast_ops\n")
        if direct_url:
            (information / "direct_url.json").write_text(json.dumps(direct_url))
        (site / "fast_ops.py").write_text("raise RuntimeError('describing a package must not import it')")
        monkeypatch.syspath_prepend(site)

    environment._owners.cache_clear()
    return install


@pytest.mark.parametrize(
    ("version", "direct_url", "is_local"),
    [
        ("1.2.0", None, False),
        ("2.11.0+cu130", None, False),
        ("1.2.0", {"archive_info": {}}, False),
        ("1.2.0", {"dir_info": {"editable": True}}, True),
        ("1.2.0", {"vcs_info": {"vcs": "git"}}, True),
        ("3.6.0+git1a2b3c4d", None, True),
        ("0.4.dev3+g1a2b3c4", None, True),
    ],
)
def test_releases_are_told_from_local_builds_under_either_name(install, version, direct_url, is_local):
    install(version, direct_url)
    assert describe_package("fast-ops-python") == describe_package("fast_ops") == (version, is_local)


def test_a_conda_package_is_a_release(install, tmp_path):
    install("1.2.0", {"dir_info": {}, "url": "file:///home/conda/feedstock_root/work"})
    (tmp_path / "site/fast_ops_python-1.2.0.dist-info/INSTALLER").write_text("conda")
    assert describe_package("fast_ops") == ("1.2.0", False)


def test_a_checkout_that_hides_the_release_is_a_local_build(install, tmp_path, monkeypatch):
    install("1.2.0")
    (tmp_path / "fast_ops.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert describe_package("fast_ops") == describe_package("fast-ops-python") == ("unknown", True)


@pytest.mark.parametrize("name", ["no_such_package", "a.b", "", "../x"])
def test_an_absent_package_has_no_version(name):
    assert describe_package(name) == (None, False)
