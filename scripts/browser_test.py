"""Drives the console in Chromium on `demo --serve`, and checks what reached the catalog.

Usage: browser_test.py BINARY [--screenshots FOLDER]
"""

import argparse
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

import history
from harness import running
from measure_http import after_first_pass
from playwright.sync_api import Page, expect, sync_playwright

DRIVERS = "urn:li:dataset:(urn:li:dataPlatform:snowflake,taxi.drivers,PROD)"
MARKUP = "<img src=x> & 'quotes'"
THEMES: list[Literal["light", "dark"]] = ["light", "dark"]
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


def go_to(page: Page, section: str) -> None:
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()


def look(page: Page, screenshots: Path | None, label: str, name: str) -> None:
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    page.wait_for_load_state()
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), f"{name} overflows: {label}"
    if screenshots:
        page.screenshot(path=screenshots / f"{label}-{name}.png", full_page=True)


def visit_every_page(page: Page, screenshots: Path | None, label: str) -> None:
    for section in SECTIONS:
        go_to(page, section)
        look(page, screenshots, label, section.lower())
    go_to(page, "Models")
    page.get_by_role("link", name="trip_risk").click()
    look(page, screenshots, label, "model")
    page.locator(".node", has_text="taxi.trip_features").click()
    look(page, screenshots, label, "dataset")
    page.get_by_role("link", name="Details").click()
    look(page, screenshots, label, "incident")


def visit_the_history(page: Page, screenshots: Path | None, label: str) -> None:
    """On the 90 days that history.py plays."""
    go_to(page, "Models")
    page.get_by_role("link", name="Churn risk").click()
    performance = page.locator(".performance")
    for words in ("It has lost about", "v2", "Predictions by day", "cost of each feature", "country = DE"):
        expect(performance).to_contain_text(words)
    expect(performance.locator(".mark.loss")).to_have_count(2)
    look(page, screenshots, label, "performance")
    performance.locator(".mark.loss circle").last.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("resolved")
    expect(page.locator(".timeline")).to_contain_text("distribution recovered")
    look(page, screenshots, label, "resolved")
    page.locator(".card > header").get_by_role("link", name="shop.orders").first.click()
    expect(page.locator(".map a").first).to_have_attribute("title", re.compile("Failing: 6 days"))
    look(page, screenshots, label, "map")
    page.locator(".map a").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("amount")
    look(page, screenshots, label, "column")


def test_history(binary: str, page: Page, screenshots: Path | None) -> None:
    command = [binary, "watch", "--catalog", "catalog.json", "--listen", "127.0.0.1:0"]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log.txt")).open("wb") as errors:
        history.build(binary, Path(folder))
        with running(command, cwd=folder, env={}, stderr=errors) as watch:
            page.goto(f"http://127.0.0.1:{after_first_pass(watch, log).connection.port}")
            for width in (390, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                for theme in THEMES:
                    page.emulate_media(color_scheme=theme)
                    visit_the_history(page, screenshots, f"{width}-{theme}")
            page.goto("about:blank")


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
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        parser.error("install Chromium, or set CHROMIUM to its path")
    expect.set_options(timeout=30_000)
    errors: list[str] = []
    with demo(args.binary) as (url, folder), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        # Whatever the Content-Security-Policy blocks is reported here.
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(url)
        page.set_viewport_size({"width": 390, "height": 800})
        page.emulate_media(color_scheme="dark")
        visit_every_page(page, args.screenshots, "phone")
        page.set_viewport_size({"width": 1280, "height": 800})
        page.emulate_media(color_scheme="light")
        visit_every_page(page, args.screenshots, "desktop")
        search_by_keyboard_and_accept(page, folder)
        silence_and_lift(page)
        review_proposals(page, folder)
        test_history(os.path.abspath(args.binary), page, args.screenshots)
    assert not errors, errors
    print("the console passed")


if __name__ == "__main__":
    main()
