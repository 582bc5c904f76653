"""An agent that speaks the protocol and measures nothing: its answers come from a function of the commit."""

from datetime import timedelta

from sqlalchemy import update

from kernelgauge.compare.paired import Round, judge_rounds
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Result
from kernelgauge.jobs import Report
from kernelgauge_service.storage.tables import job_attempts, now
from tests.support.documents import H100, commit, result, sha
from tests.support.histories import chain, is_hit, number
from tests.support.waiting import eventually


class ScriptedAgent:
    def __init__(self, server, gpu=H100, name="scripted", headers=None, card="GPU-first"):
        self.server, self.gpu, self.headers, self.card = server, gpu, headers, card
        registered = self.post("/agents", {"name": name, "version": "0", "cards": [{"gpu": gpu, "uuid": card}]})
        assert registered.status_code == 201, registered.text
        self.id = registered.json()["id"]

    def post(self, path, body, **params):
        return self.server.post(path, json=body, headers=self.headers, params=params)

    def lease(self):
        """The next order, or None once nothing that is being judged could lead to one."""

        def settled():
            answer = self.post(f"/agents/{self.id}/lease", {"gpus": [self.gpu]})
            assert answer.status_code == 200, answer.text
            return answer.json() if answer.json()["order"] or not answer.json()["more"] else None

        return eventually(settled)["order"]

    def beat(self, order, **fields):
        return self.post(f"{_path(order)}/heartbeat", {"phase": "measuring", **fields})

    def report(self, order, outcome="done", **fields):
        report = Report(outcome=outcome, card=self.card, **fields)
        return self.post(f"{_path(order)}/report", report.model_dump(mode="json"))

    def post_run(self, order, document):
        return self.post("/runs", document, job=order["job"], attempt=order["attempt"])

    def leave(self):
        assert self.server.delete(f"/agents/{self.id}", headers=self.headers).status_code == 204

    def answer(self, order, factor, *, broken=(), everywhere=lambda _: 1, **fields):
        """`factor(commit number)` is how slow the histories' slice is, or the status of its cells."""
        ends = [number(order[side]) for side in ("base", "commit")]
        if any(end in broken for end in ends):
            return self.report(order, "unbuildable", message="The build exited with code 1.")
        effects = {Cell(c["benchmark"], c["params"], c["provider"]): c["min_effect"] for c in order["cells"]}
        sides = [[_result(cell, factor(end), everywhere(end)) for cell in effects] for end in ends]
        items = judge_rounds([Round(*sides)] * 8, self.gpu, effects.get).items
        return self.report(order, items=items, commits=[commit(end, **chain(end)) for end in ends], **fields)

    def drain(self, factor, **options):
        """Answer every order, and give the commit numbers that each step of an investigation compared."""
        compared = []
        while order := self.lease():
            if not order["explains"]:
                compared.append((number(order["base"]), number(order["commit"])))
            assert self.answer(order, factor, **options).status_code == 204
        return compared


def trigger(server, index, gpus=("H100",), headers=None, **fields):
    response = server.post("/jobs", json={"commit": sha(index), "gpus": list(gpus), **fields}, headers=headers)
    assert response.status_code == 201, response.text
    return [job["id"] for job in response.json()["items"]]


def lose_lease(server, job_id):
    """As if its agent had been silent for the length of a lease."""

    def is_taken_back():
        with server.database.write() as connection:
            leased = update(job_attempts).where(job_attempts.c.job_id == job_id, job_attempts.c.outcome.is_(None))
            return not connection.execute(leased.values(expires_at=now() - timedelta(seconds=1))).rowcount

    eventually(is_taken_back)


def _path(order):
    return f"/jobs/{order['job']}/attempts/{order['attempt']}"


def _result(cell, factor, everywhere):
    name = {"benchmark": cell.benchmark, "params": cell.params}
    factor = factor if is_hit(cell.params) else 1
    if isinstance(factor, str):
        return Result(**result(**name, status=factor))
    return Result(**result((4 + cell.params["batch_size"] * cell.params["dim"] / 1e5) * factor * everywhere, **name))
