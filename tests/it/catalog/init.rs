//! What `init` finds beyond a model's lineage, and the one rule for a lake.

use serde_json::json;

use crate::support::{assert_contains, world::World};

const FEATURES: [(&str, &str); 4] = [
    ("id", "bigint"),
    ("event_at", "timestamp"),
    ("age", "double"),
    ("plan", "text"),
];

fn dataset(world: &mut World, platform: &str, name: &str, more: &[(&str, &str)]) -> String {
    let urn = world.urn("dataset", platform, name);
    world.columns(&urn, &[&FEATURES[..], more].concat());
    world.modified(&urn, 1);
    urn
}

/// The starter config's rules, with one `#` taken off each line.
fn uncommented(world: &World) -> String {
    let starter = std::fs::read_to_string(world.sandbox.path("dataforge.toml")).unwrap();
    let rules = starter.split("\n\n").filter(|block| block.contains("[["));
    rules
        .map(|rule| format!("\n{rule}").replace("\n# ", "\n"))
        .collect()
}

#[test]
fn tables_with_a_snapshots_columns_are_offered_and_their_lines_fail_nothing() {
    let mut world = World::on_files();
    let label = ("churned", "integer");
    let snapshot = dataset(&mut world, "mlflow", "train", &[label]);
    let copy = dataset(&mut world, "s3", "lake/train.parquet", &[label]);
    world.modified(&copy, 500);
    let features = dataset(
        &mut world,
        "postgres",
        "shop.features",
        &[("credit_score", "double")],
    );
    dataset(&mut world, "dbt", "shop.features", &[]);
    let scores = [
        label,
        ("prediction", "integer"),
        ("score", "double"),
        ("model_version", "text"),
    ];
    let log = dataset(&mut world, "postgres", "shop.out\"[[model]]", &scores);
    world.table("unrelated");
    let model = world.model_with("churn", json!({}));
    world.put(
        &model,
        "mlModelTrainingData",
        json!({"trainingData": [{"dataset": snapshot}]}),
    );
    let retired = world.model_with("retired", json!({}));
    world.put(
        &retired,
        "mlModelTrainingData",
        json!({"trainingData": [{"dataset": copy}]}),
    );

    let found = world.run(&["init", "--format", "json"]).exits(0).json();
    let suggestion = &found["suggestions"][0];
    assert_eq!(
        suggestion["inputs"],
        json!([{"urn": features, "overlap": 4, "is_scored": false}])
    );
    let keys = [
        "urn",
        "time_column",
        "prediction",
        "label",
        "version_column",
    ];
    assert_eq!(
        keys.map(|key| &suggestion["log"][key]),
        [&*log, "event_at", "score", "churned", "model_version"]
    );
    assert_eq!(world.scan().model(&model)["inputs"], json!([snapshot]));

    world.config(&uncommented(&world));
    let scan = world.scan();
    assert!(
        scan.findings().is_empty() && scan.passed(&features, "freshness"),
        "{}",
        scan.json
    );
}

#[test]
fn the_data_that_a_job_scores_is_offered_and_remedies_fit_the_connector() {
    let mut world = World::on_files();
    let [scored, written] = ["lake/batch", "lake/out"].map(|name| world.urn("dataset", "s3", name));
    world.columns(&written, &[("churn_probability", "double")]);
    let job = "urn:li:dataJob:(urn:li:dataFlow:(sagemaker,score,PROD),score)";
    world.put(
        job,
        "dataJobInputOutput",
        json!({"inputDatasets": [scored], "outputDatasets": [written]}),
    );
    world.model_with("batch", json!({"downstreamJobs": [job]}));
    let tables = ["bigquery", "postgres", "delta-lake"].map(|platform| {
        let table = dataset(&mut world, platform, "shop.orders", &[]);
        world.put(&table, "datasetProperties", json!({}));
        table
    });
    world.model("churn", &tables.each_ref().map(String::as_str));

    let found = world.run(&["init", "--format", "json"]).exits(0).json();
    assert_eq!(found["suggestions"][0]["inputs"][0]["urn"], scored);
    assert_eq!(
        found["suggestions"][0]["log"]["prediction"],
        "churn_probability"
    );
    let [bigquery, postgres, delta] = tables.map(|table| {
        let gaps = found["gaps"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|gap| gap["entity"] == table);
        gaps.map(|gap| gap["remedy"].to_string())
            .collect::<String>()
    });
    assert_contains(&bigquery, "`usage.include_operational_stats: true`");
    assert!(
        postgres.contains("profiling.enabled") && !postgres.contains("operational_stats"),
        "{postgres}"
    );
    assert!(
        delta.contains("`source`") && !delta.contains("recipe"),
        "{delta}"
    );
}

#[test]
fn a_lake_rule_reads_the_catalogs_locations_only_under_its_folder() {
    let mut world = World::on_files();
    let rows: String = (0..500).map(|row| format!("{}\n", row % 17)).collect();
    for folder in ["lake/delta/orders", "lake/fares", "lake-private", "private"] {
        world
            .sandbox
            .write(&format!("{folder}/0.csv"), format!("age\n{rows}"));
    }
    let root = world.sandbox.path("").display().to_string();
    let mut located = |platform, name: &str, key: &str, location: String| {
        let table = dataset(&mut world, platform, name, &[]);
        world.put(
            &table,
            "datasetProperties",
            json!({"customProperties": {key: location}}),
        );
        table
    };
    let inside = [
        located(
            "delta-lake",
            &format!("{}lake/delta/orders", &root[1..]),
            "location",
            format!("{root}lake/delta"),
        ),
        located(
            "glue",
            "shop.fares",
            "Location",
            format!("file://{root}lake/fares/"),
        ),
    ];
    let outside = [
        "lake-private",
        "lake/../private",
        "lake/{fares,..}/../private",
        "private",
    ]
    .map(|path| {
        located(
            "iceberg",
            &path.replace(|c: char| !c.is_alphabetic(), "_"),
            "location",
            format!("{root}{path}"),
        )
    });
    let program = located(
        "iceberg",
        "program",
        "location",
        format!("duckdb://{root}lake/x?driver=x"),
    );
    let elsewhere = world.table("in_a_warehouse");
    let all: Vec<&str> = inside
        .iter()
        .chain(&outside)
        .chain([&program, &elsewhere])
        .map(String::as_str)
        .collect();
    world.model("churn", &all);
    world.config("[[dataset]]\nsource = { lake = 'lake' }");

    let scan = world.scan();
    for table in &inside {
        assert_eq!(scan.gap(table, "distribution"), "baseline recorded");
    }
    for table in outside.iter().chain([&program]) {
        assert_contains(scan.gap(table, "distribution"), "is not under");
    }
    assert!(scan.find("unknown", &elsewhere, "distribution").is_none());
    assert_contains(&world.run(&["health"]).stdout, "500 rows");
}
