//! Makes and takes backups for the HTTP API, beside the learner's loop.

use super::Learner;
use anyhow::Result;
use std::path::Path;
use tempfile::NamedTempFile;
use trimtab_history::backup;
use trimtab_web::{Refusal, Reply, Upload};

/// Beside the database: no other folder need be writable, or large enough.
fn scratch(database: &Path) -> std::io::Result<NamedTempFile> {
    NamedTempFile::new_in(database.with_file_name("."))
}

impl Learner {
    pub(super) fn back_up(&self, reply: Reply<std::fs::File>) {
        let database = self.database.clone();
        let copy = move || -> Result<_> {
            let file = scratch(&database)?;
            backup::copy(&database, file.path())?;
            Ok(file.into_file())
        };
        tokio::task::spawn_blocking(move || {
            reply.send(copy().map_err(|error| Refusal::Unavailable(format!("{error:#}"))))
        });
    }

    pub(super) fn stage_restore(&self, mut upload: Upload, reply: Reply<()>) {
        if self.client.is_none() {
            return drop(reply.send(Err(Refusal::Unavailable("the demo cannot be restored to".into()))));
        }
        let (database, restored) = (self.database.clone(), self.restored.clone());
        let stage = async move {
            let file = scratch(&database)?;
            let mut writer = tokio::fs::File::from_std(file.reopen()?);
            tokio::io::copy(&mut upload, &mut writer).await?;
            writer.sync_all().await?;
            anyhow::Ok(tokio::task::spawn_blocking(move || backup::stage(file.path(), &database)).await??)
        };
        tokio::spawn(async move {
            let staged = stage.await.inspect(|()| restored.notify_one());
            reply.send(staged.map_err(|error| Refusal::Invalid(format!("cannot restore this backup: {error:#}"))))
        });
    }
}
