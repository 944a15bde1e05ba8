//! What Mosquitto needs to tell the fleet apart.

use crate::{Authority, Error};
use std::collections::BTreeMap;
use trimtab_common::topic::Channel;
use trimtab_link::tls;

impl Authority {
    fn access_list(&self) -> Result<String, Error> {
        let up = Channel::UP.map(|channel| format!("pattern write trimtab/%u/{}\n", channel.name())).concat();
        let down = Channel::DOWN.map(|channel| format!("pattern read trimtab/%u/{}\n", channel.name())).concat();
        Ok(format!("{up}{down}\nuser {}\ntopic readwrite trimtab/#\n", self.cluster()?.learner()))
    }

    /// Changes when the broker must read its files again, and not with every new key or signature.
    pub fn broker_stamp(&self) -> Result<String, Error> {
        let ended: Vec<_> = self.nodes.iter().map(|(node, standing)| (node, standing.generation)).collect();
        let state = serde_json::json!([self.certificate, self.access_list()?, ended]).to_string();
        let hash = ring::digest::digest(&ring::digest::SHA256, state.as_bytes());
        Ok(hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// By name. `stamp` sorts last, so it is written last.
    pub fn broker_files(&self) -> Result<BTreeMap<&'static str, String>, Error> {
        let tls::Identity { certificate, key } = self.server(tls::BROKER)?;
        Ok(BTreeMap::from([
            ("acl", self.access_list()?),
            ("broker.crt", certificate),
            ("broker.key", key),
            ("ca.crt", self.certificate.clone()),
            ("revoked.crl", self.revocation_list()?),
            ("stamp", self.broker_stamp()?),
        ]))
    }
}
