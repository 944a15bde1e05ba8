//! Each driver against a listener on loopback, or a real broker.
#![allow(clippy::unwrap_used)]

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, UdpSocket},
};
use trimtab_e2e::Broker;
use trimtab_engine::policy::{Call, Switch};
use trimtab_switch::{Drivers, Secrets};

fn drivers() -> Drivers {
    Drivers::new(Secrets::default()).unwrap()
}

fn with_secrets_for(listener: &TcpListener) -> Drivers {
    let addresses = format!("http://{}", listener.local_addr().unwrap());
    let login = Some(("user".into(), "password".into()));
    Drivers::new(Secrets { authorization: Some("Bearer secret".into()), login, addresses }).unwrap()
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
    let drivers = with_secrets_for(&plug);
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
    let error = drivers.set("pi", &Switch::Http { on, off: None, authorize: true }, true).await.unwrap_err();
    assert!(error.contains("403") && !error.contains("hunter2"), "{error}");
    let request = served.join().unwrap();
    assert!(
        ["POST /relay", "Bearer secret", "application/json"].iter().all(|part| request.contains(part)),
        "{request}"
    );
}

#[tokio::test]
async fn an_address_that_is_not_listed_is_not_called_with_a_secret_not_even_by_a_redirect() {
    let [listed, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let (drivers, [listed_at, other_at]) =
        (with_secrets_for(&listed), [&listed, &other].map(|it| it.local_addr().unwrap()));
    std::thread::spawn(move || {
        let mut stream = listed.accept().unwrap().0;
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count();
        write!(stream, "HTTP/1.1 302 Found\r\nlocation: http://{other_at}/\r\ncontent-length: 0\r\n\r\n").unwrap();
    });

    let http = |address| {
        let on = Call { method: "GET".into(), url: format!("http://{address}/"), body: None };
        Switch::Http { on, off: None, authorize: true }
    };
    let mqtt =
        Switch::Mqtt { broker: format!("mqtt://{other_at}"), topic: "t".into(), on: "1".into(), off: "0".into() };
    for switch in [http(other_at), mqtt, http(listed_at)] {
        let error = drivers.set("pi", &switch, true).await.unwrap_err();
        assert!(error.contains("does not list"), "{error}");
    }
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());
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
