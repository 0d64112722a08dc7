//! Servers that refuse, stall or speak another store's protocol, all on loopback and with static keys.

use std::time::Duration;

use serde_json::json;
use wiremock::{
    Mock, MockServer, Request, ResponseTemplate,
    matchers::{any, method, path},
};

use super::{rows, source};
use crate::support::{Run, Sandbox, assert_contains};

async fn answering(reply: ResponseTemplate) -> MockServer {
    let server = MockServer::start().await;
    Mock::given(any()).respond_with(reply).mount(&server).await;
    server
}

/// Every store's client is given keys and this endpoint, so that none looks elsewhere.
pub fn use_store(sandbox: &mut Sandbox, endpoint: &str) {
    let google = json!({"gcs_base_url": endpoint, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
    sandbox
        .env("AWS_ENDPOINT_URL", endpoint)
        .env("AWS_ACCESS_KEY_ID", "test-key")
        .env("AWS_SECRET_ACCESS_KEY", "s3-test-secret");
    sandbox
        .env("GOOGLE_SERVICE_ACCOUNT_KEY", google)
        .env("GOOGLE_ALLOW_HTTP", true);
    sandbox
        .env("AZURE_STORAGE_ENDPOINT", endpoint)
        .env("AZURE_STORAGE_ACCOUNT_NAME", "test")
        .env("AZURE_STORAGE_ACCOUNT_KEY", "dGVzdA==");
}

#[track_caller]
fn assert_fails(run: Run, cause: &str) {
    let run = run.exits(2);
    assert_contains(&run.stderr, cause);
    assert!(!format!("{run:?}").contains("hunter2"), "{run:?}");
}

/// Serves files as the bucket `lake`, in the XML of S3 and GCS, or of Azure.
async fn store(files: Vec<(String, Vec<u8>)>) -> MockServer {
    let answer = move |request: &Request| {
        let query = |name| {
            request
                .url
                .query_pairs()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.into_owned())
        };
        let listed = files
            .iter()
            .filter(|(name, _)| name.starts_with(&query("prefix").unwrap_or_default()));
        let modified = "Mon, 05 Jan 2026 00:00:00 GMT";
        if query("list-type").is_some() {
            let entries = listed.map(|(name, bytes)| {
                format!("<Contents><Key>{name}</Key><Size>{}</Size><LastModified>2026-01-05T00:00:00Z</LastModified></Contents>", bytes.len())
            });
            return ResponseTemplate::new(200).set_body_string(format!(
                "<ListBucketResult>{}</ListBucketResult>",
                entries.collect::<String>()
            ));
        }
        if query("comp").is_some() {
            let entries = listed.map(|(name, bytes)| {
                let properties = format!(
                    "<Last-Modified>{modified}</Last-Modified><Content-Length>{}</Content-Length><Content-Type/>",
                    bytes.len()
                );
                format!("<Blob><Name>{name}</Name><Properties>{properties}</Properties></Blob>")
            });
            return ResponseTemplate::new(200).set_body_string(format!(
                "<EnumerationResults><Blobs>{}</Blobs></EnumerationResults>",
                entries.collect::<String>()
            ));
        }
        let wanted = percent_encoding::percent_decode_str(request.url.path()).decode_utf8_lossy();
        let Some((_, bytes)) = files
            .iter()
            .find(|(name, _)| wanted == format!("/lake/{name}"))
        else {
            return ResponseTemplate::new(404);
        };
        let range = request.headers["range"]
            .to_str()
            .unwrap()
            .trim_start_matches("bytes=");
        let (first, last) = range.split_once('-').unwrap();
        let reply = ResponseTemplate::new(206)
            .insert_header("content-range", format!("bytes {range}/{}", bytes.len()));
        let reply = reply
            .insert_header("etag", "1")
            .insert_header("last-modified", modified);
        reply.set_body_bytes(&bytes[first.parse().unwrap()..=last.parse().unwrap()])
    };
    let server = MockServer::start().await;
    Mock::given(any()).respond_with(answer).mount(&server).await;
    server
}

#[tokio::test]
async fn each_store_is_listed_and_read_by_ranges() {
    let mut sandbox = rows::sandbox();
    let names = ["current/part-0.parquet", "current/part-1.parquet"];
    let server = store(
        names
            .map(|name| (name.to_owned(), std::fs::read(sandbox.path(name)).unwrap()))
            .into(),
    )
    .await;
    use_store(&mut sandbox, &server.uri());
    let columns = |current| {
        sandbox
            .run(&["drift", "reference", current, "--format", "json"])
            .exits(1)
            .json()["columns"]
            .take()
    };
    let expected = columns("current");
    for url in [
        "s3://lake/current",
        "gs://lake/current/",
        "az://lake/current/*.parquet",
    ] {
        assert_eq!(columns(url), expected, "{url}");
    }
}

/// The library takes its keys from the environment, so the test runs itself again with them set.
#[tokio::test]
async fn partitions_outside_the_window_are_never_fetched() {
    if std::env::var_os("DATAFORGE_TEST_HAS_MOCK_KEYS").is_some() {
        let range = Some(super::range("2026-01-07T00:00:00Z", "2026-01-09T00:00:00Z"));
        let request = dataforge_adapters::Request {
            time_column: Some("day".into()),
            range,
            against: None,
            files: None,
        };
        assert_eq!(
            source("s3://lake/t/").profile(&request).await.unwrap().rows,
            4
        );
        let version = source("s3://lake/t/").version().await.unwrap();
        assert_eq!(source("s3://lake/t").version().await.unwrap(), version);
        return assert_ne!(
            source("s3://lake/t/*-0[1-8]").version().await.unwrap(),
            version
        );
    }
    let day = |day: u8| {
        (
            format!("t/day=2026-01-{day:02}/a.csv"),
            b"fare\n1\n2\n".to_vec(),
        )
    };
    let server = store((1..=9).map(day).collect()).await;
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child
        .arg("partitions_outside_the_window_are_never_fetched")
        .env_clear()
        .env("DATAFORGE_TEST_HAS_MOCK_KEYS", "1");
    child.envs([
        ("AWS_ACCESS_KEY_ID", "test-key"),
        ("AWS_SECRET_ACCESS_KEY", "s3-test-secret"),
    ]);
    Run::from(
        child
            .env("AWS_ENDPOINT_URL", server.uri())
            .output()
            .unwrap(),
    )
    .exits(0);
    let requests = server.received_requests().await.unwrap();
    let fetched = |day: &u8| {
        requests
            .iter()
            .any(|request| request.url.path().contains(&format!("2026-01-{day:02}")))
    };
    // The first file is read for its columns.
    assert_eq!((1..=9).filter(fetched).collect::<Vec<_>>(), [1, 7, 8]);
}

#[tokio::test]
async fn a_store_that_refuses_or_stalls_gives_its_reason_and_no_token() {
    let echo = "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>token:hunter2</CanonicalRequest></Error>";
    let cases = [
        (
            ResponseTemplate::new(403).set_body_string(echo),
            "403 Forbidden (SignatureDoesNotMatch)",
        ),
        (
            ResponseTemplate::new(200).set_delay(Duration::from_secs(600)),
            "did not finish in 2s",
        ),
    ];
    for (reply, cause) in cases {
        let (server, mut sandbox) = (answering(reply).await, Sandbox::new());
        use_store(&mut sandbox, &server.uri());
        sandbox.env("AWS_SESSION_TOKEN", "hunter2");
        assert_fails(
            sandbox.run(&["drift", "s3://lake/t/?timeout=2s", "b.csv"]),
            cause,
        );
    }
}

#[test]
fn a_database_that_hangs_up_or_stays_silent_gives_its_reason() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let rude = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = |scheme, listener: &std::net::TcpListener| {
        format!(
            "{scheme}://u:hunter2@{}/db?table=a.b&timeout=1s",
            listener.local_addr().unwrap()
        )
    };
    let cases = [
        (url("postgres", &silent), "did not finish in 1s"),
        (url("trino", &silent), "did not finish in 1s"),
        (url("postgres", &rude), "cannot read postgres://127.0.0.1"),
    ];
    std::thread::spawn(move || rude.accept().map(drop));
    for (url, cause) in cases {
        assert_fails(Sandbox::new().run(&["drift", &url, &url]), cause);
    }
}

#[tokio::test]
async fn a_silent_server_is_waited_for_once_and_not_for_each_table() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = source(&format!(
        "postgres://u:hunter2@{}/db",
        silent.local_addr().unwrap()
    ));
    for table in ["orders", "trips", "fares"] {
        let error = connection
            .clone()
            .for_dataset(table)
            .unwrap()
            .timeline("at")
            .await
            .unwrap_err();
        assert_contains(
            &error.to_string(),
            &format!("?table={table}: the server cannot be reached"),
        );
    }
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

#[tokio::test]
async fn trino_refusals_are_told_without_the_password() {
    let denied = json!({"stats": {"state": "FAILED"}, "error": {"message": "Access Denied: Cannot select from t"}});
    let cases = [
        (
            ResponseTemplate::new(401).set_body_string("bad password hunter2"),
            "401 Unauthorized; check the user",
        ),
        (
            ResponseTemplate::new(200).set_body_json(denied),
            "Access Denied: Cannot select from t",
        ),
        (
            ResponseTemplate::new(200).set_body_json(json!({"status": "fine"})),
            "not Trino's",
        ),
    ];
    for (reply, cause) in cases {
        let server = answering(reply).await;
        let url = format!("trino://ana@{}?table=a.b.t", server.address());
        assert_fails(
            Sandbox::new()
                .env("TRINO_PASSWORD", "hunter2")
                .run(&["drift", &url, &url]),
            cause,
        );
        let headers = &server.received_requests().await.unwrap()[0].headers;
        assert_eq!(
            [&headers["authorization"], &headers["x-trino-user"]],
            ["Basic YW5hOmh1bnRlcjI=", "ana"]
        );
    }
}

#[tokio::test]
async fn a_slow_trino_query_is_followed_on_its_own_server_and_cancelled() {
    let (server, elsewhere) = (MockServer::start().await, MockServer::start().await);
    let queued = json!({"stats": {"state": "QUEUED"}, "nextUri": format!("{}/v1/statement/queued/1", elsewhere.uri())});
    let reply = ResponseTemplate::new(200).set_body_json(queued);
    Mock::given(method("POST"))
        .respond_with(reply.clone())
        .mount(&server)
        .await;
    Mock::given(path("/v1/statement/queued/1"))
        .respond_with(reply.set_delay(Duration::from_millis(200)))
        .mount(&server)
        .await;
    let slow = source(&format!(
        "trino://{}?table=a.b.t&timeout=3s",
        server.address()
    ));
    assert_contains(
        &slow.timeline("at").await.unwrap_err().to_string(),
        "did not finish in 3s",
    );
    let cancelled = async {
        while !server
            .received_requests()
            .await
            .unwrap()
            .iter()
            .any(|request| request.method == "DELETE")
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), cancelled)
        .await
        .unwrap();
    assert!(elsewhere.received_requests().await.unwrap().is_empty());
}
