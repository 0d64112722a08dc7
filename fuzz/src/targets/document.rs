//! Any Markdown is bound or refused. Its repair changes nothing but the renamed column, and settles.

use std::collections::HashMap;

use dataforge::{
    docs::{Present, Record, Rules, Scope, binding, judge},
    domain::{Column, Lineage, Overlay, Schema, Snapshot, Urn},
};

/// No other text can turn into this.
const NEW: &str = "9z8z7";

pub fn orders() -> Urn {
    Urn::new("urn:li:dataset:(urn:li:dataPlatform:hive,shop.orders,PROD)")
}

pub fn catalog_with(column: &str) -> Present {
    let column = Column {
        description: Some("Paid".to_owned()),
        ..Column::new(column, "int")
    };
    let snapshot = Snapshot {
        exists: true,
        schema: Some(Schema::new([column])),
        ..Snapshot::default()
    };
    Present::new(
        Lineage::new([(orders(), snapshot)].into(), HashMap::new()),
        &Overlay::new(),
    )
}

pub fn record_of(column: &str) -> Record {
    let scope = Scope {
        entities: vec![orders()],
        against: Vec::new(),
    };
    Record {
        verified: Default::default(),
        fingerprint: catalog_with(column).fingerprint(&scope).unwrap(),
    }
}

pub fn run(input: &[u8]) {
    let Some((&style, text)) = input.split_first() else {
        return;
    };
    let Some(text) = str::from_utf8(text)
        .ok()
        .filter(|text| !text.to_lowercase().contains("9z"))
    else {
        return;
    };
    drop(binding::declared(text));
    binding::Names::new([orders()].into()).find(text);

    let old = ["a_b", "total", "été", "金额"][usize::from(style % 4)];
    let present = catalog_with(NEW);
    let records = [record_of(old)];
    let repair = |text: &str| {
        judge(
            &present,
            &records[0].fingerprint.scope,
            &records,
            text,
            &Rules::default(),
        )
        .repair
    };
    let repaired = repair(text).apply(text);
    let escaped = old.replace('_', r"\_");
    let mut rest = text;
    let mut kept = repaired.replace("9Z8Z7", NEW);
    kept.push_str(NEW);
    for piece in kept.split_terminator(NEW) {
        rest = rest
            .strip_prefix(piece)
            .unwrap_or_else(|| panic!("{text:?} became {repaired:?}"));
        let is_name = |length: &usize| {
            rest.get(..*length)
                .is_some_and(|start| start.to_lowercase().replace('\\', "") == old)
        };
        rest = &rest[[old.len(), escaped.len()]
            .into_iter()
            .find(is_name)
            .unwrap_or(0)..];
    }
    assert_eq!(rest, "", "{text:?} became {repaired:?}");
    assert_eq!(
        repair(&repaired).apply(&repaired),
        repaired,
        "from {text:?}"
    );
}

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        format!("\u{feff}---\r\ndocfreshness_urn:\n- {0}\nx: [a_b]\n---\nSee {0} and the orders table.", orders()),
        "| total | `ÉTÉ` |\n|---|---|\n| o.a\\_b | 金额列 |\n\n- total\n\n```\nFROM shop.orders o\n```".to_owned(),
        "<a href='a_b'>A_B</a> [a_b](<a_b>) ![x][y] __a_b__ \"total\" été column\n\n[y]: a_b\n[^1]: x.a_b".to_owned(),
    ];
    (0..4)
        .flat_map(|style| {
            texts
                .iter()
                .map(move |text| [&[style], text.as_bytes()].concat())
        })
        .collect()
}
