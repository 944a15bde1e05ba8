//! Who may use the API.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use serde::{Deserialize, Serialize};
use std::{net::IpAddr, sync::Arc};
use subtle::ConstantTimeEq;

/// Beside `Authorization`, which the API server's proxy keeps for itself.
pub const TOKEN_HEADER: &str = "x-trimtab-token";
pub(crate) const ONLY_LOCALHOST: &str = "without a token, the learner answers only to localhost";

#[derive(Clone)]
pub struct Keys {
    pub token: Option<String>,
    pub read_token: Option<String>,
    /// What a request with no token may do. With any role, the listener must be on loopback.
    pub anonymous: Option<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Reader,
    Writer,
}

pub(crate) fn is_same(secret: &str, given: &str) -> bool {
    secret.as_bytes().ct_eq(given.as_bytes()).into()
}

impl Keys {
    pub(crate) fn role_of(&self, given: &str) -> Option<Role> {
        let opens = |key: &Option<String>| key.as_ref().is_some_and(|key| is_same(key, given));
        opens(&self.token).then_some(Role::Writer).or(opens(&self.read_token).then_some(Role::Reader))
    }
}

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// A web page can point a name of its own at loopback.
pub(crate) fn is_to_localhost(headers: &HeaderMap) -> bool {
    let is_loopback = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    text(headers, header::HOST.as_str())
        .is_none_or(|host| host.parse().is_ok_and(|it: Authority| is_loopback(it.host())))
}

pub(crate) fn token_in(headers: &HeaderMap) -> Option<&str> {
    text(headers, TOKEN_HEADER).or_else(|| text(headers, header::AUTHORIZATION.as_str())?.strip_prefix("Bearer "))
}

pub async fn check(
    State(keys): State<Arc<Keys>>,
    request: Request,
    next: Next,
) -> Result<Response, (StatusCode, &'static str)> {
    let (headers, path) = (request.headers(), request.uri().path());
    // A backup has the addresses of power switches in it, which may hold passwords.
    let only_reads = if request.method() == Method::GET { path != "/api/v1/backup" } else { path == "/api/v1/suggest" };

    let by_token = token_in(headers).and_then(|token| keys.role_of(token));
    if by_token.is_none() && keys.anonymous.is_some() && !is_to_localhost(headers) {
        return Err((StatusCode::FORBIDDEN, ONLY_LOCALHOST));
    }
    match by_token.or(keys.anonymous) {
        Some(Role::Writer) => Ok(next.run(request).await),
        Some(Role::Reader) if only_reads => Ok(next.run(request).await),
        _ if by_token.is_some() => Err((StatusCode::FORBIDDEN, "this token may only read")),
        _ => Err((StatusCode::UNAUTHORIZED, "give the learner's token, which is in the Secret trimtab-learner")),
    }
}
