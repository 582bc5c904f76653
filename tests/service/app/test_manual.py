import json
import re
from pathlib import Path

from kernelgauge.document import limits
from kernelgauge_service.catalog.access import PERMISSIONS_OF_ROLE

MANUAL = "".join((Path(__file__).parents[3] / "docs" / page).read_text() for page in ("api.md", "operating.md"))


def test_the_example_run_is_accepted(sqlite_server):
    sqlite_server.store(json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1]))

    assert [item["verdict"] for item in sqlite_server.items("/compare")] == ["failed", "unknown"]


def test_every_route_role_and_limit_is_in_the_manual(sqlite_server):
    paths = sqlite_server.http.get("/openapi.json").json()["paths"]
    routes = {path.removeprefix("/api/v1/projects/{project}") for path in paths} - {""}
    sizes = [f"{value:,}" for name, value in vars(limits).items() if isinstance(value, int) and name != "BODY_BYTES"]

    assert [route for route in routes if not re.search(rf"[` ]{re.escape(route)}[`?]", MANUAL)] == []
    for entry in (*sizes, f"{limits.BODY_BYTES // 2**20} MiB", *(f"`{role}`" for role in PERMISSIONS_OF_ROLE)):
        assert f"| {entry} |" in MANUAL
