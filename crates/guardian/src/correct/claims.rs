//! Corrections for what the code states outright: comments, and dbt's properties and references.

use dataforge_domain::{Facet, Snapshot, Urn};

use super::{DEPRECATION, Intent, REMOVAL, STATED, TableCorrections};
use crate::{
    fact::{Cited, Claim, Origin, Says, Table},
    net_changes::Edit,
    proposal::Discrepancy,
    score::Factors,
};

/// It is stated, but of something that the catalog does not know.
const UNKNOWN_MEMBER: Factors = Factors::new(0.4, 0.8, 0.5, 1.0);
const LINEAGE: Factors = Factors::new(1.0, 0.95, 0.3, 1.0);
const UNTAGGING: Factors = Factors::new(0.9, 0.7, 0.9, 1.0);

/// The URNs that the owners and terms of `edits` may stand for.
pub fn people_and_terms(edits: &[Edit]) -> Vec<Urn> {
    edits
        .iter()
        .flat_map(|edit| &edit.claims)
        .flat_map(|claim| spellings(&claim.value.says))
        .collect()
}

fn spellings(says: &Says) -> Vec<Urn> {
    match says {
        Says::Term(name) => vec![Urn::qualify("glossaryTerm", name)],
        Says::Owner(name) => {
            let name = name.trim_start_matches('@');
            let login = name.split('@').next().unwrap_or(name);
            vec![
                Urn::qualify("corpuser", name),
                Urn::qualify("corpuser", login),
                Urn::qualify("corpGroup", name),
            ]
        }
        _ => Vec::new(),
    }
}

impl TableCorrections<'_> {
    pub(super) fn follow_claim(&mut self, claim: &Cited<Claim>) {
        let judge = self.judge;
        let column = claim.value.column.as_deref();
        let speaker = if self.edit.table.origin == Origin::Sql {
            "A migration"
        } else {
            "dbt"
        };
        let intent = |factors, does: &str| Intent {
            column,
            at: claim.with(()),
            factors,
            because: format!("{speaker} {does}"),
        };
        match &claim.value.says {
            Says::Description(text) if text.is_empty() => {
                self.clear_description(&intent(REMOVAL, "clears its description"))
            }
            Says::Description(text) => {
                self.describe(&intent(STATED, "describes it"), text);
            }
            Says::Tag(name) => self.add_dbt_tag(&intent(STATED, "tags it"), name),
            Says::Personal(true) => {
                let intent = intent(STATED, "marks it as personal data");
                self.add(&intent, Facet::Tag, judge.pii_tag);
            }
            Says::Personal(false) => {
                self.remove_pii_tag(&intent(UNTAGGING, "says that it is not personal data"))
            }
            says @ (Says::Term(_) | Says::Owner(_)) => {
                let kind = match says {
                    Says::Term(_) => Facet::Term,
                    _ => Facet::Owner,
                };
                let spellings = spellings(says);
                let is_there = |urn| judge.view.has(self.dataset, column, kind, urn);
                if spellings.iter().any(is_there) {
                    return;
                }
                match spellings.iter().find(|urn| judge.existing.contains(urn)) {
                    Some(urn) => self.add(&intent(STATED, "names it"), kind, urn),
                    None => {
                        let intent = intent(UNKNOWN_MEMBER, "names one that DataHub does not know");
                        self.add(&intent, kind, &spellings[0])
                    }
                };
            }
            Says::Deprecated(note) => {
                self.deprecate(&intent(DEPRECATION, "deprecates it"), note.clone())
            }
            Says::Reads(input) => {
                self.add_upstream(intent(LINEAGE, &format!("builds it from {input}")), input)
            }
            Says::NoLongerReads(input) => {
                let intent = intent(REMOVAL, &format!("no longer builds it from {input}"));
                self.remove_upstream(&intent, input);
            }
        }
    }

    /// Only what an earlier proposal wrote is removed.
    fn clear_description(&mut self, intent: &Intent) {
        for entry in self.entries(intent.column) {
            if let Some(ours) = &entry.edited.description
                && !self.judge.is_by_person(entry)
            {
                self.remove(
                    intent,
                    entry.entity,
                    Facet::Description,
                    Discrepancy::Stale,
                    ours,
                );
            }
        }
    }

    /// DataHub's dbt ingestion gives tags a prefix, and so does this.
    fn add_dbt_tag(&mut self, intent: &Intent, name: &str) {
        let plain = Urn::qualify("tag", name);
        let view = &self.judge.view;
        if !view.has(self.dataset, intent.column, Facet::Tag, &plain) {
            let prefixed = Urn::qualify("tag", &format!("dbt:{name}"));
            self.add(intent, Facet::Tag, &prefixed);
        }
    }

    fn remove_pii_tag(&mut self, intent: &Intent) {
        let tag = self.judge.pii_tag;
        for entry in self.entries(intent.column) {
            if entry.edited.tags.contains(tag) {
                let fault = Discrepancy::Contradictory;
                self.remove(intent, entry.entity, Facet::Tag, fault, tag.as_str());
            }
        }
    }

    fn add_upstream(&mut self, mut intent: Intent, input: &Table) {
        let lineage = self.judge.view.lineage;
        let own = lineage.asset(self.dataset).members;
        let upstream = self.judge.datasets.get(input);
        let Some(upstream) = upstream.filter(|upstream| !own.contains(upstream)) else {
            return;
        };
        // An edge to a dataset that is only expected could name one that never comes.
        let snapshot = lineage.snapshots.get(upstream);
        if !snapshot.is_some_and(Snapshot::is_live) {
            intent.factors = UNKNOWN_MEMBER;
        }
        self.add(&intent, Facet::Lineage, upstream);
    }

    fn remove_upstream(&mut self, intent: &Intent, input: &Table) {
        let lineage = self.judge.view.lineage;
        let Some(upstream) = self.judge.datasets.get(input) else {
            return;
        };
        let members = lineage.asset(upstream).members;
        for (entity, snapshot) in lineage.asset(self.dataset).snapshots() {
            let upstreams = snapshot.upstreams.iter().map(|edge| &edge.to);
            for urn in upstreams.filter(|urn| members.contains(urn)) {
                self.remove(
                    intent,
                    entity,
                    Facet::Lineage,
                    Discrepancy::Stale,
                    urn.as_str(),
                );
            }
        }
    }
}
