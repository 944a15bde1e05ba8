//! Asking a running learner.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use trimtab_cluster::{
    Client,
    discovery::{self, Announcement, Call},
    lease, setup,
};
use trimtab_daemon::Home;
use trimtab_web::Installation;

#[derive(clap::Args)]
#[group(id = "remote")]
pub struct Args {
    /// The learner's URL, in place of finding it through the kubeconfig
    #[arg(long, env = "TRIMTAB_LEARNER", value_name = "URL")]
    pub learner: Option<String>,
    /// The token that goes with --learner
    #[arg(long, env = "TRIMTAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    pub home: Home,
}

pub struct Remote {
    learner: Announcement,
    /// `None` if the learner was given by its URL.
    pub cluster: Option<Client>,
}

impl Args {
    pub async fn find(&self) -> Result<Remote> {
        if let Some(url) = &self.learner {
            let address = if url.contains("://") { url.clone() } else { format!("http://{url}") };
            let token = self.token.clone().unwrap_or_default();
            return Ok(Remote { learner: Announcement { address, token }, cluster: None });
        }
        let cluster = setup::connect().await?;
        Ok(Remote { learner: discovery::find(&cluster, &self.home.learner_namespace).await?, cluster: Some(cluster) })
    }

    /// The kubeconfig's cluster, for a command that acts on it. With `--learner`, only if it is that learner's.
    pub async fn cluster(&self) -> Result<Client> {
        let cluster = setup::connect().await?;
        if let Some(url) = &self.learner {
            self.check_learner_is_in(&cluster).await.with_context(|| {
                format!(
                    "nothing was changed, since the kubeconfig may not be for the cluster of {url}. Point KUBECONFIG at \
                     the cluster that you mean, and leave out --learner and TRIMTAB_LEARNER"
                )
            })?;
        }
        Ok(cluster)
    }

    async fn check_learner_is_in(&self, cluster: &Client) -> Result<()> {
        let installation: Option<Installation> = self.find().await?.get("installation").await?;
        let Installation { namespace, lease_uid } = installation.context("that learner has no cluster")?;
        ensure!(lease::uid(cluster, &namespace).await? == Some(lease_uid), "that learner is in another cluster");
        Ok(())
    }
}

fn call(path: &str, body: Option<Vec<u8>>) -> Call<'_> {
    Call { path, token_header: trimtab_web::TOKEN_HEADER, body }
}

impl Remote {
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        Ok(self.learner.ask(self.cluster.as_ref(), call(&format!("/api/v1/{route}"), None)).await?)
    }

    pub async fn download(&self, route: &str, to: impl std::io::Write) -> Result<()> {
        Ok(self.learner.download(self.cluster.as_ref(), call(&format!("/api/v1/{route}"), None), to).await?)
    }

    pub async fn put(&self, route: &str, body: Vec<u8>) -> Result<()> {
        Ok(self.learner.ask(self.cluster.as_ref(), call(&format!("/api/v1/{route}"), Some(body))).await?)
    }
}
