"""Takes the README's screenshots of the overview and of an alert, from the demo's recordings."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from demo import PROJECT, RECORDINGS, load_recordings, serving
from playwright.sync_api import Page, sync_playwright

from kernelgauge.client import Client

WIDTH = 1280
SCALE = 1.5


def take(page: Page, url: str, last_part: str, path: Path) -> None:
    """From the top of the page to the end of `last_part`."""
    page.goto(url)
    page.locator("figure:not([data-drawn])").first.wait_for(state="detached")
    box = page.locator(last_part).bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 14}
    page.screenshot(path=path, clip=clip, full_page=True)
    print(f"Wrote {path}, {path.stat().st_size // 1000} kB.")


def how_telling(alert: dict[str, Any]) -> tuple[bool, bool, bool, float]:
    """Best is a confirmed alert that has a cause, and whose summary names a slice of shapes."""
    has_cause = bool(alert["diagnosis"] and alert["diagnosis"]["causes"])
    return has_cause, alert["status"] == "confirmed", " for " in alert["summary"], alert["change"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, default=RECORDINGS, help="in place of the shipped ones")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/images", metavar="FOLDER")
    options = parser.parse_args()
    if not options.recordings:
        sys.exit("There is no recording; make one with scripts/record_demo.py.")
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as state, serving(Path(state), 0) as (url, _), sync_playwright() as playwright:
        load_recordings(url, options.recordings)
        with Client(url, PROJECT) as client:
            found = client.items("/alerts", {"kind": "regression", "open": True})
            shown = max((client.get(f"/alerts/{alert['id']}") for alert in found), key=how_telling)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=SCALE)
        take(page, client.dashboard_url, ".card:has(.strips)", options.output / "overview.png")
        take(page, f"{client.dashboard_url}/alerts/{shown['id']}", "#history", options.output / "alert.png")


if __name__ == "__main__":
    main()
