use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn diff(before: &Schema, after: &Schema) -> Vec<Change> {
    super::diff(Platform::Other, before, after)
}

fn schema(columns: &[(&str, &str, &str)]) -> Schema {
    Schema::new(columns.iter().map(|(name, data_type, text)| Column {
        description: (!text.is_empty()).then(|| (*text).to_owned()),
        ..Column::new(name, data_type)
    }))
}

fn words(before: &Schema, after: &Schema) -> Vec<String> {
    diff(before, after)
        .iter()
        .map(|change| change.describe(str::to_owned))
        .collect()
}

#[test]
fn a_rename_is_certain_only_with_a_unique_description() {
    let before = schema(&[
        ("total", "int", "Order total"),
        ("vendor", "int", ""),
        ("a", "text", "Misc"),
        ("b", "text", "Misc"),
    ]);
    let after = schema(&[
        ("b", "text", "Misc"),
        ("region", "int", ""),
        ("amount", "int", "Order total"),
        ("c", "text", "Misc"),
    ]);
    assert_eq!(
        words(&before, &after),
        [
            "column total renamed to amount",
            "column vendor removed, probably renamed to region",
            "column a removed",
            "column c added"
        ]
    );
}

#[test]
fn case_and_spacing_are_not_changes() {
    let before = schema(&[("order_id", "decimal(18, 2)", "")]);
    assert_eq!(
        diff(&before, &schema(&[("ORDER_ID", "DECIMAL(18,2)", "")])),
        []
    );
}

#[test]
fn a_rename_is_found_though_its_type_is_respelled() {
    let before = schema(&[
        ("total", "INTEGER()", "Order total"),
        ("name", "VARCHAR(length=9)", ""),
    ]);
    let after = schema(&[
        ("amount", "int", "Order total"),
        ("name", "varchar(20)", ""),
    ]);
    assert_eq!(
        words(&before, &after),
        [
            "column total renamed to amount",
            "column name widened from VARCHAR(length=9) to varchar(20)"
        ]
    );
}

#[test]
fn a_retype_that_was_stored_without_its_effect_is_breaking() {
    let stored = r#"{"change":"retyped","column":"a","from":"int","to":"text"}"#;
    let change: Change = serde_json::from_str(stored).unwrap();
    assert!(change.is_breaking());
    assert_eq!(serde_json::to_string(&change).unwrap(), stored);
}

#[test]
fn lookup_prefers_the_exact_name_and_never_guesses() {
    let both = schema(&[
        ("Id", "int", ""),
        ("ID", "text", ""),
        ("ORDER_ID", "int", ""),
    ]);
    assert_eq!(both.find("ID"), Lookup::Found(&both.columns[1]));
    assert_eq!(both.find("order_id"), Lookup::Found(&both.columns[2]));
    assert_eq!(both.find("id"), Lookup::Ambiguous);
}

#[test]
fn v2_paths_reduce_to_names() {
    assert_eq!(
        column_name("[version=2.0].[type=a.B].[type=array].items.[type=long].qty"),
        "items.qty"
    );
    assert_eq!(
        column_name("[version=2.0].[key=True].[type=K].[type=long].id"),
        "[key].id"
    );
}

fn any_schema() -> impl Strategy<Value = Schema> {
    let columns = proptest::collection::btree_map("[a-f]", "int|text", 0..6);
    columns
        .prop_map(|columns| Schema::new(columns.iter().map(|(name, kind)| Column::new(name, kind))))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_diff_leads_from_either_schema_to_the_other(before in any_schema(), after in any_schema()) {
        let mut forward = before.clone();
        let mut back = after.clone();
        let changes = diff(&before, &after);
        forward.apply(&changes);
        back.apply(changes.iter().map(Change::inverse));
        prop_assert_eq!(diff(&forward, &after), []);
        prop_assert_eq!(diff(&back, &before), []);
    }
}
