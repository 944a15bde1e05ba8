//! Prometheus's HTTP API, with bounds on time and size.

use super::PrometheusError;
use reqwest::{StatusCode, Url};
use serde::{Deserialize, Deserializer, de};
use std::{collections::HashMap, error::Error, ops::RangeInclusive, time::Duration};
use trimtab_common::units::Time;

/// A little over Prometheus's own two minutes, so that its message arrives first.
const TIMEOUT: Duration = Duration::from_secs(130);
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Debug, Deserialize)]
pub struct Series {
    metric: HashMap<String, String>,
    /// Of an instant query.
    pub value: Option<Point>,
    /// Of a range query.
    #[serde(default)]
    pub values: Vec<Point>,
}

impl Series {
    /// As in PromQL, a missing label is an empty one.
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }
}

/// Epoch seconds and a value, which is absent unless it could be an amount.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Point(pub f64, #[serde(deserialize_with = "amount")] pub Option<f64>);

fn amount<'de, D: Deserializer<'de>>(json: D) -> Result<Option<f64>, D::Error> {
    let value: f64 = String::deserialize(json)?.parse().map_err(de::Error::custom)?;
    Ok((0.0..=f64::from(f32::MAX)).contains(&value).then_some(value))
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<String>,
}

impl Client {
    pub fn new(url: &str, token: Option<&str>) -> Result<Self, PrometheusError> {
        let base = base(url).map_err(PrometheusError::Url)?;
        let http = crate::http_client().map_err(|error| unreachable(&base, error))?;
        Ok(Self { http, base, token: token.map(|token| token.trim().to_owned()) })
    }

    pub async fn instant(&self, query: &str, at: Time) -> Result<Vec<Series>, PrometheusError> {
        self.get("query", query, &[("time", at.0)]).await
    }

    pub async fn range(
        &self,
        query: &str,
        part: &RangeInclusive<Time>,
        step: u64,
    ) -> Result<Vec<Series>, PrometheusError> {
        self.get("query_range", query, &[("start", part.start().0), ("end", part.end().0), ("step", step as i64)]).await
    }

    async fn get(&self, endpoint: &str, query: &str, times: &[(&str, i64)]) -> Result<Vec<Series>, PrometheusError> {
        let mut url = if self.token.is_some() { without_user(&self.base) } else { self.base.clone() };
        url.set_path(&format!("{}/api/v1/{endpoint}", self.base.path().trim_end_matches('/')));
        let mut request = self.http.get(url).timeout(TIMEOUT).query(&[("query", query)]).query(times);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let mut response = request.send().await.map_err(|error| unreachable(&self.base, error))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| unreachable(&self.base, error))? {
            if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(self.too_much(format!("an answer of over {} MiB", MAX_ANSWER_BYTES >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        self.interpret(response.status(), &body)
    }

    fn interpret(&self, code: StatusCode, body: &[u8]) -> Result<Vec<Series>, PrometheusError> {
        let (url, status) = (self.shown(), code.to_string());
        if matches!(code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(PrometheusError::Denied { url, status });
        }
        match serde_json::from_slice(body) {
            Ok(Answer { error: Some(error), .. }) => {
                let message: String = error.chars().filter(|c| !c.is_control()).take(300).collect();
                let overloaded = ["too many samples", "timed out"].iter().any(|sign| message.contains(sign));
                Err(if overloaded { self.too_much(message) } else { PrometheusError::Failed { url, message } })
            }
            Ok(Answer { data: Some(data), .. }) if code.is_success() => Ok(data.result),
            _ if code.is_server_error() || code == StatusCode::TOO_MANY_REQUESTS => {
                Err(PrometheusError::Failed { url, message: status })
            }
            _ => Err(PrometheusError::NotPrometheus { url, status }),
        }
    }

    pub fn too_much(&self, cause: String) -> PrometheusError {
        PrometheusError::TooMuch { url: self.shown(), cause }
    }

    pub fn shown(&self) -> String {
        shown(&self.base)
    }
}

/// The URL that `/api/v1` goes after. An error never quotes `text`, in which a password cannot be told apart.
fn base(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let scheme = if text.contains("://") { "" } else { "http://" };
    let mut url = Url::parse(&format!("{scheme}{text}")).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it must start with http:// or https://".into());
    }
    if [Some(url.path()), url.query(), url.fragment()].into_iter().flatten().any(|part| part.contains('@')) {
        return Err("a password's /, ? and # must be percent-encoded".into());
    }
    // People paste the address of the web page, or of the API.
    let path = url.path().trim_end_matches('/');
    let pages = ["/api/v1/query_range", "/api/v1/query", "/api/v1", "/graph", "/query"];
    if let Some(prefix) = pages.iter().find_map(|page| path.strip_suffix(page)).map(str::to_owned) {
        url.set_path(&prefix);
        url.set_query(None);
    }
    Ok(url)
}

fn without_user(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only without a host, and HTTP URLs have one.
    let _ = (url.set_password(None), url.set_username(""));
    url
}

fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// Only the innermost error says what happened, such as "connection refused".
fn unreachable(url: &Url, error: reqwest::Error) -> PrometheusError {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    let cause = if error.is_timeout() { "no answer in time".to_owned() } else { cause.to_string() };
    PrometheusError::Unreachable { url: shown(url), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_taken_as_people_paste_it() {
        for (typed, meant) in [
            ("prometheus:9090", "http://prometheus:9090"),
            (" https://me:secret@example.test/prom/ ", "https://example.test/prom"),
            ("http://example.test/prom/graph?g0.expr=up", "http://example.test/prom"),
            ("http://example.test:9090/api/v1/", "http://example.test:9090"),
        ] {
            assert_eq!(shown(&base(typed).unwrap()), meant);
        }
    }

    #[test]
    fn a_broken_url_is_refused_without_its_password() {
        for typed in ["http://me:se/cret@example.test", "http://me:12/cret@example.test", "ftp://me:cret@example.test"]
        {
            assert!(!base(typed).unwrap_err().contains("cret"));
        }
    }

    #[test]
    fn values_that_cannot_be_usage_are_missing() {
        let points: Vec<Point> = serde_json::from_str(r#"[[1,"0"],[2,"NaN"],[3,"+Inf"],[4,"-1"],[5,"2.5"]]"#).unwrap();
        assert_eq!(points.iter().map(|point| point.1).collect::<Vec<_>>(), [Some(0.0), None, None, None, Some(2.5)]);
    }
}
