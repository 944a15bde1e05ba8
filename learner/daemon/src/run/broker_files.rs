//! Keeps Mosquitto's certificate, revocation list and ACL in the folder of `--broker-files`.

use crate::files;
use anyhow::{Context, Result, ensure};
use std::{fs, path::Path};
use trimtab_authority::Authority;

/// Each is readable by its group, which a folder with the setgid bit makes the broker's.
pub fn write(folder: &Path, authority: &Authority) -> Result<()> {
    let read = |name: &str| fs::read_to_string(folder.join(name)).ok();
    let (old_stamp, stamp) = (read("stamp").unwrap_or_default(), authority.broker_stamp()?);
    if old_stamp == stamp {
        return Ok(());
    }

    // The stamp is written last, and the ACL first. So if a first write was interrupted, the ACL shows it.
    let contents = authority.broker_files()?;
    let has_stamp = old_stamp.len() == stamp.len() && old_stamp.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_own_folder = has_stamp || read("acl").as_ref() == contents.get("acl");
    if !is_own_folder {
        for path in contents.keys().map(|name| folder.join(name)) {
            ensure!(
                !path.exists(),
                "{} exists, and trimtab did not write it; give --broker-files a folder of its own",
                path.display()
            );
        }
    }

    fs::create_dir_all(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    for (name, text) in contents {
        files::replace(&folder.join(name), text.as_bytes(), 0o640)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn authority(cluster: &str) -> Authority {
        Authority::create(&cluster.parse().unwrap()).unwrap()
    }

    #[test]
    fn a_brokers_own_key_is_left_alone_and_trimtabs_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let key = folder.path().join("broker.key");
        fs::write(&key, "mine").unwrap();
        assert!(write(folder.path(), &authority("one")).is_err());
        assert_eq!(fs::read_to_string(&key).unwrap(), "mine");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

        fs::remove_file(&key).unwrap();
        write(folder.path(), &authority("one")).unwrap();
        let first = fs::read(&key).unwrap();
        write(folder.path(), &authority("another")).unwrap();
        assert_ne!(fs::read(&key).unwrap(), first);
    }
}
