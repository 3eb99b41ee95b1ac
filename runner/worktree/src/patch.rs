//! Applying a unified diff that a model wrote. Its text is trusted; its line counts are not.

use std::fmt::Write;

use crate::text::plain;

pub(crate) enum Patched {
    Text(String),
    Deleted,
}

#[derive(Default)]
struct Hunk<'a> {
    start: Option<usize>,
    lines: Vec<&'a str>,
}

/// Applies `patch` to `text`, which has plain newlines.
pub(crate) fn apply(text: &str, patch: &str) -> Result<Patched, String> {
    let patch = plain(patch);
    let recounted = recount(&hunks(&patch)?);
    let parsed =
        diffy::Patch::from_str(&recounted).map_err(|error| format!("the patch cannot be read: {error}"))?;
    // A patch that does not mention the missing last newline leaves it missing.
    let pads = !text.is_empty() && !text.ends_with('\n') && !recounted.contains("\n\\");
    let mut result = diffy::apply(&if pads { format!("{text}\n") } else { text.to_owned() }, &parsed)
        .map_err(|error| {
            format!("{error}: its context and `-` lines are not in the file; read the file again")
        })?;
    if pads && result.ends_with('\n') {
        result.pop();
    }
    Ok(if deletes(&patch) && result.is_empty() { Patched::Deleted } else { Patched::Text(result) })
}

/// Whether its header says that the file goes.
pub(crate) fn deletes(patch: &str) -> bool {
    patch.lines().take_while(|line| !line.starts_with("@@")).any(|line| line.starts_with("+++ /dev/null"))
}

fn hunks(patch: &str) -> Result<Vec<Hunk<'_>>, String> {
    let lines: Vec<_> = patch.trim_end_matches('\n').lines().collect();
    let mut hunks: Vec<Hunk> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        if let Some(header) = line.strip_prefix("@@") {
            let start = header
                .trim_start()
                .strip_prefix('-')
                .and_then(|range| range.split([',', ' ']).next()?.parse::<u32>().ok());
            hunks.push(Hunk { start: start.map(|start| start as usize), lines: Vec::new() });
            continue;
        }
        let Some(hunk) = hunks.last_mut() else { continue };
        let is_header = matches!(lines[at..], [old, new, first, ..] if old.starts_with("--- ") && new.starts_with("+++ ") && first.starts_with("@@"));
        match line.chars().next() {
            _ if is_header || line.starts_with("diff --git ") => {
                return Err("the patch changes several files; send one a call".to_owned());
            }
            // Editors strip the one space of an empty context line.
            None => hunk.lines.push(" "),
            Some(' ' | '+' | '-' | '\\') => hunk.lines.push(line),
            Some(_) if *line == "*** End Patch" => {}
            Some(_) => {
                return Err(format!("line {} of the patch starts with none of space, `+` and `-`", at + 1));
            }
        }
    }
    hunks.retain(|hunk| !hunk.lines.is_empty());
    if hunks.is_empty() {
        Err("the patch has no hunk; send a unified diff, with `@@` lines".to_owned())
    } else {
        Ok(hunks)
    }
}

/// Writes the hunks under true headers. Where a hunk starts stays a hint: the nearest match is taken.
fn recount(hunks: &[Hunk]) -> String {
    let mut patch = String::new();
    let (mut next_old, mut next_new) = (1, 1);
    for hunk in hunks {
        let count = |sign| hunk.lines.iter().filter(|line| line.starts_with([' ', sign])).count();
        let (old, new) = (count('-'), count('+'));
        // An empty range is written as the line before it.
        let gap = hunk.start.map_or(0, |start| (start + usize::from(old == 0)).saturating_sub(next_old));
        let written = |next: usize, length| next + gap - usize::from(length == 0);
        let _ = writeln!(
            patch,
            "@@ -{},{old} +{},{new} @@\n{}",
            written(next_old, old),
            written(next_new, new),
            hunk.lines.join("\n")
        );
        (next_old, next_new) = (next_old + gap + old, next_new + gap + new);
    }
    patch
}
