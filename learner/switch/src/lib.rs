//! The drivers that switch a node's power: Wake-on-LAN, an HTTP call and an MQTT plug. Each may be repeated safely.
//!
//! Internal to Trimtab; not a stable API.

mod secrets;

pub use secrets::Secrets;

use reqwest::{
    header::{AUTHORIZATION, CONTENT_TYPE},
    redirect::Policy,
};
use std::{
    error::Error,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};
use tokio::net::UdpSocket;
use trimtab_engine::policy::{Call, Switch};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Drivers {
    http: reqwest::Client,
    secrets: Secrets,
}

/// A call that may carry a secret is not followed away from the listed addresses.
fn redirects(secrets: Secrets) -> Policy {
    Policy::custom(move |attempt| {
        let began_listed = attempt.previous().first().is_some_and(|url| secrets.check_address(url.as_str()).is_ok());
        match secrets.check_address(attempt.url().as_str()) {
            Err(why) if began_listed => attempt.error(format!("it redirects, and {why}")),
            _ => Policy::default().redirect(attempt),
        }
    })
}

impl Drivers {
    pub fn new(secrets: Secrets) -> reqwest::Result<Self> {
        let http = trimtab_usage::http_client_with(|builder| builder.redirect(redirects(secrets.clone())))?;
        Ok(Self { http, secrets })
    }

    /// `node` tells apart the connections to one broker.
    pub async fn set(&self, node: &str, switch: &Switch, is_on: bool) -> Result<(), String> {
        self.secrets.check(switch)?;

        let set = async {
            match switch {
                Switch::WakeOnLan { mac, to } if is_on => {
                    wake(*mac, *to).await.map_err(|error| format!("cannot send to {to}: {error}"))
                }
                Switch::Http { on, authorize, .. } if is_on => self.call(on, *authorize).await,
                Switch::Http { off: Some(off), authorize, .. } => self.call(off, *authorize).await,
                Switch::WakeOnLan { .. } | Switch::Http { .. } => Ok(()),
                Switch::Mqtt { broker, topic, on, off } => {
                    let (broker, payload) =
                        (broker.parse().map_err(|error| format!("{error}"))?, if is_on { on } else { off });
                    trimtab_link::publish_once(
                        &broker,
                        &format!("trimtab-switch-{node}"),
                        self.secrets.login.clone(),
                        topic,
                        payload,
                    )
                    .await
                }
            }
        };
        tokio::time::timeout(PATIENCE, set).await.unwrap_or_else(|_| Err(format!("no answer in {PATIENCE:?}")))
    }

    async fn call(&self, Call { method, url, body }: &Call, authorize: bool) -> Result<(), String> {
        let mut request = self.http.request(method.parse().map_err(|_| "the method is not valid")?, url);
        if authorize && let Some(secret) = &self.secrets.authorization {
            request = request.header(AUTHORIZATION, secret);
        }
        if let Some(body) = body {
            let is_json = serde_json::from_str::<serde_json::Value>(body).is_ok();
            request = request
                .header(CONTENT_TYPE, if is_json { "application/json" } else { "text/plain" })
                .body(body.clone());
        }
        // Without the URL, which may hold a password.
        request.send().await.and_then(|answer| answer.error_for_status()).map(drop).map_err(|error| {
            let error = error.without_url();
            std::iter::successors(Some(&error as &dyn Error), |it| (*it).source())
                .last()
                .map(ToString::to_string)
                .unwrap_or_default()
        })
    }
}

/// The magic packet: six bytes of ones, and the address sixteen times.
async fn wake(mac: [u8; 6], to: SocketAddr) -> std::io::Result<()> {
    let socket = UdpSocket::bind(SocketAddr::new(
        if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() },
        0,
    ))
    .await?;
    socket.set_broadcast(true)?;
    socket.send_to(&[vec![0xff; 6], mac.repeat(16)].concat(), to).await.map(drop)
}
