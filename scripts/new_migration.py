"""Write the Alembic revision that takes the migrations to today's tables: `new_migration.py "Add jobs"`."""

import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.runtime.migration import MigrationContext

from kernelgauge_service.storage.migrate import open_database
from kernelgauge_service.storage.tables import UtcTime, metadata

VERSIONS = Path(__file__).parents[1] / "migrations/kernelgauge_migrations/versions"
TEMPLATE = '''"""{title}."""

import sqlalchemy as sa
from alembic import op

revision = "{revision}"
down_revision = {previous!r}


def upgrade() -> None:
{body}
'''


def render_item(kind: str, item: object, _context: object) -> str | bool:
    # Revisions must not import the service, whose types may change after them.
    return "sa.DateTime()" if kind == "type" and isinstance(item, UtcTime) else False


def main(title: str) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(f"sqlite:///{folder}/scratch.db")) as database,
        database.read() as connection,
    ):
        context = MigrationContext.configure(connection)
        previous = context.get_current_revision()
        operations = produce_migrations(context, metadata).upgrade_ops
    if operations is None or operations.is_empty():
        sys.exit("The migrations already match the tables.")
    code = render_python_code(operations, render_item=render_item)
    body = "\n".join(line for line in code.splitlines() if "# ###" not in line)
    revision = f"{int(previous or 0) + 1:04}"
    path = VERSIONS / f"{revision}_{re.sub(r'[^a-z0-9]+', '_', title.lower())}.py"
    path.write_text(TEMPLATE.format(title=title, revision=revision, previous=previous, body=body))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)
    print(path)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
