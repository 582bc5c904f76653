"""Each side runs its own code, however the project is installed."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from kernelgauge_runners.ab.guard_setup import ForeignImportError

PYPROJECT = '[project]\nname = "mylib"\nversion = "1"\n[tool.setuptools]\npackages = ["mylib"]\npackage-dir = {%s}\n'
SHOW = "import mylib.kernel; print(mylib.kernel.AGE)"
# As scikit-build-core and meson-python have: ahead of all others, with a fixed place for each module.
EAGER_FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, PLACES[name]) if name in PLACES else None
sys.meta_path.insert(0, Finder())
"""


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = str(folder / "bin/python")
        self.site = next(folder.glob("lib/*/site-packages"))

    def install_editable(self, source, **settings):
        code = f"from setuptools import build_meta; build_meta.build_editable({str(self.site)!r}, {settings!r})"
        subprocess.run([sys.executable, "-c", code], cwd=source, check=True, capture_output=True)
        zipfile.ZipFile(next(self.site.glob("*.whl"))).extractall(self.site)

    def install_finder(self, places):
        (self.site / "eager.py").write_text(f"PLACES = { {k: str(v) for k, v in places.items()} }{EAGER_FINDER}")
        (self.site / "eager.pth").write_text("import eager")

    def run(self, code, checkout=None):
        variables = {**os.environ, **(checkout.variables if checkout else {})}
        finished = subprocess.run([self.python, "-c", code], cwd="/", env=variables, capture_output=True, text=True)
        return (finished.stdout + finished.stderr).strip()


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "env")


def two_ages(project, package="src/mylib", mapping='"" = "src"'):
    files = {"pyproject.toml": PYPROJECT % mapping, f"{package}/__init__.py": "", f"{package}/kernel.py": "AGE = 'old'"}
    old = project.commit(files=files)
    project.commit(files={f"{package}/kernel.py": "AGE = 'new'"})
    return old


def assert_old_code_runs(checkouts, old, environment):
    assert environment.run(SHOW) == "new"
    with checkouts.checkout(old, environment.python) as checkout:
        assert environment.run(SHOW, checkout) == "old"
        checkout.guard.check("base")
        assert checkout.guard.imports.own == {"mylib"}


@pytest.mark.parametrize(
    ("package", "mapping", "settings"),
    [
        pytest.param("src/mylib", '"" = "src"', {}, id="a path file"),
        pytest.param("mylib", "", {}, id="a finder"),
        pytest.param("odd/place/mylib", 'mylib = "odd/place/mylib"', {}, id="a finder for an odd layout"),
        pytest.param("lib", 'mylib = "lib"', {}, id="a folder of another name"),
        pytest.param("src/mylib", '"" = "src"', {"editable_mode": "strict"}, id="a tree of links"),
    ],
)
def test_editable_installs(project, checkouts, environment, package, mapping, settings):
    old = two_ages(project, package, mapping)
    environment.install_editable(project.path, **settings)
    assert_old_code_runs(checkouts(), old, environment)


def test_a_finder_that_goes_first_and_keeps_its_binaries_elsewhere(project, checkouts, environment):
    old, package = two_ages(project), project.path / "src/mylib"
    (environment.site / "built.py").touch()
    places = {"mylib": package / "__init__.py", "mylib.kernel": package / "kernel.py"}
    environment.install_finder({**places, "mylib._C": environment.site / "built.py"})
    assert_old_code_runs(checkouts(), old, environment)
    with checkouts().checkout(old, environment.python) as checkout:
        assert "set the build command" in environment.run("import mylib._C", checkout)
        checkout.guard.check("base")
        assert checkout.guard.imports.refused == {"mylib._C"}


def test_an_editable_install_of_another_clone(project, checkouts, environment, tmp_path):
    old = two_ages(project, "odd/mylib")
    shutil.copytree(project.path, tmp_path / "other")
    (environment.site / "other.pth").write_text(str(tmp_path / "other/odd"))
    assert_old_code_runs(checkouts(), old, environment)


def test_pythonpath_and_a_namespace_package(project, checkouts, environment, monkeypatch):
    old = project.commit(files={"odd/mylib/kernel.py": "AGE = 'old'"})
    project.commit(files={"odd/mylib/kernel.py": "AGE = 'new'"})
    monkeypatch.setenv("PYTHONPATH", str(project.path / "odd"))
    assert_old_code_runs(checkouts(), old, environment)


def test_an_ordinary_install_into_an_environment_inside_the_repository(project, checkouts):
    old, environment = two_ages(project), Environment(project.path / ".venv")
    shutil.copytree(project.path / "src/mylib", environment.site / "mylib")
    (environment.site / "dependency.py").write_text("print('shared')")
    assert_old_code_runs(checkouts(), old, environment)
    with checkouts().checkout(old, environment.python) as checkout:
        assert environment.run("import dependency", checkout) == "shared"
        checkout.guard.check("base")


def test_an_ordinary_install_of_an_odd_layout_is_reported_until_it_is_configured(project, checkouts, environment):
    old = two_ages(project, "odd/mylib")
    shutil.copytree(project.path / "odd/mylib", environment.site / "mylib")
    with checkouts().checkout(old, environment.python) as checkout:
        environment.run(SHOW, checkout)
        checkout.guard.check("base")
        assert checkout.guard.imports.installed == {"mylib"}
    assert_old_code_runs(checkouts(import_paths=("odd",)), old, environment)


def test_packages_and_compiler_caches_inside_the_repository_are_shared(project, checkouts, environment, monkeypatch):
    old = two_ages(project)
    for name in (".deps/dependency-1.dist-info/RECORD", ".deps/dependency.py", "inductor/generated.py"):
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).touch()
    monkeypatch.setenv("PYTHONPATH", f"{project.path / '.deps'}:{project.path / 'inductor'}")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(project.path / "inductor"))
    with checkouts().checkout(old, environment.python) as checkout:
        assert environment.run("import dependency, generated", checkout) == ""
        checkout.guard.check("base")


def test_what_the_build_installs_into_an_import_path_wins_over_the_sources(project, checkouts, environment):
    old = two_ages(project)
    (environment.site / "mylib.pth").write_text(str(project.path / "src"))
    builder = checkouts("cp -r src .site; echo '; AGE += \" and built\"' >> .site/mylib/kernel.py", (), (".site",))
    with builder.checkout(old, environment.python) as checkout:
        assert environment.run(SHOW, checkout) == "old and built"


def test_a_process_whose_guard_cannot_start_runs_nothing(project, checkouts, environment):
    with checkouts().checkout(two_ages(project), environment.python) as checkout:
        (checkout.guard.folder / "plan.json").write_text("{}")
        assert environment.run("print('ran')", checkout) == "Cannot guard this checkout's imports: KeyError('checkout')"


def test_a_vendored_copy_does_not_hide_a_dependency(project, checkouts, environment):
    sha = project.commit(files={"third_party/x/setup.py": "", "third_party/x/dependency/__init__.py": "print('copy')"})
    (environment.site / "dependency.py").write_text("print('installed')")
    with checkouts().checkout(sha, environment.python) as checkout:
        assert environment.run("import dependency", checkout) == "installed"


def test_a_module_that_only_the_working_tree_has_is_refused(project, checkouts, environment):
    old = two_ages(project)
    (project.path / "src/later.py").touch()
    (environment.site / "mylib.pth").write_text(str(project.path / "src"))
    with checkouts().checkout(old, environment.python) as checkout:
        assert "No module named 'later' in this checkout" in environment.run("import later", checkout)


def test_the_users_own_sitecustomize_still_runs(project, checkouts, environment, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/sitecustomize.py").write_text("print('mine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "mine"))
    with checkouts().checkout(two_ages(project), environment.python) as checkout:
        assert environment.run(SHOW, checkout) == "mine\nold"


def test_a_module_that_gets_past_the_guard_is_caught_afterwards(project, checkouts, environment):
    old = two_ages(project)
    (environment.site / "mylib.pth").write_text(f"{project.path / 'src'}\nimport mylib.kernel")
    with checkouts().checkout(old, environment.python) as checkout:
        assert environment.run(SHOW, checkout) == "new"
        with pytest.raises(ForeignImportError, match=r"The base loaded .*my project/src/mylib/__init__\.py"):
            checkout.guard.check("base")


@pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="needs a C compiler and /proc")
def test_a_library_may_come_from_the_sides_build_but_not_from_the_working_tree(project, checkouts, environment):
    sha = project.commit(files={"k.c": "int k(void) { return 1; }"})
    builder = checkouts("cc -shared -fPIC k.c -o k.so; pwd > built_in")
    with builder.checkout(sha, environment.python) as checkout:
        load = "import ctypes; print(ctypes.CDLL('{}/k.so').k())".format
        assert environment.run(load((checkout.root / "built_in").read_text().strip()), checkout) == "1"
        checkout.guard.check("base")
        shutil.copy(checkout.root / "k.so", project.path)
        assert environment.run(load(project.path), checkout) == "1"
        with pytest.raises(ForeignImportError, match=r"my project/k\.so"):
            checkout.guard.check("base")
