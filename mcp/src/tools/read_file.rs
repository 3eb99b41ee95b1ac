//! `read_file`.

use super::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// From the work tree's root, or absolute.
    path: String,
    /// The first line to show, counted from 1.
    offset: Option<usize>,
    /// How many lines to show.
    limit: Option<usize>,
    /// The character of that first line to begin at, counted from 1.
    column: Option<usize>,
    /// Whether to put its number and a tab before each line.
    numbered: Option<bool>,
}

pub(super) fn tools() -> Vec<Tool> {
    let description =
        "Read a text file: of the work tree, of an installed dependency, or in /home/agent or /tmp.";
    vec![Tool::judged("read_file", description, judge, run).that(Effect::Reads)]
}

async fn judge(context: Arc<Context>, arguments: Arguments) -> Result<(Location, Arguments), Obstacle> {
    Ok((context.machine.locate(&arguments.path).await?, arguments))
}

async fn run(context: Arc<Context>, (file, arguments): (Location, Arguments)) -> Answer {
    let (text, note) = context.machine.read_at(file.clone()).await?;
    let shown = excerpt(&context, &file, &text, &arguments)?;
    Ok(match note {
        Some(note) => with_line(&shown, &format!("[note: {note}]")),
        None => shown,
    })
}

/// The lines that were asked for, as far as they fit, and how to get the rest.
fn excerpt(context: &Context, file: &Location, text: &str, arguments: &Arguments) -> Answer {
    let first = arguments.offset.unwrap_or(1).max(1);
    let column = arguments.column.unwrap_or(1).max(1);
    let total = text.split_inclusive('\n').count();
    if first > total.max(1) {
        return Err(format!("{file} has only {total} lines; give an offset up to that"));
    }
    let label = |number| if arguments.numbered == Some(true) { format!("{number}\t") } else { String::new() };
    let lines =
        (1..).zip(text.split_inclusive('\n')).skip(first - 1).take(arguments.limit.unwrap_or(usize::MAX));
    let mut wanted = String::new();
    for (number, line) in lines {
        if wanted.len() > ROOM {
            break;
        }
        wanted += &label(number);
        let is_partial = number == first && (column > 1 || head(line, ROOM).len() < line.len());
        if is_partial {
            let line = context.machine.redacted(line);
            let Some((start, _)) = line.char_indices().nth(column - 1) else {
                let length = line.trim_end_matches('\n').chars().count();
                return Err(format!(
                    "line {first} of {file} has only {length} characters; give a column up to that"
                ));
            };
            wanted += &line[start..];
        } else {
            wanted += line;
        }
    }

    let shown = first_lines(&wanted, ROOM);
    if shown.len() == wanted.len() {
        return Ok(wanted);
    }
    if shown.ends_with('\n') {
        let next = first + shown.matches('\n').count();
        return Ok(format!(
            "{shown}[cut: {file} has {total} lines; call read_file with offset {next} to go on]"
        ));
    }
    let next = column + shown.chars().count() - label(first).len();
    Ok(format!(
        "{shown}\n[cut: line {first} is too long to show whole; {file} has {total} lines; \
         call read_file with offset {first} and column {next} to go on]"
    ))
}
