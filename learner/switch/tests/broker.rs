//! Each driver against a listener on loopback, or a real broker.
#![allow(clippy::unwrap_used)]

use std::{
    io::{Read, Write},
    net::{TcpListener, UdpSocket},
};
use trimtab_e2e::Broker;
use trimtab_engine::power::{Call, Switch};
use trimtab_switch::Drivers;

fn drivers() -> Drivers {
    Drivers { http: trimtab_usage::http_client().unwrap(), authorization: Some("Bearer secret".into()), login: None }
}

#[tokio::test]
async fn the_magic_packet_has_the_address_sixteen_times() {
    let (card, mut packet) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 200]);
    let switch = Switch::WakeOnLan { mac: [1, 2, 3, 4, 5, 6], to: card.local_addr().unwrap() };
    drivers().set("pi", &switch, true).await.unwrap();
    assert_eq!(card.recv(&mut packet).unwrap(), 102);
    assert!(packet[..6] == [0xff; 6] && packet[6..102].chunks(6).all(|mac| mac == [1, 2, 3, 4, 5, 6]));
}

#[tokio::test]
async fn a_call_carries_its_body_and_token_and_a_refusal_does_not_show_the_url() {
    let plug = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/relay?password=hunter2", plug.local_addr().unwrap());
    let served = std::thread::spawn(move || {
        let (mut stream, mut request) = (plug.accept().unwrap().0, String::new());
        while !request.ends_with('}') {
            let mut part = [0; 1000];
            let length = stream.read(&mut part).unwrap();
            request += str::from_utf8(&part[..length]).unwrap();
        }
        stream.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n").map(|()| request).unwrap()
    });
    let on = Call { method: "POST".into(), url, body: Some(r#"{"on": true}"#.into()) };
    let error = drivers().set("pi", &Switch::Http { on, off: None, authorize: true }, true).await.unwrap_err();
    assert!(error.contains("403") && !error.contains("hunter2"), "{error}");
    let request = served.join().unwrap();
    assert!(
        ["POST /relay", "Bearer secret", "application/json"].iter().all(|part| request.contains(part)),
        "{request}"
    );
}

#[tokio::test]
#[ignore = "needs Mosquitto"]
async fn a_plug_gets_its_payload_and_a_plug_or_broker_that_is_down_is_an_error() {
    let mut broker = Broker::start();
    let switch = Switch::Mqtt {
        broker: format!("mqtt://{}", broker.address()),
        topic: "plug".into(),
        on: "ON".into(),
        off: "OFF".into(),
    };
    assert!(drivers().set("pi", &switch, false).await.unwrap_err().contains("NoMatchingSubscribers"));
    let plug = broker
        .client("mosquitto_sub", "", "plug")
        .args(["-C", "1"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    while drivers().set("pi", &switch, false).await.is_err() {}
    assert_eq!(plug.wait_with_output().unwrap().stdout, b"OFF\n");
    broker.stop();
    assert!(drivers().set("pi", &switch, true).await.unwrap_err().contains("refused"));
}
