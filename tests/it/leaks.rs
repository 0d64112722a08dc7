//! No secret is shown, sent on or stored, and only the state's owner can read it.

use std::{
    fs::{Permissions, set_permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::json;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::{
    guardian::Shop,
    support::{
        assert_contains, block_on,
        services::{SLACK_TOKEN, Services},
        world::World,
    },
};

const PASSWORD: &str = "hunter2";

#[test]
fn no_password_in_a_url_reaches_a_message_a_log_or_an_error() {
    let server = block_on(MockServer::start());
    let with_password = server.uri().replace("//", &format!("//bot:{PASSWORD}@"));
    let echo = json!({"error": {"message": format!("no route to {with_password}/x")}, "message": with_password});
    block_on(
        Mock::given(any())
            .respond_with(ResponseTemplate::new(400).set_body_json(echo))
            .mount(&server),
    );
    let mut shop = Shop::new();
    shop.world.modified(&shop.orders.clone(), 100);
    shop.commit(&[("1.sql", &format!("CALL copy_from('{with_password}/db');"))]);
    let sandbox = &mut shop.world.sandbox;
    for name in [
        "DATAHUB_GMS_URL",
        "DATAHUB_FRONTEND_URL",
        "MCP_SERVER_URL",
        "SLACK_API_URL",
        "PAGERDUTY_EVENTS_URL",
        "DATAFORGE_WEBHOOK_URL",
        "GITHUB_API_URL",
        "OLLAMA_BASE_URL",
    ] {
        sandbox.env(name, &with_password);
    }
    for name in [
        "SLACK_BOT_TOKEN",
        "PAGERDUTY_ROUTING_KEY",
        "DATAFORGE_WEBHOOK_SECRET",
        "GITHUB_WEBHOOK_SECRET",
        "OLLAMA_MODEL",
    ] {
        sandbox.env(name, "k".repeat(32));
    }
    sandbox
        .env("LLM_PROVIDER", "ollama")
        .env("DATAFORGE_LOG", "debug");
    let config = format!(
        "{}[notify]\nslack_channel = '#ml'\n",
        crate::guardian::CONFIG
    );
    shop.world.config(&config);

    let odd_state = format!("mysql://bot:{PASSWORD}@localhost/db");
    let as_a_file = format!("{with_password}/catalog.json");
    let mut runs = vec![
        shop.world.sandbox.run(&["health"]),
        shop.world.sandbox.run(&["scan"]),
    ];
    for arguments in [
        &["scan"][..],
        &["health"],
        &["incidents"],
        &["audit"],
        &["impact", "--git", "HEAD~1..HEAD", "--comment", "1"],
        &["scan", "--state", &odd_state],
        &["scan", "--catalog", &as_a_file],
        &["scan", "--model", &as_a_file],
    ] {
        runs.push(shop.run(arguments));
    }
    for run in runs {
        assert!(!format!("{run:?}").contains(PASSWORD), "{run:?}");
    }
    let requests = block_on(server.received_requests()).unwrap();
    let sent: String = requests
        .iter()
        .map(|request| String::from_utf8_lossy(&request.body))
        .collect();
    assert_contains(&sent, &format!("{}/dataset/", server.uri()));
    assert!(!sent.contains(PASSWORD), "{sent}");
}

#[test]
fn the_state_is_private_in_a_folder_that_exists_and_after_an_upgrade() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.sandbox.write("shared/notes.lock", "Mine");
    let files = || {
        Vec::from_iter(
            world
                .sandbox
                .path("shared")
                .read_dir()
                .unwrap()
                .map(|entry| entry.unwrap().path()),
        )
    };
    let open_to_all = || {
        files()
            .iter()
            .for_each(|path| set_permissions(path, Permissions::from_mode(0o644)).unwrap())
    };
    let scan_and_list_readable = || {
        world.scan_with(&["--state", "shared"]);
        let mut readable = files();
        readable.retain(|path| path.metadata().unwrap().permissions().mode() & 0o077 != 0);
        assert_eq!(readable, [world.sandbox.path("shared/notes.lock")]);
    };
    open_to_all();
    scan_and_list_readable();

    // A reader keeps SQLite's log and its index there, as a running service does.
    let reader = rusqlite::Connection::open(world.sandbox.path("shared/state.db")).unwrap();
    reader
        .execute_batch("SELECT count(*) FROM records")
        .unwrap();
    open_to_all();
    scan_and_list_readable();
    assert!(world.sandbox.path("shared/state.db-shm").exists());
}

#[test]
fn the_state_holds_no_secret_and_no_address_while_messages_wait() {
    let mut world = World::on_files();
    let services = Services::start(&mut world.sandbox);
    services.seen().is_down = true;
    let tables = ["users", "events", "scores"].map(|name| world.table(name));
    world.model("churn", &tables.each_ref().map(String::as_str));
    world.modified(&tables[0], 100);
    let secret = |name: &str| format!("{PASSWORD}-{name}");
    for name in [
        "PAGERDUTY_ROUTING_KEY",
        "DATAFORGE_WEBHOOK_SECRET",
        "DATAHUB_GMS_TOKEN",
        "DATAFORGE_TOKEN",
    ] {
        world.sandbox.env(name, secret(name));
    }
    let server = services.url.trim_start_matches("http://");
    world.config(&format!(
        "[notify]\nslack_channel = '#ml'\nwebhook_url = 'http://{server}/hook/{PASSWORD}?key={PASSWORD}'\n\
         [[dataset]]\nmatch = '*users*'\nsource = 'users.csv'\n\
         [[dataset]]\nmatch = '*events*'\nsource = 'postgres://bot:{PASSWORD}@{server}/shop?table=events'\n\
         [[dataset]]\nmatch = '*scores*'\nsource = {{ command = ['sh', '-c', 'echo $0@example.org >&2; exit 1', '{PASSWORD}'] }}"
    ));
    let mut reports = String::new();
    for first in [0, 300] {
        let rows =
            (first..first + 300).map(|user| format!("{PASSWORD}.{}@example.org\n", user * 9 / 10));
        world
            .sandbox
            .write("users.csv", format!("email\n{}", String::from_iter(rows)));
        reports += &world.scan().json.to_string();
    }
    assert_contains(&reports, "still in the outbox");
    assert!(!reports.contains(PASSWORD), "{reports}");
    for file in world.sandbox.path(".dataforge/state").read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        for secret in [PASSWORD, SLACK_TOKEN] {
            let context = text
                .find(secret)
                .map(|at| &text[text.floor_char_boundary(at.saturating_sub(200))..at]);
            assert_eq!(context, None);
        }
    }
}
