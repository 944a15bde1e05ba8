//! Who may use the API.

use axum::{
    extract::{Request, State},
    http::{StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use std::{net::IpAddr, sync::Arc};
use subtle::ConstantTimeEq;

/// Beside `Authorization`, which the API server's proxy keeps for itself.
pub const TOKEN_HEADER: &str = "x-trimtab-token";

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    authority.host() == "localhost"
        || authority.host().trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub async fn check(
    State(token): State<Arc<Option<String>>>,
    request: Request,
    next: Next,
) -> Result<Response, (StatusCode, &'static str)> {
    let (headers, text) = (request.headers(), |value| str::from_utf8(axum::http::HeaderValue::as_bytes(value)).ok());
    let bearer = headers.get(header::AUTHORIZATION).and_then(text).and_then(|value| value.strip_prefix("Bearer "));
    let given = headers.get(TOKEN_HEADER).and_then(text).or(bearer).unwrap_or_default();
    match token.as_deref() {
        Some(token) if !bool::from(token.as_bytes().ct_eq(given.as_bytes())) => {
            Err((StatusCode::UNAUTHORIZED, "give the learner's token"))
        }
        // A web page can point a name of its own at loopback.
        None if !headers.get(header::HOST).and_then(text).is_none_or(is_loopback) => {
            Err((StatusCode::FORBIDDEN, "without a token, the learner answers only to localhost"))
        }
        _ => Ok(next.run(request).await),
    }
}
