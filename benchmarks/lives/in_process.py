"""The server's own functions on a SQLite file, without HTTP or threads."""

import tempfile
from contextlib import closing, contextmanager

from kernelgauge.document.parsing import validate_document
from kernelgauge_service.catalog.projects import get_project, project_transaction
from kernelgauge_service.paging import EVERYTHING
from kernelgauge_service.runs.analysis_queue import next_gpu
from kernelgauge_service.runs.ingest import store_run
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import metadata
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, list_alerts
from kernelgauge_service.verdicts.analysis.judge import judge_gpu

EVERY_STATUS = ("suspected", "confirmed", "recovered", "no longer measured", "dismissed")


class Project:
    def __init__(self, database, name):
        self.database, self.name = database, name

    def store(self, *documents):
        for document in documents:
            store_run(self.database, self.name, validate_document(document), document["id"])
        while (gpu_id := self._next_gpu()) is not None:
            judge_gpu(self.database, gpu_id)

    def _next_gpu(self):
        with self.database.read() as connection:
            return next_gpu(connection, [])

    def ask(self, question, *arguments, **options):
        with self.database.read() as connection:
            return question(connection, get_project(connection, self.name), *arguments, **options)

    def change(self, action):
        with project_transaction(self.database, self.name) as connection:
            return action(connection, get_project(connection, self.name))

    def alerts(self):
        return self.ask(list_alerts, AlertFilter(status=EVERY_STATUS), EVERYTHING).items


@contextmanager
def project(name="kernels"):
    with tempfile.TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/lives.db")) as database:
        with database.write() as connection:
            metadata.create_all(connection)
        yield Project(database, name)
