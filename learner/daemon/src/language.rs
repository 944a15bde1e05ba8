//! The flags that name a language model, for `ask`, `run` and `demo`.

use anyhow::{Result, ensure};
use trimtab_web::Endpoint;

#[derive(clap::Args)]
#[group(id = "language")]
#[command(next_help_heading = "Plain language")]
pub struct Args {
    /// An endpoint with OpenAI's chat API, such as http://localhost:8080/v1
    #[arg(long, env = "TRIMTAB_LLM_URL", hide_env_values = true, value_name = "URL")]
    llm_url: Option<String>,
    /// The model's name there
    #[arg(long, env = "TRIMTAB_LLM_MODEL", default_value = "default", value_name = "NAME")]
    llm_model: String,
    #[arg(long, env = "TRIMTAB_LLM_KEY", hide_env_values = true, value_name = "KEY")]
    llm_key: Option<String>,
    #[arg(long, env = "TRIMTAB_LLM_TIMEOUT", default_value = "60s", value_name = "DURATION")]
    llm_timeout: humantime::Duration,
}

pub fn check_url(flag: &str, url: &str) -> Result<()> {
    ensure!(url.starts_with("http://") || url.starts_with("https://"), "{flag} must start with http:// or https://");
    Ok(())
}

impl Args {
    pub fn endpoint(&self) -> Result<Option<Endpoint>> {
        let Some(url) = self.llm_url.clone().filter(|url| !url.is_empty()) else { return Ok(None) };
        check_url("--llm-url", &url)?;
        let (model, key, patience) = (self.llm_model.clone(), self.llm_key.clone(), *self.llm_timeout);
        Ok(Some(Endpoint { http: trimtab_usage::http_client()?, url, model, key, patience }))
    }
}
