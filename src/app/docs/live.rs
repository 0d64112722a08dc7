//! Keeps verdicts current: a sweep on an interval, and a recheck of whatever a change event
//! touches.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    path::Path,
    time::Duration,
};

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::{
    Document, Home, Options, Report,
    check::{publish, recorded},
    described, files,
};
use crate::{
    app::{App, events::Changes, read_model},
    catalog,
    docs::Verdict,
    domain::{Kind, Urn},
};

/// An edge that is stored on a job reaches the graph index some seconds after its event.
const SECOND_LOOK: Duration = Duration::from_secs(10);

pub struct Live<'a> {
    app: &'a App,
    /// Files are those of the lock that governs it.
    folder: &'a Path,
    /// What each description's record covers, as last read.
    covered: HashMap<Urn, Vec<Urn>>,
    /// Descriptions whose next verification may cover other entities.
    unsettled: BTreeSet<Urn>,
}

impl<'a> Live<'a> {
    pub fn new(app: &'a App, folder: &'a Path) -> Self {
        Self {
            app,
            folder,
            covered: HashMap::new(),
            unsettled: BTreeSet::new(),
        }
    }

    /// Of the processes that share a state, one does this at a time. `show` gets the documents that
    /// have just gone stale. With `must_start`, a first sweep that fails ends it: the settings are
    /// the likely cause.
    pub async fn run(
        mut self,
        every: Duration,
        must_start: bool,
        show: impl Fn(&Report) -> Result<()>,
    ) -> Result<Infallible> {
        let _leadership = self.app.store.lock("docs-watch").await?;
        let mut changes = Changes::subscribe(self.app);
        let mut result = self.sweep().await;
        if must_start {
            result = Ok(result?);
            tracing::info!("watching documents");
        }
        let mut next_sweep = Instant::now() + every;
        let mut later = (Instant::now(), BTreeSet::new());
        loop {
            match &result {
                Ok(report) => {
                    report
                        .errors
                        .iter()
                        .for_each(|error| tracing::error!("{error}"));
                    if !report.docs.is_empty() {
                        show(report)?;
                    }
                }
                Err(error) => {
                    tracing::error!("cannot check the documents: {error:#}");
                    // If the state is what failed, the line above says so.
                    drop(read_model::note_docs_failure(self.app, error).await);
                }
            }
            result = tokio::select! {
                () = sleep_until(next_sweep) => {
                    let result = self.sweep().await;
                    next_sweep = Instant::now() + every;
                    result
                }
                () = sleep_until(later.0), if !later.1.is_empty() => self.recheck(std::mem::take(&mut later.1)).await,
                changed = changes.next() => {
                    if later.1.is_empty() {
                        later.0 = Instant::now() + SECOND_LOOK;
                    }
                    later.1.extend(changed.iter().filter(|urn| matches!(urn.kind(), Kind::Job | Kind::Run)).cloned());
                    self.recheck(changed).await
                }
            };
        }
    }

    pub async fn sweep(&mut self) -> Result<Report> {
        let documents = recorded(self.app, self.folder).await?;
        self.covered.clear();
        self.note(&documents);
        self.publish(&documents, true).await
    }

    async fn recheck(&mut self, mut changed: BTreeSet<Urn>) -> Result<Report> {
        let verified = described::verified_urns(self.app).await?;
        let files = files::recorded(self.folder)?;
        if verified.is_empty() && files.is_empty() {
            return Ok(Report::default());
        }
        // No record covers a job that has only now begun to write a dataset, or joined a pipeline.
        let outputs = catalog::job_outputs(&*self.app.catalog().await?, &changed).await?;
        changed.extend(outputs.into_iter().map(|(_, output)| output));
        let may_be_touched = |urn: &Urn| {
            self.unsettled.contains(urn)
                || self
                    .covered
                    .get(urn)
                    .is_none_or(|all| all.iter().any(|urn| changed.contains(urn)))
        };
        let candidates: Vec<_> = verified.into_iter().filter(may_be_touched).collect();
        let mut documents = described::verified_among(self.app, &candidates).await?;
        self.covered
            .extend(candidates.into_iter().map(|urn| (urn, Vec::new())));
        self.note(&documents);
        documents.extend(files);
        documents.retain(|document| document.covered().any(|urn| changed.contains(urn)));
        self.publish(&documents, false).await
    }

    fn note(&mut self, documents: &[Document]) {
        for document in documents {
            match &document.home {
                Home::Catalog(urn, _) if document.problem.is_some() => {
                    drop(self.covered.remove(urn))
                }
                Home::Catalog(urn, _) => drop(
                    self.covered
                        .insert(urn.clone(), document.covered().cloned().collect()),
                ),
                _ => {}
            }
        }
    }

    async fn publish(&mut self, documents: &[Document], is_sweep: bool) -> Result<Report> {
        let (mut report, news) = publish(self.app, documents, &Options::default()).await?;
        read_model::save_docs(self.app, &report.docs, is_sweep).await?;
        for doc in &report.docs {
            match doc.changes.iter().any(|change| change.kind == "lineage") {
                true => self.unsettled.insert(Urn::new(&*doc.doc)),
                false => self.unsettled.remove(&Urn::new(&*doc.doc)),
            };
        }
        if let Some(doc) = report
            .docs
            .iter()
            .find(|doc| doc.verdict == Verdict::Unknown)
        {
            let count = report.count(Verdict::Unknown);
            let reason = doc.reason.as_deref().unwrap_or_default();
            tracing::warn!(
                "{count} of the documents cannot be judged: {}",
                crate::domain::text::one_line(reason)
            );
        }
        report.docs.retain(|doc| news.contains(&doc.doc));
        Ok(report)
    }
}
