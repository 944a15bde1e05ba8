//! The mutating webhook that sizes new pods. Whatever goes wrong, the pod is admitted as it is.

use crate::{
    Client, Error, MANAGER,
    convert::{self, ADMITTED, Added, ORIGINALS, STEERED, note, originals_annotation},
    operations::pods::set_sizes,
};
use axum::{Json, Router, extract::State, routing::post};
use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Pod},
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams},
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use rustls::ServerConfig;
use serde_json::{Value, json};
use std::{net::TcpListener, time::Duration};
use tokio::sync::{mpsc, oneshot};
use trimtab_engine::{Admitted, cluster};

pub(crate) const NAME: &str = "trimtab";
/// The API server waits a second longer.
const PATIENCE: Duration = Duration::from_secs(1);

pub type Question = (cluster::Pod, oneshot::Sender<Option<Admitted>>);

/// How the API server reaches the learner.
#[derive(Clone, Debug)]
pub enum Address {
    /// A name or an IP address, and a port.
    Host(String, u16),
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
}

pub struct Registration {
    client_config: Value,
}

/// Serves with a certificate of its own, made anew at each start. Its key is never stored.
pub async fn serve(
    listener: TcpListener,
    address: &Address,
) -> Result<(Registration, mpsc::Receiver<Question>), Error> {
    let cannot = |error: &dyn std::error::Error| Error::Api { doing: "serve the webhook", message: error.to_string() };
    let (host, mut client_config) = match address {
        Address::Host(host, port) => {
            (host.trim_matches(['[', ']']).to_owned(), json!({"url": format!("https://{host}:{port}/")}))
        }
        Address::Service { namespace, name, port } => (
            format!("{name}.{namespace}.svc"),
            json!({"service": {"namespace": namespace, "name": name, "port": port}}),
        ),
    };
    let made = rcgen::generate_simple_self_signed([host]).map_err(|error| cannot(&error))?;
    client_config["caBundle"] = json!(ByteString(made.cert.pem().into_bytes()));
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler to build")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|tls| tls.with_no_client_auth().with_single_cert(vec![made.cert.into()], made.signing_key.into()))
        .map_err(|error| cannot(&error))?;

    let listener = listener
        .set_nonblocking(true)
        .and_then(|()| tokio::net::TcpListener::from_std(listener))
        .map_err(|error| cannot(&error))?;
    let (learner, questions) = mpsc::channel(256);
    let router = Router::new().route("/", post(review)).with_state(learner);
    tokio::spawn(trimtab_listener::serve(listener, Some(tls.into()), router, trimtab_listener::Limits::default()));
    Ok((Registration { client_config }, questions))
}

/// `None` withdraws it.
pub async fn register(client: &Client, registration: Option<&Registration>) -> kube::Result<()> {
    let api = Api::<MutatingWebhookConfiguration>::all(client.clone());
    let Some(Registration { client_config }) = registration else {
        return match api.get_opt(NAME).await? {
            Some(_) => api.delete(NAME, &DeleteParams::default()).await.map(drop),
            None => Ok(()),
        };
    };
    let spared =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "trimtab-system"]});
    let webhook = json!({
        "name": "pods.trimtab.dev", "clientConfig": client_config, "admissionReviewVersions": ["v1"],
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "namespaceSelector": {"matchExpressions": [spared]},
        "failurePolicy": "Ignore", "sideEffects": "None", "timeoutSeconds": PATIENCE.as_secs() + 1,
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": NAME}, "webhooks": [webhook],
    });
    api.patch(NAME, &PatchParams::apply(MANAGER).force(), &Patch::Apply(configuration)).await.map(drop)
}

async fn review(
    State(learner): State<mpsc::Sender<Question>>,
    Json(review): Json<AdmissionReview<Pod>>,
) -> Json<AdmissionReview<DynamicObject>> {
    let response = match TryInto::<AdmissionRequest<Pod>>::try_into(review) {
        Ok(request) => sized(&learner, &request).await.unwrap_or_else(|| AdmissionResponse::from(&request)),
        Err(error) => AdmissionResponse::invalid(error),
    };
    Json(response.into_review())
}

async fn sized(learner: &mpsc::Sender<Question>, request: &AdmissionRequest<Pod>) -> Option<AdmissionResponse> {
    // A pod that is being moved keeps the size that it had, and a node's own static pods are only mirrored.
    let is_sized = |pod: &&Pod| {
        [STEERED, ORIGINALS, ADMITTED, "kubernetes.io/config.mirror"]
            .iter()
            .any(|key| pod.annotations().contains_key(*key))
    };
    let pod = request.object.as_ref().filter(|pod| !is_sized(pod))?;
    let (reply, answer) = oneshot::channel();
    learner.try_send((convert::new_pod(pod.clone(), request.namespace.clone())?, reply)).ok()?;
    let Admitted { sizes, originals, added } = tokio::time::timeout(PATIENCE, answer).await.ok()?.ok()??;

    let mut changed = pod.clone();
    set_sizes(changed.spec.as_mut()?, &sizes);
    changed.annotations_mut().insert(ADMITTED.into(), note::text(Added::of(&added)));
    changed
        .annotations_mut()
        .extend(originals_annotation("", &originals).map(|originals| (ORIGINALS.into(), originals)));
    AdmissionResponse::from(request).with_patch(json_patch::diff(&json!(pod), &json!(changed))).ok()
}
