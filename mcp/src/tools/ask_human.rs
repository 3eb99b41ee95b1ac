//! `ask_human`.

use super::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    question: String,
}

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new("ask_human", "Ask a person, when only a person can know. Nobody may be there.", run)
            .that(Effect::ReadsOutside),
    ]
}

async fn run(context: Arc<Context>, Arguments { question }: Arguments) -> Answer {
    context.machine.ask_human(&question).await
}
