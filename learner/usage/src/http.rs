//! The HTTP client that the learner's outgoing calls share.

use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn http_client() -> reqwest::Result<reqwest::Client> {
    // An error only says that the process has a provider already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
    // A machine without root certificates can still speak plain HTTP.
    builder().build().or_else(|_| builder().tls_certs_only([]).build())
}
