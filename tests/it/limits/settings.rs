use super::capped;
use crate::support::{Sandbox, assert_contains};

#[test]
fn an_endless_config_file_is_refused() {
    let refused = capped(&Sandbox::new(), &["--config", "/dev/zero", "scan"]).exits(2);
    assert_contains(&refused.stderr, "larger than the limit of 16 MB");
}

#[test]
fn settings_that_nest_or_multiply_are_refused() {
    let doubling = "A=${A}${A}\n".repeat(60);
    for (file, text, message) in [
        (
            "dataforge.toml",
            format!("x = {}", "[".repeat(100_000)),
            "recurs",
        ),
        (
            "dataforge.toml",
            format!(
                "[watch]\nmatch = '{}a{}'",
                "{".repeat(50_000),
                "}".repeat(50_000)
            ),
            "2048 bytes",
        ),
        (
            "dataforge.toml",
            format!(
                "[watch]\nmatch = '{}a{}'",
                "{a,".repeat(400),
                "}".repeat(400)
            ),
            "nest",
        ),
        (".env", format!("A=a\n{doubling}"), "limit of 128 KB"),
        (".env", "# comment\n".repeat(200_000), "limit of 1 MB"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("empty.json", "[]");
        sandbox.write(file, text);
        assert_contains(
            &capped(&sandbox, &["scan", "--catalog", "empty.json"])
                .exits(2)
                .stderr,
            message,
        );
    }
}
