//! Checks the token that a caller gives, and slows the guessing of a short one.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::api::Problem;

/// Guesses at a token this long are not limited. They are hopeless, and a limit would let one
/// caller behind a proxy lock out the rest.
const UNGUESSABLE: usize = 32;
const MOST_GUESSES: usize = 20;
const PERIOD: Duration = Duration::from_secs(60);

/// The different wrong tokens of each address, so that a client with an outdated one counts once.
type Wrong = HashMap<IpAddr, HashSet<[u8; 32]>>;

#[derive(Default)]
pub struct Guesses(Mutex<Option<(Instant, Wrong)>>);

#[derive(Clone)]
pub struct Caller {
    address: IpAddr,
    guesses: Arc<Guesses>,
}

pub struct TooManyGuesses;

impl Caller {
    pub fn new(address: IpAddr, guesses: Arc<Guesses>) -> Self {
        Self { address, guesses }
    }

    pub fn knows(&self, token: &SecretString, given: &str) -> Result<bool, TooManyGuesses> {
        // Digests are compared, so the time taken says nothing about the token.
        let given = Sha256::digest(given.trim());
        let is_right = given == Sha256::digest(token.expose_secret());
        if token.expose_secret().len() < UNGUESSABLE {
            let mut period = self
                .guesses
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            period.take_if(|(start, _)| start.elapsed() > PERIOD);
            let wrong = period
                .get_or_insert_with(|| (Instant::now(), Wrong::new()))
                .1
                .entry(self.address)
                .or_default();
            if wrong.len() >= MOST_GUESSES {
                return Err(TooManyGuesses);
            }
            wrong.extend((!is_right).then_some(given.0));
        }
        Ok(is_right)
    }
}

impl TooManyGuesses {
    pub fn headers(&self) -> [(header::HeaderName, u64); 1] {
        [(header::RETRY_AFTER, PERIOD.as_secs())]
    }
}

impl IntoResponse for TooManyGuesses {
    fn into_response(self) -> Response {
        let message =
            format!("this address has given {MOST_GUESSES} wrong tokens; try again in a minute");
        (
            self.headers(),
            Problem::new(StatusCode::TOO_MANY_REQUESTS, message),
        )
            .into_response()
    }
}
