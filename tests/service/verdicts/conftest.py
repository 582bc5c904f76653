import pytest

from tests.support.histories import configure, store_at_once


@pytest.fixture
def gate(sqlite_server):
    def ask(past, *runs, **settings):
        store_at_once(sqlite_server, past)
        configure(sqlite_server, **settings)
        unstored = sqlite_server.post("/gate", json={"runs": runs})
        assert unstored.status_code == 200, unstored.text
        assert len(sqlite_server.items("/runs")) == len(past)
        sqlite_server.store(*runs)
        stored = sqlite_server.json("/gate", commit=runs[0]["commit"]["sha"])
        assert without_series_ids(stored) == without_series_ids(unstored.json())
        return stored

    return ask


def without_series_ids(answer):
    findings = [f | {"cells": [cell | {"series_id": 0} for cell in f["cells"]]} for f in answer["findings"]]
    return answer | {"findings": findings}
