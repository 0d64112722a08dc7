"""Reads the pages with charts: the console on the 90 days that history.py plays, and the HTML reports."""

import re
from pathlib import Path

import browser_estate as estate
from browser_views import View
from playwright.sync_api import expect


def follow_a_loss_to_its_column(view: View) -> None:
    """From the list of models."""
    page = view.page
    page.get_by_role("link", name="Churn risk").click()
    performance = page.locator(".performance")
    for words in ("It has lost about", "v2", "Predictions by day", "cost of each feature", "country = DE"):
        expect(performance).to_contain_text(words)
    expect(performance.locator(".figures dt")).to_contain_text(["Reference", "Measured", "Estimated"])
    expect(performance.locator(".mark.loss")).to_have_count(2)
    view.look("performance")
    performance.locator(".mark.loss circle").last.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("resolved")
    expect(page.locator(".timeline")).to_contain_text("distribution recovered")
    view.look("resolved")
    page.locator(".card > header").get_by_role("link", name="shop.orders").first.click()
    expect(page.locator(".map a").first).to_have_attribute("title", re.compile("Failing: 6 days"))
    expect(page.locator(".map a:has(.loss) span")).to_have_text(["amount"])
    view.look("map")
    page.locator(".map a").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("amount")
    expect(page.locator(".chart", has_text="PSI by day").locator(".band.alarm")).to_be_visible()
    view.look("column")


def read_the_drift_report(view: View, report: Path) -> None:
    page = view.page
    page.goto(report.as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text("11 of 30 columns drifted")
    assert sorted(page.locator(".verdicts code").all_inner_texts()) == sorted(estate.DRIFTED)
    expect(page.locator(".verdicts li")).to_have_text([re.compile(r"feature_\d+ \w")] * len(estate.DRIFTED))
    expect(page.locator(".verdicts")).to_be_in_viewport(ratio=1)
    plan = page.locator("details", has=page.get_by_text("plan", exact=True))
    plan.locator("summary").click()
    assert sorted(plan.locator("th").all_inner_texts()) == estate.LONG_LABELS
    view.look("drift-report")


def read_the_performance_report(view: View, report: Path) -> None:
    page = view.page
    page.goto(report.as_uri())
    expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile("has lost about .* through amount"))
    expect(page.locator(".tiles dt")).to_have_text(["Reference AUC", "Measured AUC", "Estimated AUC"])
    expect(page.locator(".verdicts code")).to_have_text(["amount"])
    expect(page.locator(".verdicts")).to_be_in_viewport(ratio=1)
    expect(page.locator(".chart")).to_contain_text("Measured AUC, by day")
    view.look("performance-report")
