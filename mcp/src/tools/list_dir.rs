//! `list_dir`.

use super::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// From the work tree's root, which is the default, or absolute.
    path: Option<String>,
}

pub(super) fn tools() -> Vec<Tool> {
    vec![Tool::judged("list_dir", "List one folder. Folders end in /.", judge, run).that(Effect::Reads)]
}

async fn judge(context: Arc<Context>, Arguments { path }: Arguments) -> Result<Location, Obstacle> {
    Ok(context.machine.locate(path.as_deref().unwrap_or(".")).await?)
}

async fn run(context: Arc<Context>, folder: Location) -> Answer {
    Ok(or_else(context.machine.list_at(folder).await?.join("\n"), "The folder is empty."))
}
