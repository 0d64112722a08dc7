use super::stale_world;
use crate::support::{assert_contains, client::Served};

const TOKEN: &str = "a-token-for-these-tests";
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
const GUARDED: &[&str] = &[
    "/",
    "/api/v1/models",
    "/api/v1/openapi.json",
    "/metrics",
    "/mcp",
    "/healthz/",
    "/nothing",
];

fn with_token(token: &str) -> Served {
    let mut world = stale_world();
    world.sandbox.env("DATAFORGE_TOKEN", token);
    Served::start(&world, &[]).after_a_pass()
}

fn is_let_in(status: u16) -> bool {
    ![303, 401, 403].contains(&status)
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    let run = stale_world()
        .run(&["watch", "--listen", "0.0.0.0:0"])
        .exits(2);
    assert_contains(&run.stderr, "set DATAFORGE_TOKEN");
}

#[test]
fn without_a_token_only_this_machine_and_its_own_pages_are_served() {
    let world = stale_world();
    let served = Served::start(&world, &[]);
    for path in GUARDED {
        assert!(is_let_in(served.get(path, &[]).status));
        served
            .get(
                path,
                &[
                    ("host", "rebound.example"),
                    ("sec-fetch-site", "same-origin"),
                ],
            )
            .is(403);
        served
            .get(path, &[("origin", "https://other.example")])
            .is(403);
    }
    assert_eq!(
        served
            .get("/healthz", &[("host", "probe.example")])
            .is(200)
            .header("x-frame-options"),
        "DENY"
    );
    assert!(
        is_let_in(served.get("/", &[("sec-fetch-site", "cross-site")]).status),
        "a link from elsewhere works"
    );
    for foreign in [
        ("origin", "https://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ] {
        served.post("/sign-out", &[foreign], "").is(403);
    }
    served
        .post("/sign-out", &[("origin", &served.url)], "")
        .is(303);
}

#[test]
fn with_a_token_everything_but_healthz_needs_it() {
    let served = with_token(TOKEN);
    served.get("/healthz", &[]).is(200);
    for path in GUARDED {
        let refusal = served.get(path, &[]).is(401);
        assert_eq!(refusal.header("www-authenticate"), "Bearer");
        assert_contains(refusal.json()["error"].as_str().unwrap(), "DATAFORGE_TOKEN");
        served
            .post(path, &[("authorization", "Bearer wrong")], "")
            .is(401);
        let bearer = format!("bearer {TOKEN}");
        assert!(is_let_in(
            served
                .get(
                    path,
                    &[("authorization", &bearer), ("host", "forge.example")]
                )
                .status
        ));
    }
}

#[test]
fn signing_in_sets_a_cookie_that_only_our_own_pages_can_post_with() {
    let served = with_token(TOKEN);
    let sent = served.get("/?q=a", &[("accept", "text/html")]).is(303);
    assert_contains(
        &served.get(sent.header("location"), &[]).is(200).body,
        r#"value="/?q=a""#,
    );
    assert!(
        !served
            .get("/sign-in?next=/%22%3E%3Cb%3E", &[])
            .body
            .contains("<b>")
    );
    assert!(
        !served
            .post("/sign-in", &[FORM], "token=wrong")
            .is(401)
            .headers
            .contains_key("set-cookie")
    );

    let sign_in = |next: &str, headers: &[(&str, &str)]| {
        served.post(
            "/sign-in",
            &[&[FORM], headers].concat(),
            &format!("token={TOKEN}&next={next}"),
        )
    };
    for elsewhere in [
        "//other.example",
        "/%5Cother.example",
        "https://other.example",
        "/%09/other.example",
    ] {
        assert_eq!(sign_in(elsewhere, &[]).is(303).header("location"), "/");
    }
    sign_in("/", &[("origin", "https://other.example")]).is(403);
    let proxied = sign_in(
        "/",
        &[
            ("origin", "https://forge.example"),
            ("sec-fetch-site", "same-origin"),
        ],
    )
    .is(303);
    assert_contains(proxied.header("set-cookie"), "; Secure");

    let signed = sign_in("/audit", &[]).is(303);
    assert_eq!(signed.header("location"), "/audit");
    let (cookie, attributes) = signed.header("set-cookie").split_once(';').unwrap();
    assert_contains(attributes, "HttpOnly; SameSite=Lax");
    assert!(!cookie.contains(TOKEN));
    assert!(is_let_in(
        served
            .get("/", &[("cookie", &format!("other=1; {cookie}"))])
            .status
    ));
    served
        .get("/", &[("cookie", &cookie.replacen('=', "=9", 1))])
        .is(401);
    assert!(
        is_let_in(
            with_token(TOKEN)
                .get("/nothing", &[("cookie", cookie)])
                .status
        ),
        "another replica takes it"
    );
    with_token("the-token-was-changed")
        .get("/", &[("cookie", cookie)])
        .is(401);

    served.post("/sign-out", &[("cookie", cookie)], "").is(403);
    let out = served
        .post(
            "/sign-out",
            &[("cookie", cookie), ("origin", &served.url)],
            "",
        )
        .is(303);
    assert_contains(out.header("set-cookie"), "Max-Age=0");
}
