//! Watches everything that the engine needs to know, as one stream of events.

use crate::{Client, convert};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::{
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{Node, Pod},
};
use kube::{
    Api, Resource, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    time::Duration,
};
use tokio::sync::mpsc;
use trimtab_engine::event::{Event, Object};

const LOOKS_FOR_KIND_EVERY: Duration = Duration::from_secs(30);

/// Starts the watches. [`Event::Synced`] comes once, when every kind has been listed.
pub fn start(client: &Client) -> mpsc::Receiver<Event> {
    let kinds = [
        of_kind::<Pod>(client, convert::pod),
        of_kind::<Node>(client, convert::node),
        of_kind(client, convert::deployment),
        of_kind(client, convert::stateful_set),
        of_kind(client, convert::daemon_set),
        of_kind(client, convert::cron_job),
        of_optional_kind(client, convert::rollout),
        of_kind(client, convert::limits::range),
        of_kind(client, convert::limits::quota),
        of_kind::<HorizontalPodAutoscaler>(client, convert::autoscaler),
        of_optional_kind(client, convert::scaled_object),
        of_kind(client, convert::service),
        of_kind(client, convert::job),
        of_kind(client, convert::workload_policy),
        of_kind(client, convert::node_policy),
        of_kind(client, convert::service_graph),
        of_kind(client, convert::power_plan),
        of_kind(client, convert::pause),
    ];
    let mut unlisted = kinds.len();
    let mut events = stream::select_all(kinds);
    let (sender, receiver) = mpsc::channel(256);
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            unlisted -= usize::from(matches!(event, Event::Synced));
            if (unlisted == 0 || !matches!(event, Event::Synced)) && sender.send(event).await.is_err() {
                return;
            }
        }
    });
    receiver
}

fn of_kind<K>(client: &Client, convert: fn(K) -> Option<Object>) -> BoxStream<'static, Event>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut mirror = Mirror::default();
    changes(Api::<K>::all(client.clone())).flat_map(move |change| stream::iter(mirror.follow(change, convert))).boxed()
}

/// For another project's kind, which may be installed later or never. Until then it counts as listed, with no object.
fn of_optional_kind<K>(client: &Client, convert: fn(K) -> Option<Object>) -> BoxStream<'static, Event>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let client = client.clone();
    let events = async move {
        if !is_missing::<K>(&client).await {
            return of_kind(&client, convert);
        }
        let once_installed = async move {
            while is_missing::<K>(&client).await {
                tokio::time::sleep(LOOKS_FOR_KIND_EVERY).await;
            }
            of_kind(&client, convert).filter(|event| std::future::ready(!matches!(event, Event::Synced)))
        };
        stream::iter([Event::Synced]).chain(stream::once(once_installed).flatten()).boxed()
    };
    stream::once(events).flatten().boxed()
}

/// Waits until the API server says whether it serves this kind. Its group is not enough: Argo CD has that of Rollouts.
async fn is_missing<K: Resource<DynamicType = ()>>(client: &Client) -> bool {
    loop {
        match client.list_api_group_resources(&K::api_version(&())).await {
            Ok(served) => return !served.resources.iter().any(|it| it.name == K::plural(&())),
            Err(error) if crate::code(&error) == Some(404) => return true,
            Err(error) => tracing::warn!(%error, "cannot list the API's kinds; will try again"),
        }
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
}

fn changes<K>(api: Api<K>) -> impl Stream<Item = watcher::Event<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    watcher(api, watcher::Config::default()).default_backoff().filter_map(|change| async {
        change.inspect_err(|error| tracing::warn!(%error, "cannot watch {}; will try again", K::plural(&()))).ok()
    })
}

type Name = (Option<String>, String);

/// What the engine has been told of one kind. A list after a broken watch shows deletions only by absence.
#[derive(Default)]
struct Mirror {
    /// With the UID, since a name can pass to a new object.
    told: BTreeMap<Name, (Option<String>, Object)>,
    unconfirmed: BTreeSet<Name>,
    listed: bool,
}

impl Mirror {
    fn follow<K: Resource>(&mut self, change: watcher::Event<K>, convert: fn(K) -> Option<Object>) -> Vec<Event> {
        let name = |found: &K| (found.namespace(), found.name_any());
        match change {
            watcher::Event::Apply(found) | watcher::Event::InitApply(found) => {
                let (name, uid) = (name(&found), found.uid());
                self.put(name, convert(found).map(|object| (uid, object)))
            }
            watcher::Event::Delete(found) => self.put(name(&found), None),
            watcher::Event::Init => {
                self.unconfirmed = self.told.keys().cloned().collect();
                Vec::new()
            }
            watcher::Event::InitDone => {
                let gone = std::mem::take(&mut self.unconfirmed);
                let first = !std::mem::replace(&mut self.listed, true);
                gone.into_iter().flat_map(|name| self.put(name, None)).chain(first.then_some(Event::Synced)).collect()
            }
        }
    }

    fn put(&mut self, name: Name, new: Option<(Option<String>, Object)>) -> Vec<Event> {
        self.unconfirmed.remove(&name);
        let replaced = self.told.remove(&name).filter(|(old, _)| new.as_ref().is_none_or(|(uid, _)| uid != old));
        self.told.extend(new.clone().map(|new| (name, new)));
        let removed = replaced.map(|(_, object)| Event::Removed(object));
        removed.into_iter().chain(new.map(|(_, object)| Event::Put(object))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use watcher::Event::{Init, InitApply, InitDone};

    #[test]
    fn a_new_list_removes_what_went_and_what_was_replaced_while_the_watch_was_down() {
        let node = |name: &str, uid: &str| {
            InitApply(serde_json::from_value(serde_json::json!({"metadata": {"name": name, "uid": uid}})).unwrap())
        };
        let mut mirror = Mirror::default();
        let changes = [Init, node("a", "1"), node("b", "2"), InitDone, Init, node("a", "3"), InitDone];
        let events = changes.into_iter().flat_map(|change| mirror.follow(change, convert::node));
        let told = events.map(|event| match event {
            Event::Put(Object::Node(node)) => format!("+{}", node.name),
            Event::Removed(Object::Node(node)) => format!("-{}", node.name),
            other => format!("{other:?}"),
        });
        assert_eq!(told.collect::<Vec<_>>(), ["+a", "+b", "Synced", "-a", "+a", "-b"]);
    }
}
