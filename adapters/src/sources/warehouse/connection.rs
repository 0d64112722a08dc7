//! A driver's connection, on a thread of its own, since every call to a driver blocks.

use std::sync::{Arc, mpsc as blocking};
use std::thread;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tokio::sync::{mpsc, oneshot};

use super::driver::{self, Driver};
use super::running::{self, Running};
use crate::environment::variable;
use crate::error::{Detail, Detailed, Fault};
use crate::privacy::without_secrets;
use crate::sql::outages::Unreachable;

/// Ends each statement, so that it can be found in a warehouse's query history.
const TAG: &str = " /* dataforge */";
const GONE: &str = "the driver stopped";

#[derive(Clone)]
pub(super) struct Settings {
    /// The driver's name or path.
    pub driver: String,
    /// Options of the database.
    pub options: Vec<(String, Setting)>,
    /// Options of each statement.
    pub statement_options: Vec<(&'static str, i64)>,
}

#[derive(Clone)]
pub(super) enum Setting {
    Text(String),
    /// A secret in the environment.
    Variable(String),
    /// A secret in the file that this variable names.
    FileIn(&'static str),
}

impl Settings {
    pub fn new(driver: &str) -> Self {
        Self {
            driver: driver.to_owned(),
            options: Vec::new(),
            statement_options: Vec::new(),
        }
    }

    pub fn add(&mut self, key: &str, setting: Setting) {
        self.options.push((key.to_owned(), setting));
    }

    pub fn set(&mut self, key: &str, text: impl ToString) {
        self.add(key, Setting::Text(text.to_string()));
    }
}

impl Setting {
    fn value(&self) -> Result<String, String> {
        let read = |name: &str| variable(name).ok_or_else(|| format!("{name} is not set"));
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Variable(name) => read(name),
            Self::FileIn(name) => std::fs::read_to_string(read(name)?)
                .map_err(|error| format!("cannot read the file that {name} names: {error}")),
        }
    }
}

/// A driver's words, and whether they are about the statement and not about the data.
pub(super) struct Failure {
    pub message: String,
    pub is_about_query: bool,
}

pub(super) enum Event {
    Started(Running),
    /// The first has no rows, and gives the columns.
    Batch(RecordBatch),
    Ended(Result<(), Failure>),
}

pub(super) struct Connection {
    name: String,
    statements: blocking::Sender<(String, mpsc::Sender<Event>)>,
    closed: oneshot::Receiver<()>,
    secrets: Arc<[String]>,
}

impl Connection {
    /// `name` is for the log.
    pub async fn open(name: &str, settings: Settings, is_remote: bool) -> Result<Self, Fault> {
        let mut options = Vec::new();
        let mut secrets = Vec::new();
        for (key, setting) in &settings.options {
            let value = setting.value()?;
            if !matches!(setting, Setting::Text(_)) {
                secrets.push(value.clone());
            }
            options.push((key.clone(), value));
        }
        let secrets: Arc<[String]> = secrets.into();
        let (statements, queue) = blocking::channel::<(String, mpsc::Sender<Event>)>();
        let (opened, outcome) = oneshot::channel();
        let (closing, closed) = oneshot::channel::<()>();
        let hidden = secrets.clone();
        let connect = move || -> Result<_, Fault> {
            let connection =
                Driver::load(&settings.driver)?.connect(options, settings.statement_options);
            connection.map_err(|message| match masked(&message, &hidden) {
                // Remembered as an outage, so that a wrong password does not lock the account.
                message if is_remote => Unreachable(message).into(),
                message => message.into(),
            })
        };
        thread::Builder::new().spawn(move || {
            let _closing = closing;
            match connect() {
                Ok(mut connection) => {
                    let _ = opened.send(Ok(()));
                    queue
                        .iter()
                        .for_each(|(sql, events)| run(&mut connection, &sql, &events));
                }
                Err(fault) => _ = opened.send(Err(fault)),
            }
        })?;
        outcome.await.map_err(|_| GONE)??;
        Ok(Self {
            name: name.to_owned(),
            statements,
            closed,
            secrets,
        })
    }

    pub fn query(&mut self, sql: String) -> Result<Answer, Fault> {
        const BATCHES_IN_FLIGHT: usize = 2;
        let (sender, events) = mpsc::channel(BATCHES_IN_FLIGHT);
        self.statements
            .send((sql + TAG, sender))
            .map_err(|_| GONE)?;
        Ok(Answer {
            events,
            running: None,
            reads_data: true,
            secrets: self.secrets.clone(),
        })
    }

    /// The whole answer to a statement that reads no row of a table.
    pub async fn ask(&mut self, sql: String) -> Result<(SchemaRef, Vec<RecordBatch>), Fault> {
        tracing::info!(target: crate::SQL_LOG, "{}: {sql}", self.name);
        let mut answer = self.query(sql)?;
        answer.reads_data = false;
        let schema = answer.next().await?.ok_or(GONE)?.schema();
        let mut batches = Vec::new();
        while let Some(batch) = answer.next().await? {
            batches.push(batch);
        }
        Ok((schema, batches))
    }

    pub async fn close(self) {
        drop(self.statements);
        let _ = self.closed.await;
    }
}

fn run(connection: &mut driver::Connection, sql: &str, events: &mpsc::Sender<Event>) {
    let outcome = connection.run(sql, |event| events.blocking_send(event).is_ok());
    let _ = events.blocking_send(Event::Ended(outcome));
}

/// Dropping it cancels the statement.
pub(super) struct Answer {
    events: mpsc::Receiver<Event>,
    running: Option<Running>,
    reads_data: bool,
    secrets: Arc<[String]>,
}

impl Answer {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>, Fault> {
        loop {
            let failure = match self.events.recv().await.ok_or(GONE)? {
                Event::Started(running) => {
                    self.running = Some(running);
                    continue;
                }
                Event::Batch(batch) => return Ok(Some(batch)),
                Event::Ended(Ok(())) => return Ok(None),
                Event::Ended(Err(failure)) => failure,
            };
            let message = masked(&failure.message, &self.secrets);
            if failure.is_about_query || !self.reads_data {
                return Err(message.into());
            }
            return Err(Box::new(Detailed {
                cause: "the query failed; dataforge's log has the warehouse's words".into(),
                detail: Detail(message),
            }));
        }
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.events.close();
        if let Ok(Event::Started(running)) = self.events.try_recv() {
            self.running = Some(running);
        }
        if let Some(running) = self
            .running
            .take()
            .filter(|running| running.strong_count() > 0)
        {
            // If this fails, the statement still ends at its deadline.
            let _ = thread::Builder::new().spawn(move || running::cancel(&[running]));
        }
    }
}

/// The start of a driver's message, on one line and without secrets.
fn masked(message: &str, secrets: &[String]) -> String {
    let message = without_secrets(message, secrets);
    format!(
        "{:.500}",
        message.split_whitespace().collect::<Vec<_>>().join(" ")
    )
}
