//! The environment, its toolchains, and the dependency cache.

use super::network::Traffic;
use super::*;
use crate::{CacheUse, Setup, Toolchain};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SetupFacts {
    #[serde(flatten)]
    pub setup: Setup,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The versions that the repository asks for, and those that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchains: Option<Vec<Toolchain>>,
    /// What was not set up as the repository asks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Default)]
pub(super) struct SetupSection;

impl Section for SetupSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        if let Event::Setup(setup) = event {
            receipt.setup.setup = setup.clone();
        }
    }

    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        match detail {
            Detail::Toolchains { toolchains } => receipt.setup.toolchains = Some(toolchains.clone()),
            Detail::Note { about: Topic::Setup, text } => add_once(&mut receipt.setup.notes, text),
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let SetupFacts { setup, traffic, toolchains, notes } = &receipt.setup;
        let parts = [
            setup.environment.clone(),
            setup.revision.as_ref().map(|revision| format!("revision {revision}")),
            setup.image.as_ref().map(|image| format!("image {image}")),
        ];
        let environment = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let cache = match setup.cache {
            CacheUse::Hit => "cache hit",
            CacheUse::Miss => "cache miss",
            CacheUse::None => "no setup ran",
        };
        let why =
            setup.why.as_ref().map(|why| format!(" ({})", clip(why, LONGEST_REASON))).unwrap_or_default();
        let toolchains = listed(toolchains.as_deref().unwrap_or_default().iter().map(|tool| {
            let found = tool.found.as_deref().unwrap_or("missing");
            item(&format!("{} {found} ({} asks for {})", tool.name, tool.from, tool.wanted))
        }));
        let start =
            [(!environment.is_empty()).then_some(environment), Some(format!("{cache}{why}")), toolchains];
        vec![("Setup", clauses(start.into_iter().chain(traffic.clauses()).chain(note_clauses(notes))))]
    }
}
