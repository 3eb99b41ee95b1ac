//! The services that were declared, and those that were started.

use super::*;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Services {
    pub declared: Vec<String>,
    pub started: Vec<String>,
    /// What served a started service, where that was not the declared version.
    pub served_by: BTreeMap<String, String>,
}

#[derive(Default)]
pub(super) struct ServicesSection;

impl Section for ServicesSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        let services = &mut receipt.services;
        match event {
            Event::RunStarted(started) => services.declared = started.services.clone(),
            Event::ServiceStarted { name, runs } => {
                add_once(&mut services.started, name);
                if let Some(runs) = runs {
                    services.served_by.insert(name.clone(), runs.clone());
                }
            }
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let services = &receipt.services;
        let started = listed(services.started.iter().map(|name| match services.served_by.get(name) {
            Some(runs) => format!("{name} ({runs})"),
            None => name.clone(),
        }));
        let text = match listed(services.declared.iter().map(|name| item(name))) {
            Some(declared) => {
                format!("declared: {declared}; started: {}", started.as_deref().unwrap_or("none"))
            }
            None => "none declared".to_owned(),
        };
        vec![("Services", text)]
    }
}
