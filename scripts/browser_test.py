"""Drives the console in Chromium on `demo --serve`, and checks what reached the catalog.

Usage: browser_test.py BINARY [--screenshots FOLDER]
"""

import argparse
import json
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from browser_views import DESKTOP, PHONE, View, go_to, views
from playwright.sync_api import Page, expect

DRIVERS = "urn:li:dataset:(urn:li:dataPlatform:snowflake,taxi.drivers,PROD)"
MARKUP = "<img src=x> & 'quotes'"
SECTIONS = ["Overview", "Models", "Incidents", "Docs", "Proposals", "Audit", "Dependencies"]


@contextmanager
def demo(binary: str) -> Iterator[tuple[str, Path]]:
    command = [binary, "demo", "--serve", "--listen", "127.0.0.1:0", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            started = json.loads(server.stdout.readline())
            yield started["url"], Path(started["folder"])
        finally:
            server.terminate()
    assert server.returncode == 0, "the demo did not stop cleanly"


def written(folder: Path, urn: str, aspect: str) -> Any:
    """An aspect as dataforge wrote it. A catalog of metadata files keeps its writes in the state."""
    with closing(sqlite3.connect(next(folder.rglob("state.db")))) as state:
        row = state.execute("SELECT body FROM records WHERE kind = 'catalog_write' AND id = ?", [urn]).fetchone()
    return json.loads(row[0])["aspects"].get(aspect, [0, None])[1] if row else None


def visit_every_page(view: View) -> None:
    page = view.page
    for section in SECTIONS:
        go_to(page, section)
        view.look(f"demo-{section.lower()}")
    go_to(page, "Models")
    page.get_by_role("link", name="trip_risk").click()
    view.look("demo-model")
    page.locator(".node", has_text="taxi.trip_features").click()
    view.look("demo-dataset")
    page.get_by_role("link", name="Details").click()
    view.look("demo-incident")


def search_by_keyboard_and_accept(page: Page, folder: Path) -> None:
    go_to(page, "Overview")
    expect(page.get_by_role("heading", level=1)).to_have_text("2 of 2 models at risk")
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("trip_r\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="trip_risk").click()
    expect(page.locator(".node", has_text="taxi.raw_trips")).to_contain_text("root cause · freshness")
    expect(page.locator(".edge.failing")).to_have_count(3)
    page.locator(".title", has_text="passenger_count").click()
    expect(page.locator(".timeline")).to_contain_text("commit 9f2c41e")
    incident = page.locator("code", has_text="urn:li:incident:").inner_text()
    assert written(folder, incident, "incidentInfo")["status"]["state"] == "ACTIVE"
    page.get_by_text("Accept…").click()
    page.get_by_role("button", name="Accept as the baseline").click()
    expect(page.get_by_role("status")).to_contain_text("Accepted")
    expect(page.locator(".items > li")).to_have_count(3)
    assert written(folder, incident, "incidentInfo")["status"]["state"] == "RESOLVED"
    page.get_by_role("link", name="Resolved incidents").click()
    page.locator(".title", has_text="passenger_count").click()
    expect(page.locator(".timeline")).to_contain_text("Accepted its")


def silence_and_lift(page: Page) -> None:
    go_to(page, "Incidents")
    page.locator(".title", has_text="taxi.raw_trips").click()
    expect(page.get_by_text("Accept…")).to_have_count(0)
    page.get_by_text("Silence…").click()
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_label("Reason").press("Enter")
    expect(page.locator("form.banner")).to_contain_text(MARKUP)
    expect(page.locator(".heading .flag")).to_have_text("silenced")
    page.get_by_role("button", name="Lift").click()
    expect(page.locator(".heading .flag")).to_have_count(0)
    go_to(page, "Audit")
    expect(page.locator("tbody")).to_contain_text(MARKUP)


def review_proposals(page: Page, folder: Path) -> None:
    def tagged() -> set[str]:
        fields = (written(folder, DRIVERS, "editableSchemaMetadata") or {}).get("editableSchemaFieldInfo", [])
        return {field["fieldPath"] for field in fields if field.get("globalTags", {}).get("tags")}

    go_to(page, "Docs")
    expect(page.locator(".items > li", has_text="taxi.staging_trips")).to_contain_text("stale")
    go_to(page, "Proposals")
    email = page.locator(".proposal", has_text="taxi.drivers.email")
    assert tagged() == set()
    email.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved")
    assert tagged() == {"email"}
    page.get_by_role("link", name="Applied").click()
    email.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_contain_text("Undone")
    assert tagged() == set()
    page.get_by_role("link", name="Held").click()
    page.get_by_label("Tick all").check()
    page.get_by_role("button", name="Approve ticked").click()
    expect(page.get_by_text("Nothing is waiting for a decision.")).to_be_visible()
    assert tagged() == {"phone"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--screenshots", type=Path)
    args = parser.parse_args()
    with demo(args.binary) as (url, folder), views([(PHONE, "dark"), (DESKTOP, "light")], args.screenshots) as both:
        for view in both:
            view.page.goto(url)
            visit_every_page(view)
        page = both[-1].page
        search_by_keyboard_and_accept(page, folder)
        silence_and_lift(page)
        review_proposals(page, folder)
    print("the console passed")


if __name__ == "__main__":
    main()
