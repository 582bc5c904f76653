"""Words the files that `init` writes: the settings, and a pipeline for GitHub Actions, GitLab CI or Buildkite."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from textwrap import indent

from kernelgauge.redaction import redact
from kernelgauge_runners.context.git import web_url
from kernelgauge_runners.starter.benchmarks import Found
from kernelgauge_runners.starter.packages import SITE, Package


def settings_text(found: Found, packages: Sequence[Package], server: str | None, project: str | None) -> str:
    lines = ["# kernelgauge's settings. `run` measures the suites, and `capture` the scripts."]
    lines += [f"{key} = {_quoted(value)}" for key, value in (("server", server), ("project", project)) if value]
    for key, entries, doubtful in (("suites", found.suites, {}), ("scripts", found.scripts, found.doubtful)):
        if entries or doubtful:
            lines += ["", f"{key} = [", *(f"    {_quoted(entry)}," for entry in entries)]
            lines += [*(f"    # {_quoted(entry)},  # {reason}" for entry, reason in doubtful.items()), "]"]
    return "\n".join([*lines, *_build_settings(packages), *_paths_example(found)]) + "\n"


def _paths_example(found: Found) -> Iterator[str]:
    if len(found.files) > 1:
        yield from ("", "# A pull request measures everything, until each file here names the code that it measures.")
        yield from ("# [paths]", f'# {_quoted(found.files[0].as_posix())} = ["path/to/its/kernel.py"]')


def _build_settings(packages: Sequence[Package]) -> Iterator[str]:
    commands = {one.folder: command for one in packages if (command := one.build_command())}
    if not commands:
        return
    yield from ("", "# How `backfill`, `ab` and agents build another commit.")
    yield f"build = {_quoted(' && '.join(commands.values()))}"
    is_copied = any(one.is_generated for one in packages)  # so its Python files are sources of the build too
    if all(folder.name for folder in commands):
        yield f"build_sources = {_quoted([str(folder) for folder in commands])}"
    elif not is_copied:
        yield '# build_sources = ["csrc", "setup.py"]  # every commit is built anew, until this lists all that it reads'
    if is_copied:
        in_place = [str(one.folder / layout) for one in packages if not one.is_generated for layout in ("", "src")]
        yield f"import_paths = {_quoted([SITE, *in_place])}"


def _quoted(value: str | list[str]) -> str:
    """JSON's strings are also TOML's and YAML's."""
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Pipeline:
    """A CI job that installs the `packages`, measures by the `commands`, `run` or `capture`, and checks."""

    commands: Sequence[str]
    folder: str  # of the settings
    packages: Sequence[Package]
    branch: str
    server: str | None
    has_submodules: bool

    @property
    def installs_kernelgauge(self) -> bool:
        return _own_source() is not None

    def github(self) -> str:
        server = "vars.KERNELGAUGE_SERVER" + (" || '{}'".format(self.server.replace("'", "''")) if self.server else "")
        return f"""\
# Needs a runner with a GPU and torch, the variable KERNELGAUGE_SERVER and the secret KERNELGAUGE_TOKEN.
name: kernelgauge

on:
  push:
    branches: [{_quoted(self.branch)}]
  pull_request:
  merge_group:

permissions:
  contents: read
  statuses: write
  pull-requests: write

# A newer push ends a pull request's run. Every commit of the branch is measured.
concurrency:
  group: kernelgauge-${{{{ github.event.pull_request.number || github.sha }}}}
  cancel-in-progress: true

jobs:
  kernels:
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 100 # the ancestors lead to the baseline
          persist-credentials: false
          submodules: {"recursive" if self.has_submodules else "false"}
      - name: Install
        env:
          KERNELGAUGE_PACKAGE: ${{{{ vars.KERNELGAUGE_PACKAGE }}}}
        run: |
{indent(self._install(), " " * 10)}
      - name: Measure
        env:
          KERNELGAUGE_SERVER: ${{{{ {server} }}}}
          KERNELGAUGE_TOKEN: ${{{{ secrets.KERNELGAUGE_TOKEN }}}}
        run: |
          # A fork has no token, so its results are judged from files.
          [ "$KERNELGAUGE_TOKEN" ] || unset KERNELGAUGE_SERVER
{indent(self._measure(' --output "$RUNNER_TEMP/kernelgauge-{}.json"'), " " * 10)}
      - name: Check
        env:
          KERNELGAUGE_SERVER: ${{{{ {server} }}}}
          KERNELGAUGE_TOKEN: ${{{{ secrets.KERNELGAUGE_TOKEN }}}}
          GITHUB_TOKEN: ${{{{ github.token }}}}
        run: |
          [ "$KERNELGAUGE_TOKEN" ] || set -- {self._results()}
{indent(self._check(' "$@"'), " " * 10)}
"""

    def gitlab(self) -> str:
        script = "\n".join(
            [self._install(), self._measure(), self._check(' --summary "$CI_PROJECT_DIR/kernelgauge.md"')]
        )
        return f"""\
# Needs a runner with a GPU and torch, and the CI/CD variables KERNELGAUGE_SERVER and KERNELGAUGE_TOKEN.
kernelgauge:
  stage: test
  tags: [gpu]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "100" # the ancestors lead to the baseline
    GIT_SUBMODULE_STRATEGY: {"recursive" if self.has_submodules else "none"}
  script:
    - |
{indent(script, " " * 6)}
  artifacts:
    when: always
    expose_as: kernelgauge
    paths: [kernelgauge.md]
"""

    def buildkite(self) -> str:
        script = "\n".join([self._install(), self._measure(), self._check()]).replace("$", "$$")
        return f"""\
# Needs an agent with a GPU and torch, whose environment hook exports KERNELGAUGE_SERVER and KERNELGAUGE_TOKEN.
steps:
  - label: kernelgauge
    agents:
      queue: gpu
    command: |
{indent(script, " " * 6)}
"""

    def _install(self) -> str:
        otherwise = f"-{source}" if (source := _own_source()) else "?set it to a wheel or git URL"
        package = f"${{KERNELGAUGE_PACKAGE:{otherwise}}}"
        ours = f"python3 -c 'import kernelgauge_cli' 2> /dev/null || python3 -m pip install \"{package}\""
        return "\n".join([*(line for one in self.packages for line in one.install_commands()), ours])

    def _measure(self, output: str = "") -> str:
        """One command's lack of results must not hide behind the other's, so only a lone one may fail in any way."""
        tolerance = "true" if len(self.commands) == 1 else "[ $? = 1 ]"
        if output and len(self.commands) > 1:  # a fork's upload may be refused, and its check needs each file
            tolerance += ' || [ -z "$KERNELGAUGE_TOKEN" ]'
        lines = [
            self._kernelgauge(f"{one} --changed{output.format(one)}") + f" || {tolerance}" for one in self.commands
        ]
        return "\n".join(["# The check decides about failed cells: one that fails at the base too passes.", *lines])

    def _kernelgauge(self, arguments: str) -> str:
        command = f"python3 -m kernelgauge_cli {arguments}"
        return command if self.folder == "." else f"(cd {shlex.quote(self.folder)} && {command})"

    def _results(self) -> str:
        return " ".join(f'--results "$RUNNER_TEMP/kernelgauge-{command}.json"' for command in self.commands)

    def _check(self, more: str = "") -> str:
        advice = "# Remove --report-only once you trust the verdicts."
        return f"{advice}\n" + self._kernelgauge(f"check --remeasure --report-only{more}")


def _own_source() -> str | None:
    """Return what pip installs this very version from, if it came from a repository on the web."""
    with suppress(metadata.PackageNotFoundError, ValueError, KeyError):
        origin = json.loads(metadata.distribution("kernelgauge").read_text("direct_url.json") or "{}")
        source = f"git+{web_url(origin['url'])}@{origin['vcs_info']['commit_id']}"
        if web_url(origin["url"]) and shlex.quote(source) == redact(source):
            return source
    return None
