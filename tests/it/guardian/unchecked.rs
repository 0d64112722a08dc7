//! A change that may break something never passes for one that does not.

use serde_json::json;

use super::{Shop, each, github::GitHub};
use crate::support::assert_contains;

#[test]
fn a_check_that_passes_with_doubts_says_so_everywhere() {
    let mut shop = Shop::new();
    let github = GitHub::start(&mut shop.world.sandbox);
    shop.world.sandbox.env("GITHUB_ACTIONS", "true");
    shop.commit(&[(
        "db/a,b.sql",
        "ALTER TABLE orders ADD note text;\nCALL migrate();",
    )]);
    assert_eq!(shop.impact(1)["complete"], false);
    let shown = shop
        .world
        .run(&[
            "impact",
            "--git",
            "HEAD~1..HEAD",
            "--comment",
            "7",
            "--allow-not-understood",
        ])
        .exits(0)
        .stdout;
    assert!(
        shown.starts_with("::warning file=db/a%2Cb.sql,line=2,title=Not checked::CALL"),
        "{shown}"
    );
    let headline = "This change may break something: 1 item could not be checked";
    assert_eq!(shown.lines().last(), Some(&*format!("{headline}.")));
    assert_contains(&github.state().comments[0][0], &format!("### {headline}\n"));
    shop.commit(&[("db/c.sql", "ALTER TABLE orders ADD other text;")]);
    assert_eq!(shop.impact(0)["complete"], true);
}

#[test]
fn a_definition_before_a_drop_does_not_hide_it() {
    let shop = Shop::new();
    let create = "CREATE TABLE IF NOT EXISTS orders (id bigint, amount int, draft int);";
    shop.commit(&[("1.sql", &format!("{create} ALTER TABLE orders DROP draft;"))]);
    assert_eq!(
        each(&shop.impact(0)["changes"], "change"),
        ["table_created"]
    );
    shop.commit(&[(
        "2.sql",
        &format!("{create} ALTER TABLE orders DROP amount;"),
    )]);
    assert_eq!(each(&shop.impact(1)["models"], "urn"), [&shop.model]);
}

#[test]
fn seeds_snapshots_and_python_models_that_change_are_listed() {
    let shop = Shop::new();
    let snapshot =
        |column: &str| format!("{{% snapshot s %}} select {column} from t {{% endsnapshot %}}");
    let commit = |column: &str, row: &str| {
        let (seed, snapshot) = (format!("id,{column}\n{row}\n"), snapshot(column));
        let python = format!("def model(dbt, session): return {column}");
        let in_project = [
            ("d/models/p.py", &*python),
            ("d/ml/models/train.py", column),
            ("d/seeds/c.csv", &seed),
            ("d/snapshots/s.sql", &snapshot),
        ];
        shop.commit(&[&in_project[..], &[("web/models/user.py", column)]].concat());
        shop.impact(i32::from(column == "b"))["not_understood"].take()
    };
    shop.commit(&[("d/dbt_project.yml", "name: shop")]);
    assert_eq!(commit("a", "1,2"), json!([]));
    assert_eq!(commit("a", "3,4"), json!([]));
    assert_eq!(
        each(&commit("b", "3,4"), "file"),
        ["d/models/p.py", "d/seeds/c.csv", "d/snapshots/s.sql"]
    );
}

#[test]
fn an_incident_names_the_commit_that_put_another_column_under_a_name() {
    let mut shop = Shop::new();
    let orders = shop.orders.clone();
    shop.world
        .columns(&orders, &[("amount", "INTEGER"), ("country", "VARCHAR")]);
    shop.world.scan();
    let swap =
        "ALTER TABLE orders RENAME amount TO tmp, RENAME country TO amount, RENAME tmp TO country;";
    let commit = shop.commit(&[("1.sql", swap)]);
    shop.impact(1);
    shop.world
        .columns(&orders, &[("country", "INTEGER"), ("amount", "VARCHAR")]);
    shop.world.scan();
    assert_contains(
        shop.world.only_incident().description(),
        &format!("made by commit `{commit}`"),
    );
}

#[test]
fn a_repository_with_only_master_has_it_as_its_default_branch() {
    let shop = Shop::new();
    shop.git(&["branch", "--move", "master"]);
    shop.commit(&[("1.sql", "COMMENT ON COLUMN orders.id IS 'Key';")]);
    shop.propose();
    assert_eq!(shop.edited("id")["description"], "Key");
}
