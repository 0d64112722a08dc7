//! A running `watch`, and requests to it.

use std::process::Command;

use reqwest::{Method, header::HeaderMap, redirect::Policy};
use serde_json::Value;

use super::{
    background::{Background, eventually},
    block_on,
    world::World,
};

pub struct Served {
    pub process: Background,
    pub url: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Served {
    pub const WATCH: [&str; 5] = ["watch", "--format", "json", "--listen", "127.0.0.1:0"];

    /// Returns once it listens.
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        Self::by(world.command(&[&Self::WATCH, arguments].concat()))
    }

    pub fn by(command: Command) -> Self {
        let process = Background::start(command);
        eventually("it listening", || {
            process.stderr().contains("listening on ")
        });
        let log = process.stderr();
        let url = log
            .split("listening on ")
            .nth(1)
            .unwrap()
            .split(['"', '\n', ' '])
            .next()
            .unwrap()
            .to_owned();
        Self { process, url }
    }

    pub fn after_a_pass(self) -> Self {
        eventually("a pass", || !self.process.stdout().is_empty());
        self
    }

    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Answer {
        self.send(Method::GET, path, headers, "")
    }

    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        self.send(Method::POST, path, headers, body)
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send(Method::DELETE, path, &[], "")
    }

    fn send(&self, method: Method, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none())
            .build()
            .unwrap();
        let request = client
            .request(method, format!("{}{path}", self.url))
            .body(body.to_owned());
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        block_on(async {
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Answer {
                status,
                headers,
                body: response.text().await.unwrap(),
            }
        })
    }
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}
