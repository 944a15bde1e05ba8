use super::*;
use axum::{Router, extract::Request};
use tokio::net::TcpListener;
use trimtab_engine::{cluster::Pod, effect::Mark};

/// An API server that never answers, with the paths that it is asked for.
async fn stuck_api_server() -> (Client, mpsc::UnboundedReceiver<String>) {
    let (asked, paths) = mpsc::unbounded_channel();
    let router = Router::new().fallback(async move |request: Request| {
        asked.send(request.uri().path().to_owned()).unwrap();
        std::future::pending::<()>().await;
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    (Client::try_from(config).unwrap(), paths)
}

#[tokio::test]
async fn an_uncordon_does_not_wait_behind_events() {
    let (client, mut paths) = stuck_api_server().await;
    let operator = Operator::start(client, None, mpsc::channel(1).0);
    for note in ["first", "second"] {
        let pod = PodRef { namespace: "shop".into(), ..(&Pod::default()).into() };
        operator.submit(Operation::Event { pod, reason: "Resized", note: note.into(), warning: false });
    }
    assert!(paths.recv().await.unwrap().ends_with("/events"));

    let (version, drains, why) = Default::default();
    let uncordon =
        Mark { entry: None, node: "pi".into(), version, note: None, cordon: false, drains, why, warning: false };
    operator.submit(Operation::Mark(uncordon));
    assert_eq!(paths.recv().await.unwrap(), "/api/v1/nodes/pi");
}
