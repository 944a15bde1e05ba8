//! MQTT topics: `trimtab/<cluster>.<node>/<channel>`.
//!
//! A node's identity fills one level, so that a broker's ACL pattern can match it.

use std::{fmt, str::FromStr};

/// A cluster's name: a DNS label, so the first dot of an identity ends it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterName(String);

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum NameError {
    #[error("cluster name {0:?} must be 1 to 63 lower-case letters, digits or dashes")]
    Cluster(String),
    #[error("node name {0:?} must be 1 to 253 lower-case letters, digits, dashes or dots, as in `kubectl get nodes`")]
    Node(String),
}

fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

pub fn check_node_name(name: &str) -> Result<(), NameError> {
    let valid = name.len() <= 253 && name.split('.').all(is_label);
    valid.then_some(()).ok_or_else(|| NameError::Node(name.to_owned()))
}

impl FromStr for ClusterName {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        let valid = name.len() <= 63 && is_label(name);
        valid.then(|| Self(name.to_owned())).ok_or_else(|| NameError::Cluster(name.to_owned()))
    }
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    Reports,
    Presence,
    Orders,
    Model,
    Specialists,
    Requests,
}

impl Channel {
    const ALL: [Self; 6] =
        [Self::Reports, Self::Presence, Self::Orders, Self::Model, Self::Specialists, Self::Requests];

    /// What an agent publishes on.
    pub const UP: [Self; 2] = [Self::Reports, Self::Presence];

    /// What an agent subscribes to.
    pub const DOWN: [Self; 4] = [Self::Orders, Self::Model, Self::Specialists, Self::Requests];

    pub fn name(self) -> &'static str {
        match self {
            Self::Reports => "reports",
            Self::Presence => "presence",
            Self::Orders => "orders",
            Self::Model => "model",
            Self::Specialists => "specialists",
            Self::Requests => "requests",
        }
    }

    /// Everything but a report or a request is state, which the broker keeps for whoever connects later.
    pub fn is_retained(self) -> bool {
        !matches!(self, Self::Reports | Self::Requests)
    }

    /// The filter that matches this channel of every node.
    pub fn filter(self) -> String {
        format!("trimtab/+/{}", self.name())
    }
}

impl ClusterName {
    pub fn identity(&self, node: &str) -> String {
        format!("{self}.{node}")
    }

    /// No node has an underscore in its name.
    pub fn learner(&self) -> String {
        self.identity("_learner")
    }

    pub fn topic(&self, node: &str, channel: Channel) -> String {
        format!("trimtab/{}/{}", self.identity(node), channel.name())
    }

    /// The node and channel of one of this cluster's topics.
    pub fn parse_topic<'a>(&self, topic: &'a str) -> Option<(&'a str, Channel)> {
        let (identity, channel) = topic.strip_prefix("trimtab/")?.split_once('/')?;
        let node = identity.strip_prefix(&self.0)?.strip_prefix('.')?;
        Some((node, Channel::ALL.into_iter().find(|known| known.name() == channel)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_names_its_node_even_with_dots_and_only_for_its_own_cluster() {
        let home: ClusterName = "home".parse().unwrap();
        let topic = home.topic("pi-1.lan", Channel::Orders);
        assert_eq!(topic, "trimtab/home.pi-1.lan/orders");
        assert_eq!(home.parse_topic(&topic), Some(("pi-1.lan", Channel::Orders)));
        assert_eq!(home.parse_topic("trimtab/homelab.pi-1/orders"), None);
    }

    #[test]
    fn names_cannot_hold_wildcards_or_levels() {
        for name in ["", "a/b", "+", "#", "Pi", "a..b"] {
            assert!(check_node_name(name).is_err() && name.parse::<ClusterName>().is_err(), "{name}");
        }
        assert!("a.b".parse::<ClusterName>().is_err());
    }
}
