//! The built-in platforms, services and actions, read from `data/catalog/`.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{Action, ActionSpec};

const FILES: &[&str] = &[
    include_str!("../../data/catalog/five9.yaml"),
    include_str!("../../data/catalog/braze.yaml"),
    include_str!("../../data/catalog/genesys.yaml"),
    include_str!("../../data/catalog/hubspot.yaml"),
    include_str!("../../data/catalog/mailchimp.yaml"),
    include_str!("../../data/catalog/meta.yaml"),
    include_str!("../../data/catalog/opensearch.yaml"),
    include_str!("../../data/catalog/salesforce.yaml"),
    include_str!("../../data/catalog/segment.yaml"),
    include_str!("../../data/catalog/sendgrid.yaml"),
];

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    pub platform_id: String,
    pub name: String,
    pub services: Vec<Service>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub service_id: String,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    platforms: Vec<Platform>,
    actions: Vec<ActionSpec>,
}

static CATALOG: LazyLock<(Vec<Platform>, Vec<Arc<Action>>)> = LazyLock::new(|| {
    let (mut platforms, mut actions) = (Vec::new(), Vec::new());
    for text in FILES {
        let file: File = serde_saphyr::from_str(text).expect("the catalog is well-formed");
        platforms.extend(file.platforms);
        let compile = |spec| Action::compile(spec).expect("the catalog's actions are valid");
        actions.extend(file.actions.into_iter().map(compile).map(Arc::new));
    }
    (platforms, actions)
});

pub fn platforms() -> &'static [Platform] {
    &CATALOG.0
}

pub fn catalog() -> &'static [Arc<Action>] {
    &CATALOG.1
}
