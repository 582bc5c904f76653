"""Databases, servers and a browser, for any test."""

import os
import shutil

import pytest

from tests.support.postgres import Postgres, find_programs
from tests.support.requirements import missing
from tests.support.servers import server_in_thread

DATABASES = ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)]

# The headless shell comes first, since it opens a page in far less time.
_BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_CLOSED_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="session")
def postgres():
    with Postgres(find_programs() or missing("PostgreSQL")) as running:
        yield running


@pytest.fixture(params=DATABASES)
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/kernelgauge.db"
    return request.getfixturevalue("postgres").create_database(migrated="server" in request.fixturenames)


@pytest.fixture
def server(database_url):
    """An empty server, once on each database."""
    with server_in_thread(database_url) as running:
        yield running


@pytest.fixture
def sqlite_server(tmp_path):
    """For tests of a client, where the database makes no difference."""
    with server_in_thread(f"sqlite:///{tmp_path}/kernelgauge.db") as running:
        yield running


@pytest.fixture
def bytecode_on_demand(monkeypatch):
    """For a new environment: a module is compiled when it is first imported, neither sooner nor again."""
    monkeypatch.setenv("PIP_COMPILE", "false")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="module")  # Playwright's event loop must not outlive the tests that use it
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        candidates = [*map(shutil.which, _BROWSERS), playwright.chromium.executable_path]
        path = next((path for path in candidates if path and os.access(path, os.X_OK)), None) or missing("Chromium")
        with playwright.chromium.launch(executable_path=path, args=_CLOSED_NETWORK) as chromium:
            yield chromium
