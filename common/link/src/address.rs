//! Where the broker is.

use http::Uri;
use std::{fmt, str::FromStr};

/// `host`, `host:port` or `mqtt://host:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

/// Does not repeat the text, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("the broker must be given as HOST, HOST:PORT or mqtt://HOST:PORT, with no login in it; TLS is not supported")]
pub struct AddressError;

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let uri: Uri = text.parse().map_err(|_| AddressError)?;
        let authority = uri.authority().filter(|_| matches!(uri.scheme_str(), None | Some("mqtt" | "tcp")));
        let authority = authority.filter(|authority| !authority.host().is_empty()).ok_or(AddressError)?;
        let port = match authority.as_str().strip_prefix(authority.host()).ok_or(AddressError)? {
            "" => 1883,
            _ => authority.port_u16().filter(|_| !text.contains('@')).ok_or(AddressError)?,
        };
        Ok(Self { host: authority.host().to_owned(), port })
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
    fn the_usual_spellings_are_read_and_tls_is_not_silently_dropped() {
        let read = |text: &str| text.parse::<Address>().ok().map(|address| address.to_string());
        assert_eq!(read("broker").as_deref(), Some("broker:1883"));
        assert_eq!(read("mqtt://broker:1884").as_deref(), Some("broker:1884"));
        assert_eq!(read("[::1]:1884").as_deref(), Some("[::1]:1884"));
        for refused in ["mqtts://broker", "broker:port", "broker:99999", "mqtt://user:secret@broker", ""] {
            assert_eq!(read(refused), None, "{refused}");
        }
    }
}
