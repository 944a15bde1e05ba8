//! Who gets a certificate.

use crate::{Authority, Error, certificates::serial};
use std::time::Duration;
use trimtab_common::units::{DAY, Time};
use trimtab_link::enrol::{Answer, Request};
use x509_parser::pem::parse_x509_pem;

#[derive(Clone, Copy)]
pub struct Terms {
    pub now: Time,
    /// Of a node's certificate.
    pub lifetime: Duration,
}

impl Terms {
    fn grant(self, certificate: String, new_key: bool) -> Answer {
        let ask_again_in_seconds = (self.lifetime / 4).min(DAY).as_secs() as u32;
        Answer::Granted { certificate, new_key, ask_again_in_seconds }
    }
}

impl Authority {
    fn node_in<'a>(&self, request: &'a Request) -> Result<&'a str, Error> {
        let node = request.identity.strip_prefix(&self.cluster()?.identity(""));
        node.ok_or_else(|| Error::Unproven(format!("this learner's cluster is named {}; see --cluster", self.cluster)))
    }

    /// The key and the end of a certificate, if it is ours, is this node's, and is not revoked.
    fn recognise(&self, certificate: &str, identity: &str, serial: &[u8]) -> Option<(Vec<u8>, Time)> {
        let [ours, shown] = [&self.certificate, certificate].map(|text| parse_x509_pem(text.as_bytes()).ok());
        let ((_, ours), (_, shown)) = ours.zip(shown)?;
        let (ours, shown) = ours.parse_x509().ok().zip(shown.parse_x509().ok())?;
        shown.verify_signature(Some(ours.public_key())).ok()?;
        let name = shown.subject().iter_common_name().next()?.as_str().ok()?;
        let key = shown.public_key().subject_public_key.data.to_vec();
        (name == identity && shown.raw_serial() == serial).then(|| (key, Time(shown.validity().not_after.timestamp())))
    }

    /// `None` if the request has no certificate that can be renewed.
    pub fn renew(&self, request: &Request, terms: Terms) -> Result<Option<Answer>, Error> {
        let node = self.node_in(request)?;
        let (serial, shown) = (serial(node, self.generation(node)?), request.certificate.clone().unwrap_or_default());
        let Some((key, until)) = self.recognise(&shown, &request.identity, &serial) else { return Ok(None) };
        let is_young = until.since(terms.now) > terms.lifetime / 2;
        let certificate = if is_young { shown } else { self.certify(node, &key, terms.now + terms.lifetime)? };
        Ok(Some(terms.grant(certificate, false)))
    }

    /// `proven` is the node that Kubernetes says the request's token belongs to.
    pub fn enrol(&self, request: &Request, proven: &str, terms: Terms) -> Result<Answer, Error> {
        match (self.node_in(request)?, &request.token) {
            (node, Some((_, key))) if node == proven => {
                Ok(terms.grant(self.certify(node, key, terms.now + terms.lifetime)?, true))
            }
            _ => Err(Error::Unproven(format!("its token is of node {proven}"))),
        }
    }
}
