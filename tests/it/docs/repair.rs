//! What `apply-edits` rewrites, and what it leaves alone.

use serde_json::json;

use super::{Shop, TEXT, bound_to, docs};
use crate::support::assert_contains;

#[test]
fn only_whole_identifiers_change_in_any_encoding() {
    let text = |[plain, upper, escaped]: [&str; 3]| {
        format!(
            "é `{plain}`, SUM(o.{upper})\t{escaped}  \r\n\
             order_total_usd net_order_total order\\_total\\_usd https://wiki.example/order_total\r\n{plain}"
        )
    };
    let encodings: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
    ];
    for encode in encodings {
        let mut shop = Shop::new();
        let file = |names| encode(bound_to(&shop.revenue, &text(names)));
        let (before, after) = (
            file(["order_total", "ORDER_TOTAL", r"order\_total"]),
            file(["paid_eur", "PAID_EUR", r"paid\_eur"]),
        );
        shop.world.sandbox.write("guide.md", &before);
        docs(&shop.world, &["verify-doc", "guide.md"], 0);
        shop.orders_have("paid_eur", "vendor_id");
        docs(&shop.world, &["apply-edits", "guide.md"], 1);
        assert_eq!(
            std::fs::read(shop.world.sandbox.path("guide.md")).unwrap(),
            before
        );
        docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 0);
        assert_eq!(
            std::fs::read(shop.world.sandbox.path("guide.md")).unwrap(),
            after
        );
        docs(&shop.world, &["check-doc", "guide.md"], 0);
    }
}

#[test]
fn a_drop_and_an_add_rewrite_nothing_until_confirmed() {
    let mut shop = Shop::new();
    let before = shop.guide("Split by `vendor_id`.\n");
    shop.orders_have("order_total", "region");
    let shown = shop
        .world
        .run(&["docs", "apply-edits", "guide.md", "--yes"])
        .exits(1)
        .stdout;
    assert_contains(
        &shown,
        "dataforge docs apply-edits 'guide.md' --rename 'vendor_id=region'",
    );
    let typo = shop
        .world
        .run(&[
            "docs",
            "apply-edits",
            "guide.md",
            "--yes",
            "--rename",
            "vendor_id=regoin",
        ])
        .exits(2);
    assert_contains(&typo.stderr, "gained `regoin`");
    assert_eq!(shop.read("guide.md"), before);
    docs(
        &shop.world,
        &[
            "apply-edits",
            "guide.md",
            "--yes",
            "--rename",
            "vendor_id=region",
        ],
        0,
    );
    assert_eq!(shop.read("guide.md"), before.replace("vendor_id", "region"));
}

#[test]
fn another_change_keeps_the_edited_document_stale() {
    let mut shop = Shop::new();
    let before = shop.guide(TEXT);
    shop.orders_have("paid", "vendor_id");
    shop.world.owners(&shop.orders, &["urn:li:corpuser:ana"]);
    docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 1);
    assert_eq!(shop.read("guide.md"), before.replace("order_total", "paid"));
    docs(&shop.world, &["check-doc", "guide.md"], 1);
}

#[test]
fn a_column_that_another_table_still_has_is_not_guessed_at() {
    let mut shop = Shop::new();
    shop.world
        .columns(&shop.revenue, &[("order_total", "DOUBLE")]);
    let before =
        shop.guide("daily_revenue.order_total sums orders.order_total.\nRound `order_total`.\n");
    shop.orders_have("paid", "vendor_id");
    let edits =
        docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 1)["docs"][0]["edits"].take();
    assert_eq!(
        shop.read("guide.md"),
        before.replace("orders.order_total", "orders.paid")
    );
    assert_eq!(
        (&edits[0]["lines"], &edits[0]["confirm"]),
        (&json!([5]), &json!("order_total=paid"))
    );
}

#[test]
fn columns_of_unrelated_tables_and_file_names_stay() {
    let mut shop = Shop::new();
    let text = |name| {
        format!(
            "SELECT o.{name}, r.order_total FROM shop.orders AS o JOIN refunds r;\nquotes.order_total, sql/order_total.sql"
        )
    };
    shop.guide(&text("order_total"));
    shop.orders_have("paid", "vendor_id");
    docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 1);
    assert_eq!(
        shop.read("guide.md"),
        bound_to(&shop.revenue, &text("paid"))
    );
}

#[test]
fn a_rename_that_is_certain_on_one_sibling_is_certain_on_both() {
    let mut shop = Shop::new();
    let twin = shop.world.urn("dataset", "postgres", "shop.orders");
    shop.world.put(
        &shop.orders,
        "siblings",
        json!({"siblings": [twin], "primary": true}),
    );
    shop.world.columns(&twin, &[("ORDER_TOTAL", "INT")]);
    let before = shop.guide(TEXT);
    shop.orders_have("paid", "vendor_id");
    shop.world.columns(&twin, &[("PAID", "INT")]);
    docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 0);
    assert_eq!(shop.read("guide.md"), before.replace("order_total", "paid"));
}

#[test]
fn a_name_that_is_not_an_identifier_is_not_written_unasked() {
    let mut shop = Shop::new();
    let before = shop.guide(TEXT);
    shop.orders_have("Total (see `notes`)", "vendor_id");
    docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 1);
    assert_eq!(shop.read("guide.md"), before);
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let mut shop = Shop::new();
    shop.guide(TEXT);
    let [guide, link] = ["guide.md", "CLAUDE.md"].map(|name| shop.world.sandbox.path(name));
    symlink("guide.md", &link).unwrap();
    std::fs::set_permissions(&guide, PermissionsExt::from_mode(0o640)).unwrap();
    shop.orders_have("paid", "vendor_id");
    docs(&shop.world, &["apply-edits", "CLAUDE.md", "--yes"], 0);
    assert!(link.is_symlink());
    assert_contains(&shop.read("guide.md"), "`paid`");
    assert_eq!(
        guide.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn a_plain_word_changes_only_where_it_is_surely_a_column() {
    let text = |name: &str| {
        format!(
            "A large amount of rows; these columns amount to 2%.\n\n\
             `sum({name})`, \"{name}\", orders.{name}, the {name} column, field **{name}**.\n\n\
             | a | b |\n|---|---|\n| {name} | the amount paid |\n\n\
             - {name}\n- amount of rows\n\n```sql\nselect {name} from orders\n```\n"
        )
    };
    let mut shop = Shop::new();
    shop.orders_have("amount", "vendor_id");
    shop.guide(&text("amount"));
    shop.orders_have("paid", "vendor_id");
    let edits =
        docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 1)["docs"][0]["edits"].take();
    assert_eq!(
        shop.read("guide.md"),
        bound_to(&shop.revenue, &text("paid"))
    );
    assert_eq!(
        (&edits[0]["lines"], &edits[0]["certain"]),
        (&json!([4, 10, 13]), &json!(false))
    );
}

#[test]
fn link_targets_stay() {
    let text = |name: &str| {
        format!(
            "<a HREF=\"/cols/order_total\">{name}</a> [{name}](<my file order_total>) {name}\n\
             [near]: ./spec.md#order_total\n\n[spec]: ./spec.md#order_total\n[far]:\n  <a order_total>\n\n\
             [^1]: {name}\n"
        )
    };
    let mut shop = Shop::new();
    shop.guide(&text("order_total"));
    shop.orders_have("paid", "vendor_id");
    docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 0);
    assert_eq!(
        shop.read("guide.md"),
        bound_to(&shop.revenue, &text("paid"))
    );
}

#[test]
fn confirming_a_rename_leaves_another_tables_column_alone() {
    let mut shop = Shop::new();
    let before = shop.guide("Join `orders.vendor_id` to `refunds.vendor_id`.\n");
    shop.orders_have("order_total", "seller_id");
    docs(
        &shop.world,
        &[
            "apply-edits",
            "guide.md",
            "--yes",
            "--rename",
            "vendor_id=seller_id",
        ],
        1,
    );
    assert_eq!(
        shop.read("guide.md"),
        before.replace("orders.vendor_id", "orders.seller_id")
    );
}

#[test]
fn a_name_is_found_in_any_script() {
    for (old, text, edited, code) in [
        (
            "order_total",
            "按order_total求和, 见orders.order_total列. order_total은",
            "按paid求和, 见orders.paid列. paid은",
            0,
        ),
        ("order_total", "`order_total合计`", "`order_total合计`", 1),
        ("金额", "`金额` `订单金额`", "`paid` `订单金额`", 0),
        ("金额", "`金额` 按金额求和", "`paid` 按金额求和", 1),
        ("größe_qm", "SUM(GRÖßE_QM) größe_qm", "SUM(paid) paid", 0),
    ] {
        let mut shop = Shop::new();
        shop.orders_have(old, "vendor_id");
        shop.guide(text);
        shop.orders_have("paid", "vendor_id");
        docs(&shop.world, &["apply-edits", "guide.md", "--yes"], code);
        assert_eq!(shop.read("guide.md"), bound_to(&shop.revenue, edited));
    }
}

#[test]
fn lines_are_counted_and_kept_under_any_line_end() {
    for end in ["\n", "\r\n", "\r"] {
        let mut shop = Shop::new();
        let before = bound_to(&shop.revenue, "Intro\n\n`order_total`\n").replace('\n', end);
        shop.world.sandbox.write("guide.md", &before);
        docs(&shop.world, &["verify-doc", "guide.md"], 0);
        shop.orders_have("paid", "vendor_id");
        assert_eq!(
            docs(&shop.world, &["ci"], 1)["docs"][0]["edits"][0]["lines"],
            json!([6])
        );
        docs(&shop.world, &["apply-edits", "guide.md", "--yes"], 0);
        assert_eq!(shop.read("guide.md"), before.replace("order_total", "paid"));
    }
}
