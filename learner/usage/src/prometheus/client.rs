//! Prometheus's HTTP API, with bounds on time and size.

use super::PrometheusError;
use reqwest::{
    StatusCode, Url,
    header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use serde::{Deserialize, Deserializer, de};
use std::{
    collections::HashMap,
    error::Error,
    ops::RangeInclusive,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};
use trimtab_common::units::{Millicores, Resource, Time};

/// A little over Prometheus's own two minutes, so that its message arrives first.
const TIMEOUT: Duration = Duration::from_secs(130);
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// The wait before the first of these doubles each time.
const RETRIES: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How Prometheus, Thanos, Mimir and VictoriaMetrics say that a query reads too much, in lower case.
const TOO_MUCH: [&str; 10] = [
    "too many",
    "too large",
    "too long",
    "exceed",
    "limit",
    "cannot select more",
    "not enough memory",
    "exhausted",
    "timed out",
    "timeout",
];

#[derive(Debug, Deserialize)]
pub struct Series {
    metric: HashMap<String, String>,
    /// Of an instant query.
    value: Option<Point>,
    /// Of a range query.
    #[serde(default)]
    pub values: Vec<Point>,
}

impl Series {
    /// As in PromQL, a missing label is an empty one.
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }

    /// The label as its exporter meant it, also if the scrape has one of that name too.
    pub fn exported(&self, name: &str) -> &str {
        self.metric.get(&format!("exported_{name}")).map_or_else(|| self.label(name), String::as_str)
    }

    pub fn amount(&self) -> Option<f64> {
        self.value?.1
    }

    /// In millicores or bytes, if this label names CPU or memory.
    pub fn size(&self, label: &str) -> Option<(Resource, u64)> {
        match self.exported(label) {
            "cpu" => Some((Resource::Cpu, Millicores::from_cores(self.amount()?).0)),
            "memory" => Some((Resource::Memory, self.amount()? as u64)),
            _ => None,
        }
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
#[serde(rename_all = "camelCase")]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    is_partial: Option<bool>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<String>,
    retries: u32,
    has_answered: AtomicBool,
}

struct Failure {
    error: PrometheusError,
    /// If it may pass: how long the server has asked to be left alone.
    wait: Option<Duration>,
}

impl Client {
    /// Each header is `NAME: VALUE`.
    pub fn new(url: &str, token: Option<&str>, headers: &[String]) -> Result<Self, PrometheusError> {
        let base = base(url).map_err(PrometheusError::Url)?;
        let mut all = HeaderMap::new();
        for (text, number) in headers.iter().zip(1..) {
            let (name, value) = header(text).ok_or(PrometheusError::Header(number))?;
            all.append(name, value);
        }
        // Whatever the headers hold must not follow a redirect to another host.
        let host = base.host_str().map(str::to_owned).filter(|_| !headers.is_empty());
        let http = crate::http_client_with(|builder| {
            let host = host.clone();
            let redirects = Policy::custom(move |attempt| {
                let is_elsewhere = host.is_some() && attempt.url().host_str() != host.as_deref();
                if is_elsewhere { attempt.stop() } else { Policy::default().redirect(attempt) }
            });
            builder.default_headers(all.clone()).redirect(redirects)
        });
        let http = http.map_err(|error| unreachable(&base, error))?;
        Ok(Self {
            http,
            base,
            token: token.map(|token| token.trim().to_owned()),
            retries: 0,
            has_answered: AtomicBool::new(false),
        })
    }

    /// It tries again after an error that may pass.
    pub fn patient(self) -> Self {
        Self { retries: RETRIES, ..self }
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
        let mut tries = 0;
        loop {
            let Failure { error, wait } = match self.get_once(endpoint, query, times).await {
                Ok(series) => return Ok(series),
                Err(failure) => failure,
            };
            // A proxy's time-out may be an accident, but hardly twice.
            let most =
                if matches!(error, PrometheusError::TooMuch { .. }) { self.retries.min(1) } else { self.retries };
            let Some(asked) = wait.filter(|_| tries < most) else { return Err(error) };
            tokio::time::sleep((FIRST_WAIT * 2_u32.pow(tries)).max(asked.min(LONGEST_WAIT))).await;
            tries += 1;
        }
    }

    async fn get_once(&self, endpoint: &str, query: &str, times: &[(&str, i64)]) -> Result<Vec<Series>, Failure> {
        let mut url = if self.token.is_some() { without_user(&self.base) } else { self.base.clone() };
        url.set_path(&format!("{}/api/v1/{endpoint}", self.base.path().trim_end_matches('/')));
        let mut request = self.http.get(url).timeout(TIMEOUT).query(&[("query", query)]).query(times);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }

        let broken = |error: reqwest::Error| {
            if error.is_timeout() && !error.is_connect() {
                return Failure { error: self.too_much("no answer in time".into()), wait: None };
            }
            // A wrong address is told at once.
            let may_pass = !error.is_connect() || self.has_answered.load(Ordering::Relaxed);
            Failure { error: unreachable(&self.base, error), wait: may_pass.then_some(Duration::ZERO) }
        };
        let mut response = request.send().await.map_err(broken)?;
        self.has_answered.store(true, Ordering::Relaxed);
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                let error = self.too_much(format!("an answer of over {} MiB", MAX_ANSWER_BYTES >> 20));
                return Err(Failure { error, wait: None });
            }
            body.extend_from_slice(&chunk);
        }

        let code = response.status();
        self.interpret(code, &body).map_err(|error| {
            let is_busy = code.is_server_error() || code == StatusCode::TOO_MANY_REQUESTS;
            let may_pass = is_busy || matches!(error, PrometheusError::Partial { .. });
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            Failure { error, wait: may_pass.then(|| Duration::from_secs(asked.unwrap_or(0))) }
        })
    }

    fn interpret(&self, code: StatusCode, body: &[u8]) -> Result<Vec<Series>, PrometheusError> {
        let (url, status) = (self.shown(), code.to_string());
        if matches!(code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(PrometheusError::Denied { url, status });
        }

        let message = match serde_json::from_slice(body) {
            Ok(Answer { error: Some(error), .. }) => one_line(&error),
            Ok(Answer { data: Some(data), warnings, is_partial, .. }) if code.is_success() => {
                // Prometheus also has advice on the query itself.
                let warning = warnings.into_iter().flatten().find(|warning| !warning.starts_with("PromQL "));
                let warning = warning.or((is_partial == Some(true)).then(|| "a storage node is missing".into()));
                return warning
                    .map_or(Ok(data.result), |it| Err(PrometheusError::Partial { url, warning: one_line(&it) }));
            }
            _ if code.is_server_error() || matches!(code.as_u16(), 413 | 422 | 429) => {
                one_line(&format!("{status} {}", String::from_utf8_lossy(body)))
            }
            _ => return Err(PrometheusError::NotPrometheus { url, status }),
        };

        let lower = message.to_lowercase();
        let is_too_much = code != StatusCode::TOO_MANY_REQUESTS && TOO_MUCH.iter().any(|sign| lower.contains(sign));
        Err(if is_too_much { self.too_much(message) } else { PrometheusError::Failed { url, message } })
    }

    pub fn too_much(&self, cause: String) -> PrometheusError {
        PrometheusError::TooMuch { url: self.shown(), cause }
    }

    pub fn shown(&self) -> String {
        shown(&self.base)
    }
}

fn header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    let mut value = HeaderValue::from_str(value.trim()).ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}

fn one_line(text: &str) -> String {
    text.trim().chars().filter(|c| !c.is_control()).take(300).collect()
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
