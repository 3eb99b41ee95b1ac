//! `list_dir`.

use super::*;

pub(super) fn tools() -> Vec<Tool> {
    vec![Tool::judged("list_dir", "List a folder of the work tree. Folders end in /.", resolve, run)]
}

async fn run(context: Arc<Context>, path: RepoPath) -> Answer {
    Ok(or_else(context.machine.list_dir(path).await?.join("\n"), "The folder is empty."))
}
