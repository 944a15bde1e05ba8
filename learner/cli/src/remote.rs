//! Asking a running learner.

use anyhow::Result;
use serde::de::DeserializeOwned;
use trimtab_cluster::{
    Client,
    discovery::{self, Announcement},
    setup,
};

#[derive(clap::Args)]
#[group(id = "remote")]
pub struct Args {
    /// The learner's URL, in place of finding it through the kubeconfig
    #[arg(long, env = "TRIMTAB_LEARNER", value_name = "URL")]
    learner: Option<String>,
    /// The token that goes with --learner
    #[arg(long, env = "TRIMTAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    home: Home,
}

#[derive(clap::Args)]
pub struct Home {
    /// Where the learner leaves its address and token
    #[arg(long, env = "TRIMTAB_LEARNER_NAMESPACE", default_value = "trimtab-system", value_name = "NAMESPACE")]
    pub learner_namespace: String,
}

pub struct Remote {
    learner: Announcement,
    cluster: Option<Client>,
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
}

impl Remote {
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        Ok(self.learner.get(self.cluster.as_ref(), trimtab_web::TOKEN_HEADER, &format!("/api/v1/{route}")).await?)
    }
}
