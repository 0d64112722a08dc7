//! Verdicts on documents, and their repair.

mod catalog;
mod commits;
mod lineage;
mod overlay;
mod repair;
mod tree;

use serde_json::{Value, json};

use crate::support::world::World;

/// `orders` feeds `revenue`, with no column lineage.
pub struct Shop {
    pub world: World,
    pub orders: String,
    pub revenue: String,
}

pub const TEXT: &str = "Sums `order_total` by day.\n";

impl Shop {
    pub fn new() -> Self {
        Self::on(World::on_files())
    }

    pub fn on(mut world: World) -> Self {
        let [orders, revenue] = ["shop.orders", "shop.daily_revenue"]
            .map(|name| world.urn("dataset", "snowflake", name));
        world.columns(&revenue, &[("day", "DATE"), ("revenue", "DOUBLE")]);
        world.upstreams(&revenue, &[&orders]);
        world.put(&revenue, "datasetProperties", json!({"description": TEXT}));
        let mut shop = Self {
            world,
            orders,
            revenue,
        };
        shop.orders_have("order_total", "vendor_id");
        shop
    }

    /// The first column has a description, so its rename is certain. The second has none.
    pub fn orders_have(&mut self, total: &str, vendor: &str) {
        let field = |name: &str| json!({"fieldPath": name, "nativeDataType": "BIGINT", "type": {"type": {"com.linkedin.schema.NumberType": {}}}});
        let mut described = field(total);
        described["description"] = json!("What the customer paid");
        self.world
            .fields(&self.orders, json!([field("id"), described, field(vendor)]));
    }

    /// Writes `guide.md` about `revenue`, and verifies it.
    pub fn guide(&self, text: &str) -> String {
        let content = bound_to(&self.revenue, text);
        self.world.sandbox.write("guide.md", &content);
        self.world.run(&["docs", "verify-doc", "guide.md"]).exits(0);
        content
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.world.sandbox.path(name)).unwrap()
    }
}

pub fn bound_to(urn: &str, text: &str) -> String {
    format!("---\ndocfreshness_urn: {urn}\n---\n{text}")
}

/// Runs `dataforge docs …`, checks its exit code, and returns its JSON.
#[track_caller]
pub fn docs(world: &World, arguments: &[&str], code: i32) -> Value {
    world
        .run(&[&["docs"], arguments, &["--format", "json"]].concat())
        .exits(code)
        .json()
}

/// The reasons why the only document is stale; none when it is fresh.
#[track_caller]
pub fn reasons(world: &World, target: &str) -> Vec<String> {
    let run = world.run(&["docs", "status", target, "--format", "json"]);
    let changes = run.json()["docs"][0]["changes"].as_array().unwrap().clone();
    run.exits(i32::from(!changes.is_empty()));
    changes
        .iter()
        .map(|change| change["reason"].as_str().unwrap().to_owned())
        .collect()
}

/// The first value of one of dataforge's structured properties, as the catalog holds it.
pub fn property(world: &World, urn: &str, name: &str) -> Option<String> {
    let aspect = world.catalog.aspect(urn, "structuredProperties");
    let wanted = format!("urn:li:structuredProperty:dataforge.doc.{name}");
    let property = aspect["properties"]
        .as_array()?
        .iter()
        .find(|it| it["propertyUrn"] == wanted)?;
    property["values"][0]["string"].as_str().map(str::to_owned)
}
