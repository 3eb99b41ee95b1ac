//! `start_service`.

use jern_policy::Service;

use super::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// As declared, such as postgres:16, or without the version.
    name: String,
}

pub(super) fn tools() -> Vec<Tool> {
    let description = "Start a service that the policy declares, and wait until it is ready.";
    vec![Tool {
        subject: "name",
        ..Tool::judged("start_service", description, judge, run).that(Effect::Adds)
    }]
}

async fn judge(context: Arc<Context>, Arguments { name }: Arguments) -> Result<Service, Obstacle> {
    Ok(context.policy.service(&name)?.clone())
}

async fn run(context: Arc<Context>, service: Service) -> Answer {
    context.machine.start_service(&service).await
}
