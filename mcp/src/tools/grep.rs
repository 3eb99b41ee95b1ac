//! `grep`.

use super::file_tree::{nothing_found, select};
use super::*;
use crate::Search;

const MAX_MATCHES: usize = 300;
const MAX_CONTEXT: usize = 50;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    pattern: String,
    /// A file or folder, from the work tree's root or absolute. The default is the whole work tree.
    path: Option<String>,
    /// Only the files that match, as in *.py or src/**/*.{ts,tsx}. After a ! it names those to leave out.
    glob: Option<String>,
    /// How many lines to show before and after each match, up to 50.
    context: Option<usize>,
    ignore_case: Option<bool>,
    /// Whether to search what git ignores too, such as node_modules.
    ignored: Option<bool>,
    /// How many matches to pass over.
    offset: Option<usize>,
}

pub(super) fn tools() -> Vec<Tool> {
    let description =
        "Find the lines that match a regular expression, as path:line:text. Binary files are skipped.";
    vec![Tool::judged("grep", description, judge, run).that(Effect::Reads)]
}

async fn judge(context: Arc<Context>, arguments: Arguments) -> Result<Search, Obstacle> {
    let flags = if arguments.ignore_case == Some(true) { "(?i)" } else { "" };
    Ok(Search {
        files: select(&context, arguments.path, arguments.glob, arguments.ignored).await?,
        pattern: format!("{flags}{}", arguments.pattern),
        context: arguments.context.unwrap_or(0).min(MAX_CONTEXT),
        skip: arguments.offset.unwrap_or(0),
        limit: MAX_MATCHES + 1,
    })
}

async fn run(context: Arc<Context>, search: Search) -> Answer {
    let skipped = search.skip;
    let nothing = nothing_found("No line matches.", &search.files);
    let (matches, note) = context.machine.search(search).await?;
    let mut reply = String::new();
    for (count, found) in matches.iter().enumerate() {
        let longer = with_line(&reply, found);
        if count == MAX_MATCHES || count > 0 && head(&longer, ROOM).len() < longer.len() {
            let next = skipped + count;
            reply += &format!(
                "\n[cut: there are more matches; call grep again with offset {next} to go on, or narrow it]"
            );
            break;
        }
        reply = longer;
    }
    let reply = or_else(reply, &nothing);
    Ok(match note {
        Some(note) => with_line(&reply, &format!("[note: {note}]")),
        None => reply,
    })
}
