//! Carrying out an allowed call, and wording its reply.

use std::time::Duration;

use jern_policy::RepoPath;

use crate::judge::Action;
use crate::reply::{ROOM, head, head_and_tail};
use crate::{CommandEnd, Event, Gate, Ran};

const MAX_MATCHES: usize = 300;

impl Gate {
    pub(crate) async fn perform(&self, action: Action) -> Result<String, String> {
        let machine = &self.machine;
        match action {
            Action::Read { path, offset, limit } => {
                excerpt(&path, &machine.read_file(path.clone()).await?, offset, limit)
            }
            Action::List(path) => {
                Ok(or_else(machine.list_dir(path).await?.join("\n"), "The folder is empty."))
            }
            Action::Grep { pattern, path } => {
                let mut lines = machine.grep(pattern, path, MAX_MATCHES + 1).await?;
                if let Some(last) = lines.get_mut(MAX_MATCHES) {
                    *last = format!(
                        "[cut: there are more than {MAX_MATCHES} matches; narrow the pattern or the path]"
                    );
                }
                Ok(or_else(lines.join("\n"), "No line matches."))
            }
            Action::Diff(path) => {
                let diff = machine.diff(path, ROOM + 1).await?;
                let shown = head(&diff, ROOM);
                let cut = if shown.len() < diff.len() {
                    "\n[cut: the diff is longer; ask for one path]"
                } else {
                    ""
                };
                Ok(or_else(format!("{shown}{cut}"), "No changes.") + &self.radius_warning().await)
            }
            Action::Edit { path, edit, _turn } => {
                // Not a task of its own: the attempt must not end between the write and its record.
                tokio::task::block_in_place(edit.apply)?;
                (self.report)(Event::EditApplied {
                    path: path.to_string(),
                    lines_changed: edit.added + edit.removed,
                });
                Ok(format!("Changed {path}: +{} −{}", edit.added, edit.removed))
            }
            Action::Run { command, limit } => {
                Ok(report(machine.run(&command, limit).await?, limit) + &self.radius_warning().await)
            }
            Action::Check(check) => Ok(self.check(check).await),
            Action::Browse(operation) => machine.browse(operation).await,
            Action::Fetch(url) => machine.fetch_page(&url).await,
            Action::Start(service) => machine.start_service(&service).await,
            Action::GitHub(what) => machine.read_github(what).await,
            Action::Ask(question) => machine.ask_human(&question).await,
        }
    }

    async fn radius_warning(&self) -> String {
        let ways = self.machine.outside_radius().await;
        if ways.is_empty() {
            return String::new();
        }
        let list: String = ways.iter().map(|way| format!("\n- {way}")).collect();
        format!(
            "\nWarning: the tree is outside the blast radius. Undo this, or it will not be published:{}",
            head(&list, 2000)
        )
    }
}

fn report(Ran { output, ending }: Ran, limit: Duration) -> String {
    let output = head_and_tail(&output, ROOM);
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    let ending = match ending {
        CommandEnd::Status(status) => format!("exit status {status}"),
        CommandEnd::Killed(how) => format!("the command {how}"),
        CommandEnd::TimedOut => format!(
            "timed out after {} s; the command and all that it started were ended",
            limit.as_secs_f64()
        ),
    };
    format!("{output}{gap}[{ending}]")
}

/// The lines that were asked for, as far as they fit, and how to get the rest.
fn excerpt(
    path: &RepoPath,
    text: &str,
    offset: Option<usize>,
    limit: Option<usize>,
) -> Result<String, String> {
    let (first, total) = (offset.unwrap_or(1).max(1), text.split_inclusive('\n').count());
    if first > total.max(1) {
        return Err(format!("{path} has only {total} lines"));
    }
    let wanted: String =
        text.split_inclusive('\n').skip(first - 1).take(limit.unwrap_or(usize::MAX)).collect();
    let shown = head(&wanted, ROOM);
    if shown.len() == wanted.len() {
        return Ok(wanted);
    }
    let (shown, how) = match shown.rfind('\n') {
        Some(end) => (&shown[..end], String::new()),
        None => (shown, format!("line {first} is too long to show whole; ")),
    };
    let next = first + shown.split('\n').count();
    let onward =
        if next <= total { format!("; call read_file with offset {next} to go on") } else { String::new() };
    Ok(format!("{shown}\n[cut: {how}{path} has {total} lines{onward}]"))
}

fn or_else(text: String, instead: &str) -> String {
    if text.is_empty() { instead.to_owned() } else { text }
}
