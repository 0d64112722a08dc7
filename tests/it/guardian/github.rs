//! GitHub's API on loopback, answering from the sandbox's own repository.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use super::git;
use crate::support::{Sandbox, block_on};

const TOKEN: &str = "test-github-token";

pub struct GitHub {
    state: Arc<Mutex<State>>,
    _server: MockServer,
}

#[derive(Default)]
pub struct State {
    folder: PathBuf,
    /// Every version of each comment on pull request 7, which merges the branch `change`.
    pub comments: Vec<Vec<String>>,
    /// A recursive listing is cut short, as for a very large repository.
    pub truncates: bool,
    /// The next edit of a comment meets a rate limit of a second, which GitHub reports as 403.
    pub limits_next_edit: bool,
    pub was_renamed: bool,
}

impl GitHub {
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let state = Arc::new(Mutex::new(State {
            folder: sandbox.path(""),
            ..State::default()
        }));
        let (server, shared) = (block_on(MockServer::start()), state.clone());
        let answer = move |request: &Request| {
            shared
                .lock()
                .unwrap()
                .answer(request)
                .unwrap_or(ResponseTemplate::new(404))
        };
        block_on(Mock::given(any()).respond_with(answer).mount(&server));
        sandbox
            .env("GITHUB_API_URL", server.uri())
            .env("GITHUB_TOKEN", TOKEN);
        Self {
            state,
            _server: server,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Option<ResponseTemplate> {
        request
            .headers
            .get("authorization")
            .filter(|value| **value == format!("Bearer {TOKEN}"))?;
        let by_name = request.url.path().strip_prefix("/repos/acme/warehouse");
        if let Some(rest) = by_name.filter(|_| self.was_renamed) {
            let moved = format!(
                "/repositories/1{rest}?{}",
                request.url.query().unwrap_or_default()
            );
            let status = if request.method == "GET" { 301 } else { 307 };
            return Some(ResponseTemplate::new(status).insert_header("location", moved));
        }
        if request.method == "PATCH" && std::mem::take(&mut self.limits_next_edit) {
            let said = json!({"message": "You have exceeded a secondary rate limit."});
            return Some(
                ResponseTemplate::new(403)
                    .insert_header("retry-after", "1")
                    .set_body_json(said),
            );
        }
        let path: Vec<_> = by_name
            .or(request.url.path().strip_prefix("/repositories/1"))?
            .split('/')
            .skip(1)
            .collect();
        let query = |name: &str| {
            request
                .url
                .query_pairs()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.into_owned())
        };
        let folder = self.folder.clone();
        let line = |arguments: &[&str]| git(&folder, arguments).map(|text| text.trim().to_owned());
        let commit = |name: &str| Some(json!({"sha": line(&["rev-parse", name])?}));
        let written = || {
            Some(
                request.body_json::<Value>().ok()?["body"]
                    .as_str()
                    .filter(|it| it.chars().count() <= 65_536)?
                    .to_owned(),
            )
        };
        let body = match (request.method.as_str(), &path[..]) {
            ("GET", []) => json!({"default_branch": "main"}),
            ("GET", ["branches", name]) => json!({"commit": commit(name)?}),
            ("GET", ["pulls", "7"]) => {
                json!({"state": "open", "base": commit("main")?, "head": commit("change")?})
            }
            ("GET", ["commits"]) => {
                json!([{"sha": line(&["rev-list", "-1", &query("sha")?, "--", &query("path")?])?}])
            }
            ("GET", ["compare", ends]) => {
                let (base, head) = ends.split_once("...")?;
                let common = line(&["merge-base", base, head])?;
                json!({"status": if common == head { "behind" } else { "ahead" }, "merge_base_commit": {"sha": common}})
            }
            ("GET", ["git", "blobs", id]) => {
                return Some(
                    ResponseTemplate::new(200)
                        .set_body_string(git(&folder, &["cat-file", "blob", id])?),
                );
            }
            ("GET", ["git", "trees", _]) if self.truncates && query("recursive").is_some() => {
                json!({"tree": [], "truncated": true})
            }
            ("GET", ["git", "trees", id]) => {
                let listing = line(&[
                    "ls-tree",
                    if query("recursive").is_some() {
                        "-rtl"
                    } else {
                        "-l"
                    },
                    id,
                ])?;
                let entry = |line: &str| {
                    let words: Vec<_> = line.split_whitespace().collect();
                    json!({"mode": words[0], "sha": words[2], "size": words[3].parse().unwrap_or(0), "path": words[4]})
                };
                json!({"tree": listing.lines().map(entry).collect::<Vec<_>>(), "truncated": false})
            }
            ("GET", ["issues", "7", "comments"]) => self
                .comments
                .iter()
                .enumerate()
                .map(|(id, versions)| json!({"id": id, "body": versions.last()}))
                .skip(100 * (query("page")?.parse::<usize>().ok()? - 1))
                .take(100)
                .collect(),
            ("POST", ["issues", "7", "comments"]) => {
                self.comments.push(vec![written()?]);
                json!({})
            }
            ("PATCH", ["issues", "comments", id]) => {
                self.comments
                    .get_mut(id.parse::<usize>().ok()?)?
                    .push(written()?);
                json!({})
            }
            _ => return None,
        };
        Some(ResponseTemplate::new(200).set_body_json(body))
    }
}
