//! Sources as they are written in a config file or on the command line.

use std::path::Path;

use dataforge::{
    config::{Flags, Settings},
    domain::Urn,
};

use super::source;
use crate::support::{Sandbox, assert_contains};

#[test]
fn a_bad_source_stops_the_start_without_showing_its_password() {
    let cases = [
        (
            r#"source = "mysql://u:hunter2@127.0.0.1/db""#,
            "a command source reads anything else",
        ),
        (
            r#"source = "postgres://u:12/hunter2@127.0.0.1/db""#,
            "percent-encode",
        ),
        (
            r#"source = "postgres://u:hunter2?x@127.0.0.1/db""#,
            "percent-encode",
        ),
        (
            r#"source = "postgres://u:hunter2@127.0.0.1/db?tabel=t""#,
            "no option `tabel`",
        ),
        (
            r#"source = "postgres:/u:hunter2@127.0.0.1/db""#,
            "must start with postgres://",
        ),
        (
            r#"source = "postgres://u:${SECRET}@127.0.0.1/db""#,
            "password_env",
        ),
        (
            r#"source = "trino://u:hunter2@127.0.0.1:1?table=t""#,
            "needs a catalog and a schema",
        ),
        (
            r#"source = "trino://127.0.0.1:1/a/b?timeout=soon""#,
            "not a duration",
        ),
        (
            r#"source = "s3://key:hunter2@bucket/x""#,
            "come from the environment",
        ),
        (
            r#"reference = "az://box/x.parquet?sig=hunter2""#,
            "come from the environment",
        ),
        (
            r#"source = { command = "export --token hunter2" }"#,
            "a list of words",
        ),
        (
            r#"source = { command = ["export --token hunter2"] }"#,
            "no shell",
        ),
        (r#"source = { command = [] }"#, "names no program"),
        (
            r#"source = { command = ["x"], env = ["TOKEN=hunter2"] }"#,
            "without values",
        ),
        (
            r#"source = { command = ["x"], timeuot = "1m" }"#,
            "the nearest valid one is `timeout`",
        ),
        (
            "[[model]]\nsource = \"postgres://u:hunter2@127.0.0.1/db\"",
            "add ?table=NAME",
        ),
    ];
    for (line, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("dataforge.toml", format!("[[dataset]]\n{line}"));
        let stderr = sandbox.run(&["drift", "a.csv", "b.csv"]).exits(2).stderr;
        assert_contains(&stderr, cause);
        assert!(
            stderr.contains("dataforge.toml") && !stderr.contains("hunter2"),
            "{stderr}"
        );
    }
}

#[test]
fn a_rule_without_a_table_takes_it_from_each_dataset() {
    let cases = [
        (
            "postgresql://u:hunter2@db/shop",
            "shop.public.orders",
            Ok("postgres://db/shop?table=shop.public.orders"),
        ),
        (
            "postgres://db/shop?password=hunter2&table=t",
            "shop.public.orders",
            Ok("postgres://db/shop?table=t"),
        ),
        (
            "postgres://db/shop",
            "eu.shop.public.orders",
            Err("?prefix=eu."),
        ),
        (
            "trino://u:hunter2@lake:8080/hive",
            "shop.orders",
            Ok("trino://lake:8080?table=hive.shop.orders"),
        ),
        (
            "trino://lake/snow?prefix=sales.",
            "sales.eu.orders",
            Ok("trino://lake?table=snow.eu.orders"),
        ),
        (
            "trino://lake/snow?prefix=sales.",
            "hr.eu.orders",
            Err("does not start with"),
        ),
        ("data/orders.csv", "../secrets.csv", Ok("data/orders.csv")),
    ];
    for (url, name, expected) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("dataforge.toml", format!("[[dataset]]\nsource = {url:?}"));
        let settings = Settings::isolated(Flags {
            config: Some(sandbox.path("dataforge.toml")),
            ..Flags::default()
        })
        .unwrap();
        let dataset = Urn::new(format!(
            "urn:li:dataset:(urn:li:dataPlatform:any,{name},PROD)"
        ));
        let resolved = settings.rules.datasets[0]
            .1
            .source
            .as_ref()
            .unwrap()
            .resolve(&dataset, Path::new(""));
        assert!(!format!("{settings:?} {resolved:?}").contains("hunter2"));
        match expected {
            Ok(shown) => assert_eq!(resolved.unwrap().to_string(), shown),
            Err(cause) => assert_contains(&resolved.unwrap_err().to_string(), cause),
        }
    }
    assert_eq!(
        source("S3A://lake/day=*/?timeout=1m").to_string(),
        "s3://lake/day=*/"
    );
}
