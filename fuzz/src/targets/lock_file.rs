//! A lock that opens can be judged, and is written back as one that opens the same.

use dataforge::docs::{Rules, judge, lock};

use super::document::{catalog_with, record_of};

pub fn run(input: &[u8]) {
    let Some(records) = str::from_utf8(input)
        .ok()
        .and_then(|text| lock::decode(text).ok())
    else {
        return;
    };
    let written = lock::encode(&records);
    assert_eq!(
        lock::encode(&lock::decode(&written.replace('\n', "\r\n")).unwrap()),
        written
    );
    for record in records.into_values() {
        judge(
            &catalog_with("paid"),
            &record.fingerprint.scope.clone(),
            &[record],
            "`total`",
            &Rules::default(),
        );
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let two = [
        ("a.md".to_owned(), record_of("total")),
        ("b.md".to_owned(), record_of("paid")),
    ];
    vec![
        lock::encode(&two.into()).into(),
        include_bytes!("../../../tests/it/docs/version-1.lock").into(),
    ]
}
