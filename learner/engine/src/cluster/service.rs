//! A Service, as far as it says whom a connection to its address reaches.

use super::Labels;
use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub namespace: String,
    pub addresses: Vec<IpAddr>,
    /// Never empty.
    pub selector: Labels,
}
