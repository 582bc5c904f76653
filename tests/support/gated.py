"""A repository whose main line is measured, a pull request to it, and the environments of CI jobs."""

import json
from dataclasses import dataclass

from tests.support.git import ScratchRepository
from tests.support.github import REPOSITORY, WORKFLOW_TOKEN
from tests.support.histories import measured, store_at_once
from tests.support.servers import PROJECT


@dataclass
class Gated:
    """`repository` has the merge of pull request 7 checked out, as GitHub gives it to a job."""

    repository: ScratchRepository
    server: object
    base: str
    head: str
    merge: str

    @classmethod
    def create(cls, path, server, files=None, changes=None, run_of=measured):
        repository = ScratchRepository.create(path / PROJECT)
        line = [repository.commit(f"Commit {index}", None if index else files) for index in range(8)]
        runs = [run_of(i, on={"sha": sha, "parents": line[:i][-1:]}) for i, sha in enumerate(line)]
        store_at_once(server, runs)
        repository.git("switch", "--create", "topic")
        head = repository.commit("A proposal", changes)
        repository.git("switch", "--detach", "main")
        return cls(repository, server, line[-1], head, repository.merge("topic"))

    def proposal(self, factor=1.0, *, at=None, run_of=measured, **fields):
        on = {"sha": at or self.merge, "parents": [self.base], "branch": "topic"}
        request = {"number": 7, "head": self.head, "base": self.base}
        return run_of(100, factor, on=on, purpose="pull_request", pull_request=request, **fields)

    @property
    def access(self):
        return {"KERNELGAUGE_SERVER": self.server.url, "KERNELGAUGE_PROJECT": PROJECT}

    def github_job(self, github, token=WORKFLOW_TOKEN):
        github.heads[7] = self.head
        folder = self.repository.path.parent
        request = {"number": 7, "head": {"sha": self.head, "ref": "topic"}, "base": {"sha": self.base, "ref": "main"}}
        (folder / "event.json").write_text(json.dumps({"pull_request": request}))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": github.url,
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": token,
            "GITHUB_RUN_ID": "1",
            "GITHUB_SHA": self.merge,
            "GITHUB_REF": "refs/pull/7/merge",
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "RUNNER_TEMP": str(folder),
        }

    @property
    def summary(self):
        return (self.repository.path.parent / "summary.md").read_text()
