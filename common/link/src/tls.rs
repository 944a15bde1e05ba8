//! TLS settings from PEM text.

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The names in the certificates of Trimtab's own authority. They are fixed, so any address of the server will do.
pub const BROKER: &str = "broker.trimtab";
pub const LEARNER: &str = "learner.trimtab";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the authority's certificate is missing, or is not in PEM")]
    Authority,
    #[error("the certificate or its key is not in PEM")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("the certificate or its key is unusable: {0}")]
    Unusable(#[from] rustls::Error),
}

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    fn read(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        Ok((vec![certificate], PrivateKeyDer::from_pem_slice(self.key.as_bytes())?))
    }
}

/// Whom to believe about a server.
#[derive(Clone, Copy)]
pub struct Trust<'a> {
    /// In PEM.
    pub authority: &'a str,
    /// The name that the server must have, if not the host that is dialled.
    pub name: Option<&'static str>,
}

pub type Client = Arc<ClientConfig>;

#[allow(deprecated, reason = "ring has no post-quantum exchange, but it is small and builds for every board")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn client(trust: Trust<'_>, identity: Option<&Identity>) -> Result<Client, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trust.authority.as_bytes()).flatten());
    let usual =
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().map_err(|_| Error::Authority)?;
    let verifier = Named { usual, name: trust.name.and_then(|name| name.try_into().ok()) };
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity.map(Identity::read).transpose()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    };
    // A resumed session would outlast its certificate.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(config.into())
}

pub(crate) fn server(identity: &Identity) -> Result<Arc<ServerConfig>, Error> {
    let (chain, key) = identity.read()?;
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_no_client_auth().with_single_cert(chain, key)?.into())
}

/// Makes every usual check, against a name of our choosing.
#[derive(Debug)]
struct Named {
    usual: Arc<WebPkiServerVerifier>,
    name: Option<ServerName<'static>>,
}

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for Named {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.usual.verify_server_cert(leaf, chain, self.name.as_ref().unwrap_or(dialled), ocsp, now)
    }

    fn verify_tls12_signature(&self, text: &[u8], leaf: &CertificateDer<'_>, by: &DigitallySignedStruct) -> Signed {
        self.usual.verify_tls12_signature(text, leaf, by)
    }

    fn verify_tls13_signature(&self, text: &[u8], leaf: &CertificateDer<'_>, by: &DigitallySignedStruct) -> Signed {
        self.usual.verify_tls13_signature(text, leaf, by)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
