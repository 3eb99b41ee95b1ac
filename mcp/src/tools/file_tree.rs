//! `file_tree`.

use super::*;

const MAX_FILES: usize = 50_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// A folder. The default is the whole work tree.
    path: Option<String>,
    /// Only the files that match, as in *.py or src/**/*.{ts,tsx}. After a ! it names those to leave out.
    glob: Option<String>,
    /// Whether to list what git ignores too, such as node_modules.
    ignored: Option<bool>,
}

pub(super) fn tools() -> Vec<Tool> {
    let description = "List the files beneath a folder, at any depth, or find them by a glob.";
    vec![Tool::judged("file_tree", description, judge, run).that(Effect::Reads)]
}

async fn judge(
    context: Arc<Context>,
    Arguments { path, glob, ignored }: Arguments,
) -> Result<Selection, Obstacle> {
    select(&context, path, glob, ignored).await
}

async fn run(context: Arc<Context>, files: Selection) -> Answer {
    let nothing = nothing_found("No file matches.", &files);
    let mut paths = context.machine.find(files, MAX_FILES + 1).await?;
    if let Some(last) = paths.get_mut(MAX_FILES) {
        *last =
            format!("[cut: there are more than {MAX_FILES} files; give a path or a glob to see the rest]");
    }
    Ok(or_else(paths.join("\n"), &nothing))
}

pub(super) async fn select(
    context: &Context,
    path: Option<String>,
    glob: Option<String>,
    ignored: Option<bool>,
) -> Result<Selection, Obstacle> {
    let location = context.machine.locate(path.as_deref().unwrap_or(".")).await?;
    Ok(Selection { location, glob, takes_ignored: ignored == Some(true) })
}

/// `sentence`, and where else to look.
pub(super) fn nothing_found(sentence: &str, files: &Selection) -> String {
    if files.takes_ignored || !files.location.is_in_tree {
        return sentence.to_owned();
    }
    format!(
        "{sentence} For what git ignores, such as node_modules, set ignored. \
         Other installed dependencies, such as Python's, are under the path /home/agent."
    )
}
