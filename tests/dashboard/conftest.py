from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.story import story
from tests.support.servers import server_in_thread

PATIENCE_MS = 90_000  # on a busy machine, plotly.js alone takes many seconds to load
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def storied(tmp_path_factory):
    """A server that holds the story. Tests share it, so one that triages takes its decision back."""
    with server_in_thread(f"sqlite:///{tmp_path_factory.mktemp('story')}/kernelgauge.db") as server:
        server.store(*story())
        yield server


@pytest.fixture(scope="module")
def context(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as shared:  # its cache keeps plotly.js
        shared.set_default_timeout(PATIENCE_MS)
        yield shared


@pytest.fixture
def problems():
    """Console errors, exceptions, dialogs and requests to other hosts. A test takes out the ones that it expects."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(context, problems):
    context.clear_cookies()
    with context.new_page() as tab:
        tab.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        tab.on("pageerror", problems.append)
        tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda r: urlsplit(r.url).hostname in ("127.0.0.1", None) or problems.append(r.url))
        yield tab
