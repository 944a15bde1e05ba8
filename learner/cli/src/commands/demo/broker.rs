//! An MQTT broker inside the process. It has no ACLs, so it is for the demo and for loopback only.

use anyhow::Result;
use rumqttd::{Broker, Config, ConnectionSettings, RouterConfig, ServerSettings};
use std::{
    net::{Ipv4Addr, TcpListener, TcpStream},
    time::Duration,
};
use trimtab_link::Address;

/// Runs until the process ends.
pub fn start(clients: usize) -> Result<Address> {
    // The broker cannot be handed a socket, nor asked for its port.
    let listen = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let connections = ConnectionSettings {
        connection_timeout_ms: 10_000,
        max_payload_size: 2 * trimtab_common::wire::MAX_BYTES,
        max_inflight_count: 100,
        auth: None,
        external_auth: None,
        dynamic_filters: true,
    };
    let server = ServerSettings { name: "broker".into(), listen, tls: None, next_connection_delay_ms: 0, connections };
    let router = RouterConfig {
        max_connections: clients + 8,
        max_outgoing_packet_count: 200,
        max_segment_size: 1 << 20,
        max_segment_count: 4,
        ..RouterConfig::default()
    };
    let mut broker = Broker::new(Config { router, v5: Some([("demo".into(), server)].into()), ..Config::default() });
    std::thread::spawn(move || broker.start().is_ok());
    // Clients would get there by themselves, but with a warning each.
    for _ in 0..200 {
        if TcpStream::connect(listen).is_ok() {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(Address { host: listen.ip().to_string(), port: listen.port(), tls: false })
}
