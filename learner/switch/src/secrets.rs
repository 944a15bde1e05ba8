//! The switches' secrets, and the addresses that they may be sent to.
//!
//! Both come from the learner's environment. A `PowerPlan` only picks among those addresses.

use reqwest::Url;
use trimtab_engine::policy::Switch;
use trimtab_link::Address;

#[derive(Clone, Default)]
pub struct Secrets {
    pub authorization: Option<String>,
    /// For the plugs' brokers.
    pub login: Option<(String, String)>,
    /// Each is SCHEME://HOST[:PORT], with commas or spaces between them.
    pub addresses: String,
}

impl Secrets {
    pub fn from_env() -> Self {
        let variable = |name: &str| std::env::var(format!("TRIMTAB_SWITCH_{name}")).ok();
        Self {
            authorization: variable("AUTHORIZATION"),
            login: variable("USER").map(|user| (user, variable("PASSWORD").unwrap_or_default())),
            addresses: variable("ADDRESSES").unwrap_or_default(),
        }
    }

    /// Whether a switch can have the secret that it needs.
    pub fn check(&self, switch: &Switch) -> Result<(), String> {
        match switch {
            Switch::Http { authorize: true, .. } if self.authorization.is_none() => {
                Err("TRIMTAB_SWITCH_AUTHORIZATION is not set".into())
            }
            Switch::Http { on, off, authorize: true } => {
                self.check_address(&on.url)?;
                off.iter().try_for_each(|off| self.check_address(&off.url))
            }
            Switch::Mqtt { broker, .. } if self.login.is_some() => self.check_address(broker),
            Switch::Http { .. } | Switch::Mqtt { .. } | Switch::WakeOnLan { .. } => Ok(()),
        }
    }

    pub(crate) fn check_address(&self, address: &str) -> Result<(), String> {
        let wanted = origin(address).ok_or("its address is not valid")?;
        let listed = self.addresses.split([',', ' ', '\n']).filter(|entry| !entry.is_empty());
        for entry in listed {
            // A path would promise a limit that is not kept.
            let has_path = Url::parse(entry).is_ok_and(|url| !matches!(url.path(), "" | "/"));
            match origin(entry) {
                Some(origin) if !has_path && origin == wanted => return Ok(()),
                Some(_) if !has_path => {}
                _ => return Err("each of TRIMTAB_SWITCH_ADDRESSES must be SCHEME://HOST[:PORT], with no path".into()),
            }
        }
        Err(format!("the learner's TRIMTAB_SWITCH_ADDRESSES does not list {wanted}, so no secret is sent there"))
    }
}

/// The scheme, host and port, as read by the same parser that the connection is made with.
fn origin(address: &str) -> Option<String> {
    if address.starts_with("mqtt://") {
        let broker: Address = address.parse().ok()?;
        return Some(format!("mqtt://{broker}").to_lowercase());
    }
    let url = Url::parse(address).ok()?;
    matches!(url.scheme(), "http" | "https").then(|| url.origin().ascii_serialization())
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_engine::policy::Call;

    fn secrets(addresses: &str) -> Secrets {
        Secrets { authorization: Some("s".into()), login: Some(("u".into(), "p".into())), addresses: addresses.into() }
    }

    fn http(on: &str, off: &str) -> Switch {
        let call = |url: &str| Call { method: "GET".into(), url: url.into(), body: None };
        Switch::Http { on: call(on), off: Some(call(off)), authorize: true }
    }

    fn mqtt(broker: &str) -> Switch {
        Switch::Mqtt { broker: broker.into(), topic: "plug".into(), on: "ON".into(), off: "OFF".into() }
    }

    #[test]
    fn a_secret_goes_only_to_a_listed_scheme_host_and_port() {
        let secrets = secrets("https://hub.example, mqtt://hub.example");
        assert_eq!(secrets.check(&http("https://HUB.example:443/on", "https://hub.example/off?x=1")), Ok(()));
        assert_eq!(secrets.check(&mqtt("mqtt://hub.example:1883")), Ok(()));

        for other in [
            "http://hub.example/",
            "https://hub.example:8443/",
            "https://hub.example.other.example/",
            "https://hub.example@other.example/",
            "https://other.example/https://hub.example",
            r"https://other.example\@hub.example/",
        ] {
            assert!(secrets.check(&http(other, "https://hub.example/")).is_err(), "{other}");
            assert!(secrets.check(&http("https://hub.example/", other)).is_err(), "{other}");
        }
        for other in ["mqtt://other.example", "mqtt://hub.example:1884", "mqtt://hub.example@other.example"] {
            assert!(secrets.check(&mqtt(other)).is_err(), "{other}");
        }
    }

    #[test]
    fn only_a_switch_that_is_sent_a_secret_needs_the_list() {
        assert!(secrets("").check(&mqtt("mqtt://hub")).unwrap_err().contains("does not list mqtt://hub:1883"));
        assert_eq!(Secrets::default().check(&mqtt("mqtt://hub")), Ok(()));
        for mistake in ["hub", "hub:80", "http://hub/relay"] {
            let error = secrets(mistake).check(&http("http://hub/relay", "http://hub/relay")).unwrap_err();
            assert!(error.contains("SCHEME://HOST"), "{error}");
        }
    }
}
