//! Posts notices to a webhook, one after another.

use anyhow::Result;
use serde_json::json;
use std::time::Duration;
use tokio::sync::mpsc;
use trimtab_common::units::Time;
use trimtab_engine::{
    effect::Effect,
    report::{Notice, NoticeKind, Notices},
};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(id = "notifier")]
pub struct Args {
    /// Post conflicts, rollbacks, unmet quotas and leaks here, as JSON that Slack and Mattermost take too
    #[arg(long, env = "TRIMTAB_NOTIFY_URL", hide_env_values = true, value_name = "URL")]
    notify_url: Option<String>,
}

pub struct Notifier {
    notices: Notices,
    queue: mpsc::Sender<Notice>,
}

/// In a chat, these would make links and mentions.
fn text(Notice { kind, subject, detail }: &Notice) -> String {
    let what = match kind {
        NoticeKind::Conflict => "Conflict",
        NoticeKind::Rollback => "Rolled back",
        NoticeKind::QuotaUnmet => "Quota unmet",
        NoticeKind::Leak => "Memory leak",
        NoticeKind::Ended => "Ended to save its node",
    };
    format!("Trimtab: {what}: {subject}: {detail}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('@', "@\u{200b}")
}

impl Args {
    pub fn start(&self, cluster: String) -> Result<Option<Notifier>> {
        let Some(url) = self.notify_url.clone() else { return Ok(None) };
        crate::language::check_url("--notify-url", &url)?;
        let (http, (queue, mut waiting)) = (trimtab_usage::http_client()?, mpsc::channel::<Notice>(256));
        tokio::spawn(async move {
            while let Some(notice) = waiting.recv().await {
                let mut body = json!(notice);
                (body["text"], body["cluster"]) = (json!(text(&notice)), json!(cluster));
                for pause in [2, 10, 0] {
                    let sent = http.post(&url).timeout(PATIENCE).json(&body).send().await;
                    let Err(error) = sent.and_then(|answer| answer.error_for_status()) else { break };
                    tracing::warn!("the webhook of --notify-url fails: {}", error.without_url());
                    tokio::time::sleep(Duration::from_secs(pause)).await;
                }
            }
        });
        Ok(Some(Notifier { notices: Notices::default(), queue }))
    }
}

impl Notifier {
    pub fn tell(&mut self, effects: &[Effect], now: Time) {
        for notice in self.notices.among(effects, now) {
            self.queue
                .try_send(notice)
                .unwrap_or_else(|_| tracing::warn!("the webhook of --notify-url is behind; a notice is dropped"));
        }
    }
}
