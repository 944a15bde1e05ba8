//! The checkpoint is a file beside the database. It only saves time, so one that cannot be used is passed over.

use crate::Error;
use std::{
    fs,
    path::{Path, PathBuf},
};
use trimtab_engine::Checkpoint;

/// The encoding has no field names, so only the release that wrote a file reads it.
const SIGNATURE: &[u8] = concat!("trimtab checkpoint 2 of ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

pub(crate) fn path(database: &Path) -> PathBuf {
    database.with_extension("checkpoint")
}

/// It does not wait for the disk: the checksum tells a file that a power cut has spoilt.
pub fn save(database: &Path, checkpoint: &Checkpoint) -> Result<(), Error> {
    let mut bytes = postcard::to_extend(checkpoint, SIGNATURE.to_vec()).map_err(std::io::Error::other)?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());

    let partial = crate::backup::partial_file(database)?;
    fs::write(&partial, bytes)?;
    partial.persist(path(database)).map_err(|failed| failed.error)?;
    Ok(())
}

pub fn load(database: &Path) -> Option<Checkpoint> {
    let bytes = fs::read(path(database)).ok()?;
    let (content, checksum) = bytes.split_last_chunk()?;
    if crc32fast::hash(content) != u32::from_le_bytes(*checksum) {
        return None;
    }
    postcard::from_bytes(content.strip_prefix(SIGNATURE)?).ok()
}
