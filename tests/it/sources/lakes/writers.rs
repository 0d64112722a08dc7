//! Tables that `deltalake` and `pyiceberg` wrote. `.ci/lakes` installs those and runs these.

use std::process::Command;

use super::table;
use crate::{sources::rows, support::block_on};

fn assert_agrees_with_parquet(format: &str) {
    let sandbox = rows::sandbox();
    let python = std::env::var("DATAFORGE_TEST_PYTHON").expect("run this through .ci/lakes");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lake_tables.py");
    let [reference, current] = ["reference", "current"].map(|side| {
        let name = format!("{format}/{side}");
        let mut writer = Command::new(&python);
        writer
            .args([script, format])
            .args([side, &name].map(|name| sandbox.path(name)));
        assert!(writer.status().unwrap().success());
        name
    });
    rows::assert_same_verdicts(&sandbox, &reference, &current);
    let [reference, current] = [reference, current].map(|name| table(&sandbox, &name));
    block_on(rows::assert_same_counts(&sandbox, &reference, &current));
    assert_eq!(block_on(current.log()).unwrap().unwrap().rows, Some(13_500));
}

#[test]
#[ignore = "needs deltalake"]
fn a_delta_table_gives_the_verdicts_of_its_live_rows() {
    assert_agrees_with_parquet("delta");
}

#[test]
#[ignore = "needs pyiceberg"]
fn an_iceberg_table_gives_the_verdicts_of_its_live_rows() {
    assert_agrees_with_parquet("iceberg");
}
