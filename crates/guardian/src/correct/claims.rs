//! Corrections for what the code states outright: comments, and dbt's properties and references.

use dataforge_domain::{Facet, Urn};

use super::{DEPRECATION, REMOVAL, STATED, TableCorrections, Wish};
use crate::{
    fact::{Cited, Claim, Origin, Says},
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
        let wish = |factors, does: &str| Wish {
            column,
            at: claim.with(()),
            factors,
            because: format!("{speaker} {does}"),
        };
        match &claim.value.says {
            Says::Description(text) if text.is_empty() => {
                for entry in self
                    .entries(column)
                    .into_iter()
                    .filter(|entry| !judge.is_persons(*entry))
                {
                    if let Some(ours) = &entry.edited.description {
                        self.remove(
                            &wish(REMOVAL, "clears its description"),
                            entry.entity,
                            Facet::Description,
                            Discrepancy::Stale,
                            ours,
                        );
                    }
                }
            }
            Says::Description(text) => {
                self.describe(&wish(STATED, "describes it"), text);
            }
            // DataHub's dbt ingestion gives tags this prefix.
            Says::Tag(name)
                if !judge.view.has(
                    self.dataset,
                    column,
                    Facet::Tag,
                    &Urn::qualify("tag", name),
                ) =>
            {
                self.add(
                    &wish(STATED, "tags it"),
                    Facet::Tag,
                    &Urn::qualify("tag", &format!("dbt:{name}")),
                );
            }
            Says::Tag(_) => {}
            Says::Personal(true) => {
                self.add(
                    &wish(STATED, "marks it as personal data"),
                    Facet::Tag,
                    judge.pii_tag,
                );
            }
            Says::Personal(false) => {
                for entry in self
                    .entries(column)
                    .into_iter()
                    .filter(|entry| entry.edited.tags.contains(judge.pii_tag))
                {
                    let wish = wish(UNTAGGING, "says that it is not personal data");
                    self.remove(
                        &wish,
                        entry.entity,
                        Facet::Tag,
                        Discrepancy::Contradictory,
                        judge.pii_tag.as_str(),
                    );
                }
            }
            says @ (Says::Term(_) | Says::Owner(_)) => {
                let kind = if matches!(says, Says::Term(_)) {
                    Facet::Term
                } else {
                    Facet::Owner
                };
                let spellings = spellings(says);
                if !spellings
                    .iter()
                    .any(|urn| judge.view.has(self.dataset, column, kind, urn))
                {
                    match spellings.iter().find(|urn| judge.existing.contains(urn)) {
                        Some(urn) => self.add(&wish(STATED, "names it"), kind, urn),
                        None => self.add(
                            &wish(UNKNOWN_MEMBER, "names one that DataHub does not know"),
                            kind,
                            &spellings[0],
                        ),
                    };
                }
            }
            Says::Deprecated(note) => {
                self.deprecate(&wish(DEPRECATION, "deprecates it"), note.clone())
            }
            Says::Reads(input) => {
                let own = judge.view.lineage.asset(self.dataset).members;
                if let Some(upstream) = judge
                    .datasets
                    .get(input)
                    .filter(|upstream| !own.contains(upstream))
                {
                    // An edge to a dataset that is only expected could name one that never comes.
                    let is_ingested = judge
                        .view
                        .lineage
                        .snapshots
                        .get(upstream)
                        .is_some_and(|snapshot| snapshot.is_live());
                    let factors = if is_ingested { LINEAGE } else { UNKNOWN_MEMBER };
                    self.add(
                        &wish(factors, &format!("builds it from {input}")),
                        Facet::Lineage,
                        upstream,
                    );
                }
            }
            Says::NoLongerReads(input) => {
                let Some(upstream) = judge.datasets.get(input) else {
                    return;
                };
                let lineage = judge.view.lineage;
                let wish = wish(REMOVAL, &format!("no longer builds it from {input}"));
                for (entity, snapshot) in lineage.asset(self.dataset).snapshots() {
                    for edge in snapshot
                        .upstreams
                        .iter()
                        .filter(|edge| lineage.asset(upstream).members.contains(&edge.to))
                    {
                        self.remove(
                            &wish,
                            entity,
                            Facet::Lineage,
                            Discrepancy::Stale,
                            edge.to.as_str(),
                        );
                    }
                }
            }
        }
    }
}
