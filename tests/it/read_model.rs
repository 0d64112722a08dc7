use dataforge::{
    app::{
        App, accept,
        demo::{self, Phase},
        read_model::{self, IncidentQuery, ModelQuery, Paging},
        scan::{ModelFilter, scan},
    },
    domain::{Urn, time::HOUR},
    monitor::{CheckName, Status},
};
use jiff::Timestamp;
use tempfile::TempDir;

const ALL: Paging = Paging {
    offset: 0,
    limit: 100,
};
const TRIP_MODEL: &str = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,trip_risk,PROD)";

async fn after(phases: &[Phase]) -> (TempDir, App) {
    let folder = tempfile::tempdir().unwrap();
    for phase in phases {
        demo::export(folder.path(), *phase, Timestamp::now()).unwrap();
        scan(
            &demo::open(folder.path()).await.unwrap(),
            &ModelFilter::default(),
            &|_| {},
        )
        .await
        .unwrap();
    }
    let app = demo::open(folder.path()).await.unwrap();
    (folder, app)
}

#[tokio::test]
async fn another_process_reads_the_pass_without_the_catalog() {
    let (folder, app) = after(&[Phase::First, Phase::Broken]).await;
    std::fs::write(folder.path().join("catalog.json"), "[{").unwrap();
    assert!(scan(&app, &ModelFilter::default(), &|_| {}).await.is_err());
    let overview = read_model::overview(&app).await.unwrap();
    assert_eq!(
        (
            overview.models.failing,
            overview.open_incidents,
            overview.failure.is_some()
        ),
        (2, 4, true)
    );
    let found = read_model::models(
        &app,
        &ModelQuery {
            search: "TRIP_r".into(),
            ..Default::default()
        },
        ALL,
    )
    .await
    .unwrap();
    assert_eq!((found.total, found.items[0].faults.len()), (1, 3));
    let model = read_model::model(&app, &found.items[0].urn)
        .await
        .unwrap()
        .unwrap();
    let names: Vec<_> = model.lineage.iter().map(|node| node.urn.name()).collect();
    assert_eq!(
        names,
        [
            "trip_risk",
            "taxi.trip_features",
            "taxi.staging_trips",
            "taxi.zones",
            "taxi.raw_trips"
        ]
    );
}

#[tokio::test]
async fn a_recheck_merges_into_the_read_model() {
    let (_folder, app) = after(&[Phase::First, Phase::Broken]).await;
    let schema = IncidentQuery {
        check: Some(CheckName::new("schema")),
        ..Default::default()
    };
    let incident = read_model::incidents(&app, &schema, ALL)
        .await
        .unwrap()
        .items[0]
        .incident
        .clone()
        .unwrap();
    accept::accept(&app, &incident, &accept::Decision::Present)
        .await
        .unwrap();
    read_model::recheck(&app, &incident).await.unwrap();
    let overview = read_model::overview(&app).await.unwrap();
    assert_eq!((overview.models.total, overview.open_incidents), (2, 3));
    assert_eq!(
        read_model::model(&app, &Urn::new(TRIP_MODEL))
            .await
            .unwrap()
            .unwrap()
            .incidents
            .len(),
        2
    );
}

#[tokio::test]
async fn a_read_model_that_has_missed_its_passes_shows_nothing_as_ok() {
    let (_folder, app) = after(&[Phase::First, Phase::Healthy]).await;
    assert_eq!(read_model::overview(&app).await.unwrap().models.ok, 2);
    let later = App::open(app.settings, Some(Timestamp::now() + HOUR))
        .await
        .unwrap();
    let overview = read_model::overview(&later).await.unwrap();
    assert_eq!(
        (
            overview.is_stale,
            overview.models.ok,
            overview.models.unknown
        ),
        (true, 0, 2)
    );
    let model = read_model::model(&later, &Urn::new(TRIP_MODEL))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(model.summary.status, Status::Unknown);
}
