//! A plugin of the container runtime that keeps a rescue through another writer's resize.
//!
//! For any resize, even of CPU alone, the kubelet hands the runtime the memory limit of the spec. Until the learner has
//! written a rescue there, that would kill the container. The runtime shows each such update to its NRI plugins first.
//! This one hears of no other event, so it cannot hold up the start of a container.

mod api;
mod ttrpc;

use crate::{host::Host, state::StateDir};
use anyhow::Result;
use api::{ConfigureResponse, RegisterPluginRequest, Synchronize, UpdateContainerRequest, UpdateContainerResponse};
use prost::Message;
use std::{
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};
use trimtab_common::units::Bytes;
use ttrpc::Connection;

const RETRY_AFTER: Duration = Duration::from_millis(500);

pub fn socket_under(root: &Path) -> PathBuf {
    root.join("run/nri/nri.sock")
}

struct Plugin {
    root: PathBuf,
    state: StateDir,
}

/// It runs on a thread of its own, and registers again whenever the runtime restarts.
pub fn start(root: PathBuf, state: StateDir) -> Result<()> {
    let plugin = Plugin { root, state };
    thread::Builder::new().spawn(move || {
        loop {
            if let Ok(stream) = UnixStream::connect(socket_under(&plugin.root))
                && let Err(error) = plugin.serve(Connection::over(stream))
            {
                tracing::info!(%error, "the container runtime ended the NRI connection");
            }
            thread::sleep(RETRY_AFTER);
        }
    })?;
    Ok(())
}

impl Plugin {
    fn serve(&self, mut connection: Connection) -> Result<()> {
        // Plugins are called in the order of their index.
        let register = RegisterPluginRequest { plugin_name: "trimtab".into(), plugin_idx: "90".into() };
        connection.call_runtime("RegisterPlugin", register.encode_to_vec())?;
        loop {
            let call = connection.next_call()?;
            let answer = match call.method.as_str() {
                "Configure" => {
                    tracing::info!("registered with the container runtime as an NRI plugin");
                    ConfigureResponse { events: api::UPDATE_CONTAINER }.encode_to_vec()
                }
                "Synchronize" => Synchronize::answer(&call.payload)?,
                "UpdateContainer" => self.review(UpdateContainerRequest::decode(&*call.payload)?).encode_to_vec(),
                _ => Vec::new(),
            };
            connection.answer(&call, answer)?;
        }
    }

    /// Never an error, which would make the runtime refuse the resize.
    fn review(&self, update: UpdateContainerRequest) -> UpdateContainerResponse {
        let Some(id) = update.container_id() else { return UpdateContainerResponse::default() };
        let Some(limit) = self.limit_to_keep(id, update.memory_limit()) else {
            return UpdateContainerResponse::default();
        };
        tracing::info!(container = id, %limit, "a resize keeps the rescued memory limit");
        UpdateContainerResponse::with_memory_limit(id, limit)
    }

    fn limit_to_keep(&self, id: &str, wanted: Option<Bytes>) -> Option<Bytes> {
        let rescue = *self.state.load().ok()?.ledger.rescues.get(id)?;
        let memory = Host::under(&self.root).ok()?.read_memory(id)?;
        // With no limit in the update, the runtime writes the one from before the rescue again.
        rescue.overrides(wanted.unwrap_or(rescue.from), memory.held).then_some(rescue.to)
    }
}
