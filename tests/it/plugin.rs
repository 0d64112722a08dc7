//! A check that exists only in this file gets the whole lifecycle from one line in the registry.

use std::sync::Arc;

use dataforge::{
    app::{
        App,
        accept::{Decision, accept},
        explain::explain,
        init,
        scan::{ModelFilter, scan},
    },
    domain::{IncidentType, Urn},
    http,
    monitor::{
        Describe, Description, Finding, Outcome, Severity, checks,
        plugin::{About, BaselineChange, Check, Context, Halt, ReportedFault},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{assert_contains, block_on, world::World};

/// Fails when a dataset has fewer owners than it had.
struct Ownership;

#[derive(Debug, Serialize, Deserialize)]
struct OwnersLost {
    accepted: usize,
    found: usize,
}

impl Describe for OwnersLost {
    const KIND: &'static str = "ownership";
    const INCIDENT_TYPE: IncidentType = IncidentType::Operational;

    fn fault(&self) -> Vec<String> {
        vec![format!("owners:{}", self.found)]
    }

    fn description(&self, entity: &Urn) -> Description {
        Description {
            title: format!("{} has lost an owner", entity.name()),
            summary: format!("It had {}, and has {}.", self.accepted, self.found),
            ..Description::default()
        }
    }
}

impl Check for Ownership {
    /// The accepted number of owners.
    type State = Option<usize>;
    type Evidence = OwnersLost;
    const ABOUT: About = About::DEFAULT;

    fn evaluate(
        context: &Context,
        state: &mut Option<usize>,
        _: Option<&ReportedFault<OwnersLost>>,
    ) -> Result<Option<Outcome>, Halt> {
        let found = context.subject.asset.owners().len();
        let accepted = *state.get_or_insert(found);
        Ok(Some(if found < accepted {
            Finding::new(Severity::Warn, OwnersLost { accepted, found }, context.now).into()
        } else {
            Outcome::healthy("it has all its owners")
        }))
    }

    fn rebase(
        context: &Context,
        state: &mut Option<usize>,
        change: BaselineChange<OwnersLost>,
    ) -> Result<Option<String>, Halt> {
        *state = match change {
            BaselineChange::Accept(fault) => fault.evidence.map(|lost| lost.found),
            BaselineChange::Restore(fault) => fault.evidence.map(|lost| lost.accepted),
            BaselineChange::AcceptPresent(_) => Some(context.subject.asset.owners().len()),
            BaselineChange::Rewind(_) | BaselineChange::AcceptColumns(..) => return Ok(None),
        };
        Ok(Some("its present owners".to_owned()))
    }
}

fn app(world: &World) -> Arc<App> {
    let mut app = block_on(world.app());
    app.checks = checks::standard().with::<Ownership>();
    Arc::new(app)
}

fn pass(world: &World) -> Value {
    let pass = block_on(scan(&app(world), &ModelFilter::default(), &|_| {}));
    json!(pass.unwrap().report)
}

fn page(world: &World, path: &str) -> String {
    let app = app(world);
    block_on(async {
        let server = http::serve(app, ([127, 0, 0, 1], 0).into()).await.unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let request = client
            .build()
            .unwrap()
            .get(format!("http://{}{path}", server.address));
        request.send().await.unwrap().text().await.unwrap()
    })
}

#[test]
fn a_new_check_raises_explains_shows_and_accepts_an_incident() {
    let mut world = World::on_files();
    world.config("");
    let orders = world.table("orders");
    let model = world.model("churn", &[&orders]);
    world.owners(&orders, &["urn:li:corpuser:ann", "urn:li:corpuser:bob"]);
    pass(&world);

    world.owners(&orders, &["urn:li:corpuser:ann"]);
    assert_eq!(pass(&world)["models"][0]["status"], "failing");
    let incident = world.only_incident();
    assert_eq!(incident.title(), "orders has lost an owner");
    assert!(world.is_tagged(&model));
    let explained = block_on(explain(&app(&world), &Urn::new(&*model), &|_| {})).unwrap();
    assert_contains(&json!(explained).to_string(), "orders has lost an owner");
    let coverage = block_on(init::coverage(&app(&world), &|_| {})).unwrap();
    assert_contains(&json!(coverage).to_string(), "ownership");
    for path in [
        "/incidents?show=ownership",
        "/api/v1/incidents?check=ownership",
    ] {
        assert_contains(&page(&world, path), "orders has lost an owner");
    }

    world.lose_state();
    assert_eq!(pass(&world)["models"][0]["status"], "failing");
    block_on(accept(
        &app(&world),
        &Urn::new(&*incident.urn),
        &Decision::Present,
    ))
    .unwrap();
    assert_eq!(pass(&world)["models"][0]["status"], "ok");
    assert!(!world.only_incident().is_open() && !world.is_tagged(&model));
}
