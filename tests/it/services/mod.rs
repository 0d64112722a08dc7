//! Each client against a mock that enforces a rule from its vendor's docs or source.

mod datahub;
mod slack;
mod transport;

use serde_json::Value;
use wiremock::{Mock, MockServer, Respond, matchers::any};

pub use self::transport::point_everything_at;
use crate::support::{Run, block_on};

pub fn serve(answer: impl Respond + 'static) -> MockServer {
    block_on(async {
        let server = MockServer::start().await;
        Mock::given(any()).respond_with(answer).mount(&server).await;
        server
    })
}

/// One line of `health --format json`, as `status: detail`.
#[track_caller]
pub fn probe(health: &Run, name: &str) -> String {
    let checks = health.json()["checks"].take();
    let found = checks
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name);
    let text = |key: &str| {
        found
            .and_then(|check: &Value| check[key].as_str())
            .unwrap_or_else(|| panic!("{checks:#}"))
    };
    format!("{}: {}", text("status"), text("detail"))
}
