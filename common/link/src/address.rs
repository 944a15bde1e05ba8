//! Where the broker is.

use http::Uri;
use std::{fmt, net::IpAddr, str::FromStr};

/// `HOST[:PORT]`, which means TLS unless the host is loopback, or with `mqtt://` or `mqtts://` in front to choose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

/// Does not repeat the text, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("an address must be HOST or HOST:PORT, with no login in it; a broker's may start with mqtt:// or mqtts://")]
pub struct AddressError;

fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

impl Address {
    /// `ports` are the defaults without TLS and with it.
    pub fn read(text: &str, ports: [u16; 2]) -> Result<Self, AddressError> {
        let uri: Uri = text.parse().map_err(|_| AddressError)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(AddressError)?;
        let host = authority.host();
        let tls = match uri.scheme_str() {
            None => host != "localhost" && !bare(host).parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            Some("mqtt" | "tcp") => false,
            Some("mqtts" | "ssl") => true,
            Some(_) => return Err(AddressError),
        };
        let port = match authority.as_str().strip_prefix(host).ok_or(AddressError)? {
            "" => ports[usize::from(tls)],
            _ => authority.port_u16().filter(|_| !text.contains('@')).ok_or(AddressError)?,
        };
        Ok(Self { host: host.to_owned(), port, tls })
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        Self::read(text, [1883, 8883])
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls_unless_the_address_says_so() {
        let read = |text: &str| text.parse::<Address>().ok().map(|address| (address.port, address.tls));
        assert_eq!(
            ["broker", "10.0.0.1:1883", "mqtts://localhost"].map(read),
            [8883, 1883, 8883].map(|p| Some((p, true)))
        );
        assert_eq!(
            ["localhost", "[::1]:1884", "mqtt://broker"].map(read),
            [1883, 1884, 1883].map(|p| Some((p, false)))
        );
        for refused in ["https://broker", "broker:port", "broker:99999", "mqtt://user:secret@broker", ""] {
            assert_eq!(read(refused), None, "{refused}");
        }
    }
}
