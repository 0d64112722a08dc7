"""Uses the console in Chromium while tables break and DataHub goes down, on the stand-in for DataHub.

Usage: browser_live_test.py BINARY STAND_IN [--screenshots FOLDER]

Four pages stay open through one story: a phone and a desktop, each light and dark.
"""

import argparse
import os
import re
import shlex
import subprocess
import tempfile
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import browser_charts
import browser_estate as estate
import history
from browser_views import DESKTOP, PATIENCE_SECONDS, PHONE, THEMES, View, go_to, views
from harness import StandIn, running, serving, wait_until, write_catalog
from playwright.sync_api import Page, expect

TOKEN = "short"
MOST_GUESSES = 20


@dataclass
class Console:
    binary: str
    folder: Path
    datahub: StandIn
    views: list[View]
    url: str = ""

    @property
    def environment(self) -> dict[str, str]:
        return {"DATAHUB_GMS_URL": self.datahub.url, "DATAHUB_TIMEOUT_SECONDS": "3", "PATH": os.environ["PATH"]}

    def run(self, *arguments: str) -> None:
        done = subprocess.run([self.binary, *arguments], cwd=self.folder, env=self.environment, capture_output=True)
        assert done.returncode in (0, 1), done

    @contextmanager
    def watching(self, **settings: str) -> Iterator[None]:
        command, log = [self.binary, "watch", "--interval", "1s", "--listen", "127.0.0.1:0"], self.folder / "watch.log"
        with (
            log.open("wb") as output,
            running(command, cwd=self.folder, env=self.environment | settings, stderr=output),
        ):
            until(lambda: "listening on" in log.read_text())
            self.url = re.findall(r"listening on (\S+)", log.read_text())[0]
            yield

    def api(self, path: str) -> Any:
        return StandIn(self.url).call(f"/api/v1/{path}")

    def each(self, path: str | None = None) -> Iterator[tuple[View, Page]]:
        """Every view, at `path` or else where it was left."""
        for view in self.views:
            if path:
                view.page.goto(self.url + path)
            yield view, view.page

    def refreshed(self) -> Iterator[tuple[View, Page]]:
        for view, page in self.each():
            view.refresh()
            yield view, page

    @contextmanager
    def broken(self, model: str) -> Iterator[None]:
        """Drops a column of the table that the model reads, and puts it back at the end."""
        urn = estate.table(f"{model}.step0")
        with self.datahub.columns(urn) as columns:
            dropped = columns.pop()
        until(lambda: self.api(f"models/{model}")["status"] == "failing")
        yield
        with self.datahub.columns(urn) as columns:
            columns.append(dropped)


def until(is_so: Callable[[], object]) -> None:
    wait_until(is_so, PATIENCE_SECONDS)


def page_of(model: str) -> str:
    return f"/model?{urllib.parse.urlencode({'urn': estate.model(model)})}"


def search(page: Page, words: str) -> None:
    page.get_by_role("searchbox").fill(words)
    with page.expect_navigation():
        page.get_by_role("searchbox").press("Enter")


def silence_for_two_hours_and_lift(view: View, name: str) -> None:
    page = view.page
    page.get_by_text("Silence…").first.click()
    page.get_by_label("For").fill("2h")
    page.get_by_label("Reason").fill("a backfill")
    page.get_by_label("Reason").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Silenced")
    [end] = re.findall(r"until (.*) UTC: a backfill", page.locator("form.banner").inner_text())
    left = datetime.fromisoformat(end).replace(tzinfo=UTC) - datetime.now(UTC)
    assert abs(left - timedelta(hours=2)) < timedelta(minutes=2), left
    view.look(name)
    page.get_by_role("button", name="Lift").click()
    expect(page.get_by_role("status")).to_contain_text("lifted")
    page.wait_for_load_state()
    page.go_back()
    expect(page.get_by_role("status")).to_have_count(0)
    expect(page.locator("form.banner")).to_have_count(0)


def a_search_finds_an_owners_models(console: Console) -> None:
    for view, page in console.each("/models"):
        view.look("models")
        for words, models, owner in [
            ("ml", ["pricing"], "Applied Science"),
            ("ann", ["routing"], "Ann Lee"),
            ("Joanna Smith", ["demand", "fraud"], "Joanna Smith"),
        ]:
            search(page, words)
            expect(page.locator("td.lead b")).to_have_text(models)
            expect(page.locator("td.owners:visible")).to_have_text([owner] * len(models))


def a_search_box_in_use_stops_no_refresh(console: Console) -> None:
    faults = console.api("status")["faults"]
    for _, page in console.each("/models"):
        page.get_by_role("searchbox").fill("half typed")
        expect(page.locator(".top .count")).to_have_text(str(faults))
    with console.broken("pricing"):
        for _, page in console.refreshed():
            expect(page.locator("tr", has_text="pricing").locator(".pill")).to_have_text("failing")
            expect(page.get_by_role("searchbox")).to_be_focused()
            expect(page.get_by_role("searchbox")).to_have_value("half typed")
            expect(page.locator(".top .count")).to_have_text(str(faults + 1))


def an_open_row_and_a_swiped_graph_stop_no_refresh(console: Console) -> None:
    for _, page in console.each(page_of("routing")):
        expect(page.locator("h1 .pill")).to_have_text("ok")
        for region in ("emea", "apac"):
            expect(page.locator(".node text", has_text=region)).to_have_count(1)
        page.locator(".graph").scroll_into_view_if_needed()
        expect(page.locator(".node.strong")).to_be_in_viewport(ratio=0.99)
        page.locator(".asset summary").first.click()
        page.locator(".graph").evaluate("graph => graph.scrollLeft = 40")
    with console.broken("routing"):
        for view, page in console.refreshed():
            expect(page.locator("h1 .pill")).to_have_text("failing")
            expect(page.locator(".asset[open]")).to_have_count(1)
            expect(page.locator(".graph")).to_have_js_property("scrollLeft", 40)
            view.look("model")


def an_open_menu_pauses_the_page_and_says_so(console: Console) -> None:
    for _, page in console.each(page_of("fraud")):
        page.get_by_text("Silence…").first.click()
        page.get_by_label("Reason").fill("a backfill")
    with console.broken("fraud"):
        for view, page in console.refreshed():
            expect(page.locator(".pulse")).to_contain_text("Paused")
            expect(page.get_by_role("alert")).to_contain_text("has changed")
            expect(page.get_by_label("Reason")).to_have_value("a backfill")
            view.look("paused")
            page.keyboard.press("Escape")
            view.refresh()
            expect(page.locator("h1 .pill")).to_have_text("failing")
            expect(page.get_by_role("alert")).to_have_count(0)


def an_incident_takes_a_silence_and_its_link_outlives_it(console: Console) -> None:
    with console.broken("demand"):
        [fault] = console.api("incidents?model=demand")["incidents"]
        assert console.datahub.call("/_double/dump/incident")[fault["incident"]]
        for view, page in console.each(link := f"/incidents/{fault['id']}"):
            expect(page.locator(".story")).to_contain_text(fault["incident"])
            view.look("incident")
            silence_for_two_hours_and_lift(view, "silenced")
    until(lambda: console.api("models/demand")["status"] == "ok")
    for view, page in console.each(link):
        expect(page.locator("h1 .pill")).to_have_text("resolved")
        expect(page.locator(".heading .facts")).to_contain_text(re.compile(r"began \d.*ended \d", re.DOTALL))
        expect(page.locator(".timeline")).to_contain_text("schema recovered")
        go_to(page, "Incidents")
        page.get_by_role("link", name="Resolved incidents").click()
        expect(page.locator(".title", has_text="demand.step0")).to_have_count(1)
        view.look("resolved-list")


def the_audit_trail_finds_a_table_by_name(console: Console) -> None:
    for view, page in console.each("/audit"):
        search(page, "demand.step0")
        expect(page.locator("tbody")).to_contain_text("a backfill")
        assert set(page.locator("td.lead").all_inner_texts()) == {"demand.step0"}
        view.look("audit")


def the_command_on_the_docs_page_makes_a_document_fresh(console: Console) -> None:
    urn = estate.table(estate.DOCUMENTED)
    with console.datahub.columns(urn) as columns:
        columns[estate.COLUMNS.index("total")]["fieldPath"] = "net_total"
    until(lambda: console.api("docs?verdict=stale")["total"])
    for view, page in console.each("/docs"):
        expect(page.locator(".items .pill")).to_have_text("stale")
        view.look("docs")
    console.run(*shlex.split(page.locator(".command").inner_text())[1:])
    assert "`net_total`" in console.datahub.aspect(urn, "editableDatasetProperties")["description"]
    until(lambda: console.api("docs?verdict=fresh")["total"])
    for _, page in console.refreshed():
        expect(page.locator(".items .pill")).to_have_text("fresh")


def a_partly_failed_decision_says_what_became_of_each(console: Console) -> None:
    contested, settled = estate.CORRECTED
    for view, page in console.each("/proposals"):
        expect(page.locator(".proposal")).to_have_count(2)
        page.get_by_label("Tick all").check()
        view.look("proposals")
    console.datahub.write(estate.table(contested), "editableSchemaMetadata", estate.described_by_a_person("A suburb"))
    for view, page in console.each():
        page.get_by_role("button", name="Approve ticked").click()
        expect(page.get_by_role("alert")).to_contain_text("1 of 2 proposals applied")
        view.look("partly-failed")
        expect(page.locator(".proposal", has_text=contested).locator(".present")).to_contain_text("A suburb")
        expect(page.locator(".proposal", has_text=settled).locator(".flag")).to_contain_text("applied")
    assert "billing address" in str(console.datahub.aspect(estate.table(settled), "editableSchemaMetadata"))


def an_unknown_address_gets_a_page(console: Console) -> None:
    for view, page in console.each("/no/such/page"):
        expect(page.get_by_role("heading")).to_have_text("There is no such page")
        expect(page.get_by_role("link", name="Overview")).to_be_visible()
        view.look("missing")


def dependencies_give_the_cause(console: Console, cause: str) -> None:
    until(lambda: cause in str(console.api("status")["dependencies"][0]["last_error"]))
    for view, page in console.each("/dependencies"):
        expect(page.locator("tbody tr").first.locator(".pill")).to_have_text("failing")
        expect(page.locator("tbody tr").first).to_contain_text(cause)
        view.look("dependencies")


def an_outage_shows_at_once_and_takes_a_silence(console: Console, stop_datahub: Callable[[], object]) -> None:
    for _, page in console.each(page_of("pricing")):
        expect(page.locator("h1 .pill")).to_have_text("ok")
        page.locator(".asset summary").first.click()
    console.datahub.call("/_double/faults", {"kind": 403, "fraction": 1})
    until(lambda: console.api("status")["failure"])
    for view, page in console.refreshed():
        expect(page.get_by_role("alert")).to_contain_text("A pass failed")
        expect(page.locator("h1 .pill")).to_have_text("unknown")
        view.look("outage")
    dependencies_give_the_cause(console, "denied access")
    stop_datahub()
    for view, page in console.each(page_of("pricing")):
        silence_for_two_hours_and_lift(view, "silenced-in-an-outage")
        go_to(page, "Models")
        expect(page.locator("td .pill.unknown")).to_have_count(len(estate.OWNERS))
    dependencies_give_the_cause(console, "refused")


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Access token").fill(token)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()


def a_restart_in_an_outage_keeps_the_history(console: Console) -> None:
    for view, page in console.each("/incidents/resolved"):
        sign_in(page, TOKEN)
        expect(page.get_by_role("alert")).to_contain_text("A pass failed")
        expect(page.locator(".title", has_text="demand.step0")).to_have_count(1)
        go_to(page, "Overview")
        expect(page.locator("tbody tr")).to_have_count(len(estate.OWNERS) + 1)
        view.look("restarted")


def too_many_wrong_tokens_get_a_page(console: Console) -> None:
    for guess in range(MOST_GUESSES):
        console.views[0].page.request.post(f"{console.url}/sign-in", form={"token": f"wrong {guess}"})
    for view, page in console.each():
        page.get_by_role("button", name="Sign out").click()
        sign_in(page, "wrong again")
        expect(page.get_by_role("alert")).to_contain_text("Too many wrong tokens")
        view.look("too-many-tokens")


def prepare(console: Console) -> None:
    history.play(console.binary, console.folder, ["--model", history.MODEL], console.environment, history.EVENTFUL)
    estate.write_migration(console.folder)
    console.run("propose", "--audit")
    console.run("docs", "verify-doc", estate.table(estate.DOCUMENTED))


def read_the_reports(console: Console) -> None:
    estate.write_samples(console.folder)
    console.run("drift", "reference.csv", "current.csv", "--html", "drift.html")
    columns = ["--prediction=score", "--label=churned", "--on=id", "--time-column=at", "--segment=country"]
    console.run("performance", "log/4?.csv", "log/8?.csv", "--labels=labels/", *columns, "--html=performance.html")
    for view in console.views:
        browser_charts.read_the_drift_report(view, console.folder / "drift.html")
        browser_charts.read_the_performance_report(view, console.folder / "performance.html")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("stand_in")
    parser.add_argument("--screenshots", type=Path)
    args = parser.parse_args()
    kinds = product([PHONE, DESKTOP], THEMES)
    with tempfile.TemporaryDirectory() as name, ExitStack() as uptime, views(kinds, args.screenshots) as opened:
        write_catalog(catalog := Path(name, "catalog.json"), estate.aspects())
        console = Console(args.binary, Path(name), uptime.enter_context(serving(args.stand_in, catalog)), opened)
        assert not console.datahub.call("/_double/state")["refusedOnLoad"]
        prepare(console)
        read_the_reports(console)
        with console.watching():
            until(lambda: console.api("status")["models"]["ok"] == len(estate.OWNERS))
            for view, _ in console.each("/models"):
                browser_charts.follow_a_loss_to_its_column(view)
            a_search_finds_an_owners_models(console)
            an_incident_takes_a_silence_and_its_link_outlives_it(console)
            the_audit_trail_finds_a_table_by_name(console)
            a_search_box_in_use_stops_no_refresh(console)
            an_open_row_and_a_swiped_graph_stop_no_refresh(console)
            an_open_menu_pauses_the_page_and_says_so(console)
            the_command_on_the_docs_page_makes_a_document_fresh(console)
            a_partly_failed_decision_says_what_became_of_each(console)
            an_unknown_address_gets_a_page(console)
            an_outage_shows_at_once_and_takes_a_silence(console, uptime.close)
        with console.watching(DATAFORGE_TOKEN=TOKEN):
            a_restart_in_an_outage_keeps_the_history(console)
            too_many_wrong_tokens_get_a_page(console)
    print("the live console passed")


if __name__ == "__main__":
    main()
