//! Any text is a source or is refused, and neither shows the password of a URL.

use std::path::Path;

use dataforge_adapters::Source;

const PASSWORD: &str = "hunter2";

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    let shown = |text: &str| match Source::parse(text, Path::new(""))
        .and_then(|source| source.for_dataset("a.b.c"))
    {
        Ok(source) => format!("{source} {source:?}"),
        Err(error) => error.to_string(),
    };
    shown(text);
    // Passwords are often pasted in without escaping.
    let (start, end) = text.split_once('\0').unwrap_or((text, ""));
    for scheme in ["postgres", "trino", "s3", "mysql"]
        .into_iter()
        .filter(|_| !text.contains(PASSWORD))
    {
        let url = format!("{scheme}://user:{start}{PASSWORD}{end}@db.invalid/shop?table=orders");
        assert!(
            !shown(&url).contains(PASSWORD),
            "{url} shows as {}",
            shown(&url)
        );
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let sources = [
        "data/*.parquet",
        "s3://bucket/a/**/b.csv?timeout=30s",
        "sqlite://a.db?table=t",
        "postgresql+psycopg://u:p@db.invalid:5432/d?table=s.t&sslmode=require",
        "trino://u@db.invalid/c/s?table=t",
        "critmin://filings",
        "a\0b",
    ];
    sources.map(Vec::from).into()
}
