//! Whatever may change a table fails the gate unless it is understood, and nothing else does.

use serde_json::json;

use super::{Shop, each};
use crate::support::assert_contains;

const DROP: &str = "ALTER TABLE orders DROP COLUMN amount;";

#[test]
fn a_migration_in_any_tools_folder_or_language_fails_the_gate() {
    #[rustfmt::skip]
    let migrations = [
        ("src/main/java/db/migration/V4__Drop.java", "class V4__Drop {}"),
        ("src/main/java/com/target/db/migration/Drop.kt", "class Drop"),
        ("shop/schema_steps/second.py", "class Migration(migrations.Migration): pass"),
        ("vendor/migrations/0002_ab_test.py", "operations = []"),
        ("db/post_migrate/20260101000000_drop.rb", "remove_column :orders, :amount"),
        ("db/steps/drop.js", "exports.up = (k) => k.schema.table('orders'); exports.down = null"),
        ("database/drop.cjs", "await queryInterface.removeColumn('orders', 'amount')"),
        ("src/db/Drop.ts", "export class Drop implements MigrationInterface {}"),
        ("Data/Steps/Drop.cs", "migrationBuilder.DropColumn(name: \"amount\");"),
        ("priv/steps/drop.exs", "use Ecto.Migration"),
        ("app/Drop.php", "Schema::table('orders', fn ($t) => $t->dropColumn('amount'));"),
        ("store/drop.go", "func init() { goose.AddMigrationContext(up, down) }"),
        ("migration/src/m20260101_000001_drop.rs", "pub struct Migration;"),
        ("migrations/02_drop.toml", "[[actions]]\ntype = \"remove_column\""),
        ("changes/drop.groovy", "databaseChangeLog { changeSet {} }"),
        ("definitions/orders.sqlx", "config { type: \"table\" } select 1 as id"),
        ("deploy/drop.sql.j2", "ALTER TABLE {{ table }} DROP amount"),
        ("prisma/schema.prisma", "model orders {\n id Int\n}"),
        ("atlas/schema.hcl", "table \"orders\" {}"),
        ("infra/main.tf", "resource \"google_bigquery_table\" \"orders\" {}"),
        ("scripts/tidy.sh", "psql -c 'alter table orders\n  drop column amount'"),
        ("dags/tidy.py", "run(f\"DROP TABLE {name}\")"),
    ];
    let shop = Shop::new();
    for (path, text) in migrations {
        assert_eq!(shop.outcome(&[(path, text)], 1), [format!("? {path}")]);
    }
    assert_eq!(
        shop.outcome(&[("infra/main.tf", "")], 1),
        ["? infra/main.tf"]
    );
}

#[test]
fn a_commit_that_touches_no_schema_passes() {
    let shop = Shop::new();
    let rails = "class Old < ActiveRecord::Migration[7.1]\nend\n";
    let cleanup = "run('DROP TABLE IF EXISTS report')\n";
    shop.commit(&[("db/migrate/1_old.rb", rails), ("jobs/report.py", cleanup)]);
    shop.world.sandbox.write("docs/old.md", b"caf\xe9");
    shop.git(&["add", "docs/old.md"]);
    #[rustfmt::skip]
    let files = [
        ("db/migrate/1_old.rb", &*format!("# frozen_string_literal: true\n{rails}")),
        ("jobs/report.py", &format!("import os\n{cleanup}# TODO: DROP TABLE orders\n")),
        ("jobs/stage.py", "run('DROP TABLE tmp_rows; ALTER TABLE t DROP CONSTRAINT k')"),
        ("web/upload.js", "const update = () => hint('Drop table rows here, or scroll down')"),
        ("web/migration/Wizard.tsx", "export const Wizard = () => null"),
        ("app/migrations/from_csv.py", "def import_recipes(path): pass"),
        ("app/pending.sql.jinja", "SELECT * FROM orders {{ filters }}"),
        ("db/1.sql", "DO $$ BEGIN CREATE TYPE t AS ENUM (); EXCEPTION WHEN others THEN null; END $$"),
        ("cmd/migrate/main.go", "package main"),
        ("store/orders_test.go", "db.Exec(\"DROP TABLE orders\")"),
        ("changelog/1234.yml", "summary: Faster"),
        ("docs/migrations/v2.mdx", DROP),
        ("migrations/atlas.sum", "h1:abc"),
        ("chart/Chart.yaml", "sources:\n- https://example.com"),
        ("conf/serving.yml", "models:\n- name: ranker\n  description: Ranks"),
        ("conf/broken.yml", "models:\n  {{- toYaml .Values }}\n - a"),
        ("queries/report.sql", "SELECT count(*) FROM orders WHERE id = $1;"),
        ("db/2.sql", "CREATE INDEX i ON orders (id); ALTER TABLE not_ingested ADD note text;"),
    ];
    assert_eq!(shop.outcome(&files, 0), [""; 0]);
    assert_eq!(shop.impact(0)["complete"], true);
    let strict = shop
        .run(&["impact", "--git", "HEAD~1..HEAD", "--strict"])
        .exits(1)
        .json();
    assert!(
        each(&strict["notes"], "text").contains(&"not_ingested"),
        "{strict:#}"
    );
}

#[test]
fn a_generated_migration_speaks_for_the_schema_that_it_came_from() {
    let shop = Shop::new();
    let files = [
        ("prisma/schema.prisma", "model orders {\n note String?\n}"),
        (
            "prisma/migrations/20260101000000_note/migration.sql",
            "ALTER TABLE \"orders\" ADD COLUMN \"note\" TEXT;",
        ),
        (
            "prisma/migrations/migration_lock.toml",
            "provider = \"postgresql\"",
        ),
    ];
    assert_eq!(shop.outcome(&files, 0), ["added note"]);
    let generator = format!("generator client {{\n}}\n{}", files[0].1);
    assert_eq!(shop.outcome(&[(files[0].0, &generator)], 0), [""; 0]);
}

#[test]
fn no_rollback_convention_hides_a_break() {
    let up = "ALTER TABLE orders RENAME amount TO revenue;";
    let down = "ALTER TABLE orders RENAME revenue TO amount;";
    for (marker, is_known) in [
        ("---- create above / drop below ----", true),
        ("/* down */", true),
        ("-- ==== DOWN ====", true),
        ("-- @migration:down", false),
        ("-- Rollback script", false),
        ("--! undo", false),
    ] {
        let found = Shop::new().outcome(&[("db/1.sql", &format!("{up}\n{marker}\n{down}"))], 1);
        assert_eq!(found[0], "renamed amount revenue", "{marker}");
        assert_eq!(found.len() == 1, is_known, "{marker}");
    }
    let pair = [("db/1_a.sql", up), ("db/1_a_rollback.sql", down)];
    assert_eq!(Shop::new().outcome(&pair, 1), ["renamed amount revenue"]);
    let sqitch = [
        ("deploy/a.sql", up),
        ("revert/a.sql", down),
        ("verify/a.sql", "DO $$ $$;"),
    ];
    assert_eq!(Shop::new().outcome(&sqitch, 1), ["renamed amount revenue"]);
    for (path, above) in [
        ("verify/migrations/1.sql", ""),
        ("undo/migrations/1.sql", ""),
        ("db/V2__scale.down.sql", ""),
        ("db/V3__a.sql", "SELECT 1;\n-- down\n"),
    ] {
        let found = Shop::new().outcome(&[(path, &format!("{above}{DROP}"))], 1);
        assert_eq!(found, ["removed amount"], "{path}");
    }
}

#[test]
fn sql_that_runs_other_sql_is_read_or_listed() {
    let shop = Shop::new();
    shop.commit(&[("lib/old.sql", DROP)]);
    assert_eq!(
        shop.outcome(&[("db/1.sql", "\\ir ../lib/old.sql")], 1),
        ["? db/1.sql"]
    );
    let both = [
        ("db/2.sql", "\\i lib/new.sql"),
        ("lib/new.sql", "ALTER TABLE orders ADD a int"),
    ];
    assert_eq!(shop.outcome(&both, 0), ["added a"]);
    let function =
        format!("CREATE FUNCTION f() RETURNS void AS $$ {DROP} $$ LANGUAGE sql; SELECT f();");
    assert_eq!(shop.outcome(&[("db/3.sql", &function)], 1), ["? db/3.sql"]);
    assert_eq!(
        shop.outcome(
            &[("db/4.sql", "ALTER TYPE mood RENAME VALUE 'a' TO 'b'")],
            1
        ),
        ["? db/4.sql"]
    );
}

#[test]
fn a_table_that_is_declared_in_sql_is_followed_through_edits() {
    let shop = Shop::new();
    let declare =
        |amount: &str| format!("CREATE TABLE orders (id int, amount {amount}, country int);");
    let edit = |text: &str, code| shop.outcome(&[("schema.sql", text)], code);
    edit(&declare("int"), 0);
    assert_eq!(edit(&declare("INTEGER"), 0), [""; 0]);
    assert_eq!(edit(&declare("text"), 1), ["retyped amount TEXT"]);
    assert_eq!(edit("", 1), ["? schema.sql"]);
}

#[test]
fn docs_ci_fails_on_what_it_did_not_understand_unless_allowed() {
    let shop = Shop::new();
    let guide = format!(
        "---\ndocfreshness_urn: {}\n---\nSum `amount`.\n",
        shop.orders
    );
    shop.commit(&[("guide.md", &guide)]);
    shop.run(&["docs", "verify-doc", "guide.md"]).exits(0);
    shop.commit(&[("db/migrate/1.rb", "remove_column :orders, :amount")]);
    let ci = ["docs", "ci", "--git", "HEAD~1..HEAD"];
    let failed = shop.run(&ci).exits(1);
    assert_eq!(
        failed.json()["not_understood"][0]["file"],
        json!("db/migrate/1.rb")
    );
    assert_contains(&failed.stderr, "--allow-not-understood");
    shop.run(&[&ci[..], &["--allow-not-understood"]].concat())
        .exits(0);
}
