//! Keeps the back-off of launches in a ConfigMap, so that a restart does not reset it.
//!
//! Pods must get their nodes even when the ConfigMap cannot be used, so a failure only warns.

use std::time::Duration;

use davit_api::inventory::Published;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::cluster::ClusterError;
use crate::context::Context;
use crate::stored::StoredBackoff;

const READ_ATTEMPTS: u32 = 3;
/// The least time between two writes that no launch waits for.
const MIN_INTERVAL: Duration = Duration::from_secs(5);

/// Takes up the back-off that an earlier process stored.
pub(crate) async fn restore_backoff(context: &Context) {
    for attempt in 1..=READ_ATTEMPTS {
        let stored = match context.cluster.published(StoredBackoff::NAME).await {
            Ok(map) => StoredBackoff::from_config_map(&map),
            Err(ClusterError::NotFound) => break,
            Err(error) => {
                tracing::warn!("cannot read ConfigMap {}: {error}", StoredBackoff::NAME);
                tokio::time::sleep(context.backoff(attempt)).await;
                continue;
            }
        };
        let stored = stored
            .inspect_err(|error| tracing::warn!("{error}; earlier failed launches are forgotten"))
            .unwrap_or_default();
        let mut state = context.state();
        state.backoff_settings = stored.settings;
        state.backoff = stored.workloads;
        state.unavailable.failing = stored.offerings;
        break;
    }
    context
        .state()
        .end_pauses_if_settings_changed(context.now());
}

fn current(context: &Context) -> ConfigMap {
    let state = context.state();
    let stored = StoredBackoff {
        settings: state.backoff_settings.clone(),
        workloads: state.backoff.to_store(),
        offerings: state.unavailable.failing.clone(),
    };
    stored.to_config_map()
}

/// The only writer of the ConfigMap.
pub(super) struct BackoffStore {
    saved: ConfigMap,
    looked_at: Timestamp,
}

impl BackoffStore {
    pub(super) fn of(context: &Context) -> Self {
        Self {
            saved: current(context),
            looked_at: context.now(),
        }
    }

    pub(super) async fn save(&mut self, context: &Context) {
        let map = current(context);
        self.looked_at = context.now();
        if map != self.saved {
            match context.cluster.publish(&map).await {
                Ok(()) => self.saved = map,
                Err(error) => tracing::warn!(
                    "cannot write ConfigMap {}: {error}; a restart would forget failed launches",
                    StoredBackoff::NAME
                ),
            }
        }
    }

    pub(super) async fn save_now_and_then(&mut self, context: &Context) {
        if context.now() >= self.looked_at + MIN_INTERVAL {
            self.save(context).await;
        }
    }
}
