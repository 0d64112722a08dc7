//! The terminal table and the HTML page.

use super::{
    csv, run, sandbox,
    time::{TIMED, days, intact, orders},
};
use crate::support::assert_contains;

#[test]
fn the_table_puts_the_worst_first_with_both_histograms() {
    let table = |seed, fault: bool| {
        csv("fine,slight,gross", 2000, seed, |_, i| {
            let (slight, gross) = if fault {
                (i % 4 / 3, "b")
            } else {
                (i % 2, "a")
            };
            format!("{},{slight},{gross}", i % 3)
        })
    };
    let shown = run(&sandbox(&table(1, false), &table(2, true)), &[])
        .exits(1)
        .stdout;
    let rows: Vec<Vec<&str>> = shown
        .lines()
        .skip(4)
        .take(3)
        .map(|line| line.split_whitespace().take(4).collect())
        .collect();
    assert_eq!(
        rows,
        [
            ["gross", "DRIFTED", "█·", "·█"],
            ["slight", "DRIFTED", "▅▅", "█▃"],
            ["fine", "ok", "███", "███"]
        ]
    );
    assert_contains(
        &shown,
        "\ngross: Looks like lost or renamed labels. Compare its",
    );
    assert!(shown.ends_with("2 of 3 columns drifted.\n"), "{shown}");
}

#[test]
fn the_page_stands_alone_and_shows_each_history() {
    let sandbox = sandbox(
        &orders(days(0..14), intact),
        &orders(days(14..16), |price| intact(price * 100.0)),
    );
    run(&sandbox, &[&TIMED[..], &["--html", "page.html"]].concat()).exits(1);
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert!(page.find("<code>price").unwrap() < page.find("<code>level").unwrap());
    let summary = page.split("</header>").next().unwrap();
    assert_contains(
        summary,
        "<code>price</code> values are about 100 times larger",
    );
    assert_contains(&page, "Looks like a change of unit. Ask its producer");
    assert_eq!(page.matches(", by day</span>").count(), 6);
    assert_contains(&page, "2026-01-20: 100% of 480 rows");
    for outside in [
        "<script", "<link", "src=", "href=", "url(", "@import", "NaN", "inf\"",
    ] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn names_and_labels_stay_text() {
    let header = "<img src=x onerror=alert(1)>\u{1b}[2J,other";
    let table = |label: &str| csv(header, 100, 1, |_, _| format!("{label},1"));
    let sandbox = sandbox(
        &table("plain"),
        &table("</svg><script>'\u{1b}]0;title\u{7}\u{9b}\u{202e}"),
    );
    let shown = run(&sandbox, &["--html", "page.html"]).exits(1).stdout;
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    for text in [&shown, &page] {
        assert_contains(text, "]0;title");
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{text:?}"
        );
    }
    assert!(!page.contains("<img") && !page.contains("<script"));
}

#[test]
fn awkward_numbers_are_drawn() {
    let table = |seed, shift: f64| {
        csv("close,minute,vast,constant,gone", 3000, seed, |dice, i| {
            let z = dice.normal() + shift;
            let gone = if shift == 0.0 {
                z.to_string()
            } else {
                String::new()
            };
            format!(
                "{},{:e},{:e},{},{gone}",
                1e9 + z / 1e3,
                z * 1e-15,
                z * 1e307,
                if i < 2995 { 1.0 } else { z }
            )
        })
    };
    let sandbox = sandbox(&table(1, 0.0), &table(2, 1.0));
    let shown = run(&sandbox, &["--html", "page.html"]).exits(1).stdout;
    assert_contains(&shown, "4 of 5 columns drifted");
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert_eq!(page.matches(">Share of non-null values<").count(), 5);
    assert!(!page.contains("NaN") && !shown.contains("NaN"));
}
