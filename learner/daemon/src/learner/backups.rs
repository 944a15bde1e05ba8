//! Makes and takes backups for the HTTP API, beside the learner's loop.

use super::Learner;
use anyhow::{Context, Result};
use std::{fs::File, path::Path};
use tempfile::NamedTempFile;
use trimtab_history::backup;
use trimtab_web::{Refusal, Reply, Upload};

fn copy_into(file: std::io::Result<NamedTempFile>, database: &Path) -> Result<File> {
    let file = file?;
    backup::copy(database, file.path())?;
    Ok(file.into_file())
}

/// A backup is most needed when the database's own disk is full.
fn copy(database: &Path) -> Result<File> {
    copy_into(backup::partial_file(database), database).or_else(|first| {
        let temporary = std::env::temp_dir();
        copy_into(backup::partial_file(&temporary.join("backup")), database).with_context(|| {
            format!("cannot copy the database in its own folder ({first:#}) or in {}", temporary.display())
        })
    })
}

impl Learner {
    pub(super) fn back_up(&mut self, reply: Reply<File>) {
        let database = self.storage.database.clone();
        self.in_turn(self.turns.long.clone(), reply, move |reply| {
            drop(reply.send(copy(&database).map_err(|error| Refusal::Unavailable(format!("{error:#}")))));
        });
    }

    pub(super) fn stage_restore(&self, mut upload: Upload, reply: Reply<()>) {
        if self.client.is_none() {
            return drop(reply.send(Err(Refusal::Unavailable("the demo cannot be restored to".into()))));
        }
        let (database, restored) = (self.storage.database.clone(), self.restored.clone());
        let stage = async move {
            let file = backup::partial_file(&database)?;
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
