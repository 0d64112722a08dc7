//! What dataforge made of one history in a pass, for the log of a history that fails. No invariant
//! depends on it.

use serde_json::Value;

use super::{
    estate::{CHECKS, History},
    look::Seen,
};

impl History {
    /// Logs each line of the report and of the incidents that differs from the pass before.
    pub fn trace(&mut self, seen: &Seen) {
        let mut lines = Vec::new();
        for model in &self.models {
            let status = seen.report.status(&model.urn);
            lines.push(format!("{} is {status}", self.short(&model.urn)));
        }
        for table in &self.tables {
            for (number, check) in CHECKS.iter().enumerate() {
                let name = format!("{} {check}", table.name);
                if let Some(finding) = seen.report.find("findings", &table.urn, check) {
                    let cause = finding["caused_by"].as_str().map(|urn| self.short(urn));
                    let fields = fields(finding, &["severity", "since", "held"]);
                    lines.push(format!("{name} fails:{fields} caused by {cause:?}"));
                }
                if let Some(gap) = seen.report.find("unknown", &table.urn, check) {
                    lines.push(format!("{name} is unknown: {}", gap["reason"]));
                }
                let prefix = table.incident_prefix(number);
                for incident in seen.after {
                    if let Some(episode) = incident.urn.strip_prefix(&prefix) {
                        let status = fields(&incident.info["status"], &["state", "stage"]);
                        let block = incident.evidence();
                        let on_call = fields(&block["watcher"], &["on_call"]);
                        let keys = ["severity", "fault", "resolution", "repaired_at"];
                        let block = fields(&block, &keys);
                        lines.push(format!("{name} #{episode}:{status}{block}{on_call}"));
                    }
                }
            }
        }
        let new = lines.iter().filter(|line| !self.traced.contains(line));
        self.log.extend(new.map(|line| format!("      + {line}")));
        let gone = self.traced.iter().filter(|line| !lines.contains(line));
        let heads = gone.filter_map(|line| Some(line.split_once(':')?.0));
        let ended = heads.filter(|head| !lines.iter().any(|line| line.starts_with(head)));
        self.log.extend(ended.map(|head| format!("      - {head}")));
        self.traced = lines;
    }

    /// The name of one of its tables or models.
    fn short<'a>(&self, urn: &'a str) -> &'a str {
        let name = urn.split_once(&self.name()).map_or(urn, |(_, name)| name);
        name.trim_end_matches(",PROD)")
    }
}

fn fields(object: &Value, keys: &[&str]) -> String {
    let present = keys.iter().filter(|key| !object[key].is_null());
    present
        .map(|key| format!(" {key}={}", object[key]))
        .collect()
}
