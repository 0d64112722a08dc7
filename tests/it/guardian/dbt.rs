//! Which table a dbt model builds, and what its casts make of its columns.

use super::{Shop, each};

const QUERY: &str = "select id, amount, country from {{ source('raw', 'orders') }}";
const UNCHANGED: [&str; 0] = [];

fn project(models: &str) -> String {
    format!("name: shop\nmodel-paths: [transform]\nmodels:\n  shop: {{{models}}}\n")
}

/// A project whose model `orders` builds the table of that name.
fn shop() -> Shop {
    let shop = Shop::new();
    let settings = project("marts: {+schema: marts}");
    shop.commit(&[
        ("dbt_project.yml", &settings),
        ("transform/core/orders.sql", QUERY),
    ]);
    shop
}

#[test]
fn a_changed_cast_is_a_retype() {
    let shop = shop();
    let edit = |amount: &str, code| {
        let query = format!(
            "with o as (select id, {amount} as amount, country from t) select id, o.amount, country from o"
        );
        shop.outcome(&[("transform/core/orders.sql", &query)], code)
    };
    assert_eq!(edit("amount::int", 0), UNCHANGED);
    assert_eq!(edit("coalesce(cast(amount as integer), 0)", 0), UNCHANGED);
    assert_eq!(
        edit("cast(amount as {{ dbt.type_bigint() }})", 0),
        ["retyped amount BIGINT widened"]
    );
    assert_eq!(edit("cast(amount as text)", 1), ["retyped amount TEXT"]);
    assert_eq!(
        edit("round(amount::numeric, 2)", 1),
        ["? transform/core/orders.sql"]
    );
    assert_eq!(edit("round(amount::numeric, 3)", 0), UNCHANGED);
}

#[test]
fn a_model_that_is_built_elsewhere_leaves_its_table() {
    let configured = |config: &str| format!("{{{{ config({config}) }}}} {QUERY}");
    let described = |keys: &str| format!("models:\n- {{name: orders, {keys}}}\n");
    for (path, text) in [
        ("transform/core/orders.sql", configured("schema='x'")),
        ("transform/core/orders.sql", configured("{'database': 'x'}")),
        ("transform/core/orders.sql", configured("enabled=false")),
        ("transform/a.yml", described("config: {alias: x}")),
        ("transform/a.yml", described("versions: [{v: 1}]")),
        ("dbt_project.yml", project("core: {+schema: x}")),
        ("dbt_project.yml", project("core: {orders: {enabled: no}}")),
    ] {
        let found = shop().outcome(&[(path, &text)], 1);
        assert!(
            found.contains(&"table_dropped".to_owned()),
            "{text}: {found:?}"
        );
    }
    let shop = shop();
    shop.git(&["rm", "transform/core/orders.sql"]);
    assert_eq!(
        shop.outcome(&[("transform/marts/orders.sql", QUERY)], 1),
        ["table_dropped", "table_created"]
    );
}

#[test]
fn a_table_is_found_through_folders_aliases_and_versions() {
    let yaml =
        "models:\n- name: users\n  versions:\n  - {v: 1, config: {alias: people}}\n  - {v: 2}\n";
    let macro_text = "{% macro generate_schema_name(custom, node) %}{{ custom }}{% endmacro %}";
    for (file, table, names_schemas) in [
        ("users_v1", "shop.public_marts.people", false),
        ("users", "shop.public_marts.users_v2", false),
        ("users_v2", "shop.marts.users_v2", true),
    ] {
        let mut shop = shop();
        let name = table.rsplit('.').next().unwrap();
        for schema in ["public", "marts", "public_marts"] {
            let dataset = shop
                .world
                .urn("dataset", "postgres", &format!("shop.{schema}.{name}"));
            shop.ingest_into(&dataset, &["id", "age"]);
        }
        let path = format!("transform/marts/{file}.sql");
        let naming = (
            "macros/get_custom_schema.sql",
            if names_schemas { macro_text } else { "" },
        );
        shop.commit(&[
            ("transform/a.yml", yaml),
            naming,
            (&path, "select id, age from t"),
        ]);
        shop.commit(&[(&path, "select id from t")]);
        let expected = shop.world.urn("dataset", "postgres", table);
        assert_eq!(each(&shop.impact(0)["changes"], "dataset"), [&expected]);
    }
}

#[test]
fn only_the_settings_and_macros_that_may_change_a_table_are_listed() {
    let shop = shop();
    let model = |config: &str| {
        format!(
            "{{{{ config({config}) }}}} select id, {{{{ cents('amount') }}}} as amount, country from t where id > {{{{ var('first') }}}}"
        )
    };
    let macro_of =
        |name: &str, body: &str| format!("{{% macro {name}(c) %}}{body}{{% endmacro %}}");
    let settings = |rest: &str| format!("{}{rest}", project("marts: {+schema: marts}"));
    let edit = |path: &str, text: &str, code| shop.outcome(&[(path, text)], code);
    let orders = "transform/core/orders.sql";
    let new_macros = [
        ("macros/cents.sql", &*macro_of("cents", "1")),
        ("macros/op.sql", &macro_of("vacuum", "1")),
        (orders, &model("")),
    ];
    assert_eq!(shop.outcome(&new_macros, 0), UNCHANGED);
    assert_eq!(
        edit("macros/op.sql", &macro_of("vacuum", "2"), 0),
        UNCHANGED
    );
    assert_eq!(
        edit("macros/cents.sql", &macro_of("cents", "{# A note #} 1"), 0),
        UNCHANGED
    );
    assert_eq!(
        edit(
            "dbt_project.yml",
            &settings("version: '2.0'\nvars: {first: 7}"),
            0
        ),
        UNCHANGED
    );
    assert_eq!(
        edit(orders, &model("materialized='table', tags=['a']"), 0),
        UNCHANGED
    );
    assert_eq!(
        edit(
            "transform/new.sql",
            "select * from {{ source('raw', 'x') }}",
            0
        ),
        ["table_created"]
    );

    assert_eq!(
        edit("macros/cents.sql", &macro_of("cents", "'1'"), 1),
        ["? macros/cents.sql"]
    );
    let listed = [format!("? {orders}")];
    assert_eq!(
        edit(
            orders,
            &model("post_hook='alter table {{this}} drop column id'"),
            1
        ),
        listed
    );
    assert_eq!(edit(orders, &model("materialized='ephemeral'"), 1), listed);
    edit(orders, &model("schema=var('area')"), 1);
    assert_eq!(
        edit("dbt_project.yml", &settings("vars: {first: 7, area: x}"), 1),
        ["? dbt_project.yml"]
    );
}
