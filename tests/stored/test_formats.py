"""What users have stored must open whole. Each format_* folder holds what one version wrote, and never changes."""

import gzip
import json
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, func, insert, select

from kernelgauge.document.parsing import dump_document, parse_document
from kernelgauge_runners.delivery.spool import Spool, read_spooled
from kernelgauge_service.storage.database import Database
from tests.support.commands import kernelgauge
from tests.support.fixtures import DATABASES
from tests.support.histories import configure, history, verdicts
from tests.support.servers import server_in_thread

pytestmark = pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format_*")), ids=lambda f: f.name)


def only_what_was_in(old, new):
    """A later version may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: only_what_was_in(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(only_what_was_in, old, new))
    return new


def copy_unmigrated(source_url, target_url):
    """The same rows in PostgreSQL, in the tables of the version that wrote them."""
    old, new = MetaData(), MetaData()
    with (
        closing(Database(source_url)) as file,
        closing(Database(target_url)) as postgres,
        file.read() as source,
        postgres.write() as target,
    ):
        old.reflect(source)
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(files("kernelgauge_migrations")))
        command.upgrade(config, source.scalar(select(old.tables["alembic_version"])))
        new.reflect(target, only=lambda name, _: name != "alembic_version")
        for table in new.sorted_tables:
            for row in source.execute(select(old.tables[table.name])).mappings():
                target.execute(insert(table), {name: value for name, value in row.items() if value is not None})
            if (ids := table.autoincrement_column) is not None:
                target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, ids.name), func.max(ids))))


@pytest.fixture(params=[*DATABASES, pytest.param("import", marks=pytest.mark.postgres)])
def old_database(request, folder, tmp_path):
    file = tmp_path / "kernelgauge.db"
    file.write_bytes(gzip.decompress((folder / "kernelgauge.db.gz").read_bytes()))
    if request.param == "sqlite":
        return f"sqlite:///{file}"
    url = request.getfixturevalue("postgres").create_database()
    if request.param == "import":
        assert kernelgauge("db", "import", file, "--db", url).stderr == ""
    else:
        copy_unmigrated(f"sqlite:///{file}", url)
    return url


def test_a_database_gives_the_same_answers_and_its_history_goes_on(folder, old_database):
    recorded = json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))
    with server_in_thread(old_database) as server:
        server.project.headers.update(recorded["headers"])
        for path, answer in recorded["get"].items():
            assert only_what_was_in(answer, server.get(path).json()) == answer, path

        assert server.post("/runs", content=(folder / "run.json").read_bytes()).status_code == 200
        server.store(*history(range(13, 19), {13: 1.1, 15: 1.0}))
        configure(server)

        assert verdicts(server) == [(9, "regression", "recovered")]
        (before,), (after,) = recorded["get"]["/alerts"]["items"], server.items("/alerts")
        assert (after["id"], after["triage"]) == (before["id"], "acknowledged")
        assert len(server.items("/series")) == len(recorded["get"]["/series"]["items"])


def test_a_run_document_loses_no_field(folder):
    text = (folder / "run.json").read_bytes()
    assert only_what_was_in(json.loads(text), json.loads(dump_document(parse_document(text)))) == json.loads(text)


def test_a_spooled_run_can_be_sent(folder, sqlite_server):
    (path,) = Spool(folder / "spool").pending()
    run = read_spooled(path)
    assert (run.server, run.project) == ("https://kernelgauge.example.com", "kernels")
    sqlite_server.store(json.loads(run.document_json))
