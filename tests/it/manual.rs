//! Holds the README and the pages under docs/ to what the program does.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::error::ErrorKind;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::{Sandbox, assert_contains};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const A_MODEL: &str = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)";

#[derive(Default)]
struct Page {
    path: PathBuf,
    text: String,
    /// Each with its language.
    blocks: Vec<(String, String)>,
    spans: Vec<String>,
    links: Vec<String>,
    anchors: BTreeSet<String>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap();
        let (mut page, mut content, mut language) = (
            Self {
                path,
                ..Self::default()
            },
            String::new(),
            String::new(),
        );
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (language, content) = (name.into_string(), String::new());
                }
                Event::Start(Tag::Heading { .. }) => content.clear(),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(words) => content += &words,
                Event::Code(span) => {
                    content += &span;
                    page.spans.push(span.into_string());
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((language.clone(), content.clone()))
                }
                Event::End(TagEnd::Heading(_)) => {
                    let kept = content
                        .to_lowercase()
                        .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                    page.anchors.insert(kept.replace(' ', "-"));
                }
                _ => {}
            }
        }
        Self { text, ..page }
    }

    fn blocks_of(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks
            .iter()
            .filter(move |block| block.0 == language)
            .map(|block| &*block.1)
    }

    /// The arguments of each call of dataforge in a shell block.
    fn commands(&self) -> Vec<Vec<String>> {
        let typed = self
            .blocks_of("console")
            .flat_map(str::lines)
            .filter_map(|line| line.strip_prefix("$ "));
        self.blocks_of("sh")
            .flat_map(str::lines)
            .chain(typed)
            .filter_map(arguments)
            .collect()
    }
}

fn arguments(line: &str) -> Option<Vec<String>> {
    let call = line
        .strip_prefix("dataforge ")
        .or(line.strip_prefix("cargo run -- "))?;
    let words = shlex::split(call)
        .unwrap_or_else(|| panic!("{line}"))
        .into_iter();
    let words = words.take_while(|word| !["&&", "||", "|", ">", ">>"].contains(&&**word));
    Some(
        words
            .map(|word| {
                if word.starts_with('$') {
                    A_MODEL.to_owned()
                } else {
                    word
                }
            })
            .collect(),
    )
}

/// The README first.
fn manual() -> Vec<Page> {
    let pages = std::fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    ["README.md", "CHANGELOG.md"]
        .map(|name| Path::new(ROOT).join(name))
        .into_iter()
        .chain(pages)
        .map(Page::read)
        .collect()
}

fn parsed(arguments: &[String]) -> Result<(), clap::Error> {
    let words = ["dataforge"]
        .into_iter()
        .chain(arguments.iter().map(String::as_str));
    match dataforge::cli::grammar().try_get_matches_from(words) {
        Err(error) if error.use_stderr() => Err(error),
        _ => Ok(()),
    }
}

#[test]
fn every_command_shown_is_one_that_the_program_takes() {
    let mut commands = 0;
    for page in manual() {
        for arguments in page.commands() {
            parsed(&arguments)
                .unwrap_or_else(|error| panic!("{}: {arguments:?}: {error}", page.path.display()));
            commands += 1;
        }
        // Prose leaves arguments out, or gives their names.
        for arguments in page
            .spans
            .iter()
            .filter_map(|span| arguments(&span.replace(['[', ']', '…'], "")))
        {
            let kind = parsed(&arguments).err().map(|error| error.kind());
            let is_unknown = matches!(
                kind,
                Some(ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand)
            );
            assert!(!is_unknown, "{}: {arguments:?}", page.path.display());
        }
    }
    assert!(commands > 20, "only {commands} were found");
}

#[test]
fn every_command_flag_and_setting_is_in_the_manual_and_no_other_flag() {
    fn names(command: &clap::Command) -> Vec<String> {
        let flags = command
            .get_arguments()
            .filter_map(|it| Some(format!("--{}", it.get_long()?)));
        flags
            .chain([command.get_name().to_owned()])
            .chain(command.get_subcommands().flat_map(names))
            .collect()
    }
    let (manual, names) = (manual(), names(&dataforge::cli::grammar()));
    let text: String = manual.iter().map(|page| &*page.text).collect();
    let schema = Sandbox::new().run(&["schema"]).exits(0).json();
    let settings = schema["properties"].as_object().unwrap().keys();
    let missing: Vec<_> = names
        .iter()
        .chain(settings)
        .filter(|name| !text.to_lowercase().contains(*name))
        .collect();
    assert_eq!(missing, [""; 0]);
    for page in &manual {
        for flag in page
            .spans
            .iter()
            .filter(|span| span.starts_with("--"))
            .filter_map(|span| span.split(' ').next())
        {
            let is_ours = names.iter().any(|name| name == flag)
                || ["--", "---", "--version", "--help"].contains(&flag);
            assert!(is_ours, "{}: {flag}", page.path.display());
        }
    }
}

#[test]
fn every_config_example_loads() {
    let manual = manual();
    let examples: Vec<_> = manual
        .iter()
        .flat_map(|page| page.blocks_of("toml"))
        .collect();
    assert!(examples.len() > 5);
    for example in examples {
        let mut sandbox = Sandbox::new();
        sandbox.write("dataforge.toml", example);
        sandbox
            .env("PAYMENTS_ROUTING_KEY", "key")
            .run(&["audit"])
            .exits(0);
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let manual = manual();
    let mut listed = BTreeSet::from([manual[0].path.canonicalize().unwrap()]);
    for page in &manual {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let place = format!("{}: {link}", page.path.display());
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.with_file_name(file)
            };
            let target = target.canonicalize().expect(&place);
            assert!(
                anchor.is_empty() || Page::read(target.clone()).anchors.contains(anchor),
                "{place}"
            );
            listed.extend((page.path == manual[0].path).then_some(target));
        }
    }
    for page in &manual {
        assert!(
            listed.contains(&page.path.canonicalize().unwrap()),
            "{}",
            page.path.display()
        );
    }
}

/// A metadata file stands in for the reader's catalog.
#[test]
fn the_readmes_commands_run_in_order() {
    let (sandbox, mut shown) = (Sandbox::new(), String::new());
    sandbox.run(&["demo", "--export", "story"]).exits(0);
    for arguments in manual()[0].commands() {
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        if !arguments.contains(&"watch") && !arguments.contains(&"--serve") {
            let run = sandbox.run(&[&arguments[..], &["--catalog", "story/catalog.json"]].concat());
            assert!(
                run.code < 2 && !run.stdout.is_empty(),
                "{arguments:?}: {run:?}"
            );
            shown += &run.stdout;
        }
    }
    assert_contains(&shown, "Four things break");
    assert!(sandbox.path("dataforge.toml").exists());
}

#[test]
fn bash_completes_commands_and_flags_in_a_folder_with_a_broken_dotenv() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "not a setting");
    let script = sandbox.run(&["completions", "bash"]).exits(0).stdout;
    for (typed, expected) in [
        ("docs check-t", "check-tree"),
        ("scan --fail-on cr", "critical"),
    ] {
        let call = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _dataforge dataforge "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}""#;
        sandbox.write(
            "try.sh",
            format!("{script}\nCOMP_WORDS=(dataforge {typed}); {call}; echo \"${{COMPREPLY[@]}}\""),
        );
        let output = std::process::Command::new("bash")
            .arg(sandbox.path("try.sh"))
            .output()
            .unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().trim(), expected);
    }
}
