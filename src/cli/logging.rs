//! Logs go to stderr, as text or as one JSON object a line.

use std::{
    fmt,
    io::{self, IsTerminal},
};

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use serde_json::{Map, Value, json};
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{
    field::Visit,
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

use super::Format;
use crate::domain::text;

/// The flag, or else `DATAFORGE_LOG_FORMAT`.
pub fn format(flag: Option<Format>) -> Result<Format> {
    let named = || {
        Format::from_str(
            variable("DATAFORGE_LOG_FORMAT")
                .as_deref()
                .unwrap_or("text"),
            true,
        )
        .map_err(|_| anyhow!("DATAFORGE_LOG_FORMAT must be text or json"))
    };
    flag.map_or_else(named, Ok)
}

/// Only dataforge's own events are logged: a library's may hold URLs or headers.
pub fn start(format: Format, show_sql: bool) -> Result<()> {
    let level: tracing::Level = variable("DATAFORGE_LOG")
        .as_deref()
        .unwrap_or("info")
        .parse()
        .map_err(|_| anyhow!("DATAFORGE_LOG must be error, warn, info or debug"))?;
    let lines = tracing_subscriber::fmt::layer().with_writer(|| WithoutPasswords);
    let lines = match format {
        Format::Text => lines
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
            .boxed(),
        Format::Json => lines.event_format(JsonLines).boxed(),
    };
    let sql = show_sql.then_some((dataforge_adapters::SQL_LOG, tracing::Level::INFO));
    Ok(tracing_subscriber::registry()
        .with(lines)
        .with(
            Targets::new()
                .with_target("dataforge", level)
                .with_targets(sql),
        )
        .try_init()?)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Standard error. Each event comes in one write, so no URL is cut in two.
struct WithoutPasswords;

impl io::Write for WithoutPasswords {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let clean = text::without_passwords(&String::from_utf8_lossy(line));
        io::stderr()
            .write_all(clean.as_bytes())
            .map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

struct JsonLines;

impl<S, N> FormatEvent<S, N> for JsonLines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = Fields::default();
        event.record(&mut line);
        line.0.insert("time".into(), json!(jiff::Timestamp::now()));
        line.0.insert(
            "level".into(),
            json!(event.metadata().level().as_str().to_lowercase()),
        );
        line.0
            .insert("target".into(), json!(event.metadata().target()));
        writeln!(writer, "{}", Value::Object(line.0))
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}
