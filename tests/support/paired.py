"""A project whose benchmarks report numbers that are written in its source, so that no load can change them."""

import os

from tests.support.commands import kernelgauge
from tests.support.git import ScratchRepository

SCRIPT = """
import os
import kernelgauge as kg
import mylib

if log := os.environ.get("RUN_LOG"):
    print(mylib.COSTS, file=open(log, "a"))
for dim, cost in mylib.COSTS.items():
    kg.record("norm", float(cost), unit="us", params={"dim": dim})
"""
CRASHES_ONCE = """
import os
if not os.path.exists(os.environ["CRASHED"]):
    open(os.environ["CRASHED"], "w").close()
    raise OSError("An accident")
"""


class CostedProject(ScratchRepository):
    """It is on PYTHONPATH, as an editable install would put it."""

    @classmethod
    def start(cls, path, settings=""):
        project = cls.create(path)
        project.commit(files={"bench.py": SCRIPT, "kernelgauge.toml": f'scripts = ["bench.py"]\n{settings}'})
        return project

    def write_costs(self, costs):
        (self.path / "src/mylib").mkdir(parents=True, exist_ok=True)
        (self.path / "src/mylib/__init__.py").write_text(f"COSTS = {costs}\n")

    def commit_costs(self, costs, message="A change", files=None):
        self.write_costs(costs)
        self.git("add", "src/mylib/__init__.py")
        return self.commit(message, files)

    def variables(self):
        importable = os.pathsep.join(filter(None, [str(self.path / "src"), os.environ.get("PYTHONPATH")]))
        return {"XDG_CACHE_HOME": str(self.path.parent / "cache"), "PYTHONPATH": importable}

    def kernelgauge(self, *arguments, folder=".", **variables):
        return kernelgauge(*arguments, cwd=self.path / folder, env={**self.variables(), **variables}, timeout=550)
