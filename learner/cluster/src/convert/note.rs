//! What Trimtab notes on objects, as versioned JSON in annotations.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn read<T: DeserializeOwned>(meta: &ObjectMeta, key: &str) -> Option<T> {
    let note: Versioned<T> = serde_json::from_str(meta.annotations.as_ref()?.get(key)?).ok()?;
    (note.version == VERSION).then_some(note.content)
}

pub fn text(content: impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION, content }).unwrap_or_default()
}

/// `None` if there is nothing to note, which as a patch removes the annotation.
pub fn text_unless_empty<T: Default + PartialEq + Serialize>(content: &T) -> Option<String> {
    (*content != T::default()).then(|| text(content))
}
