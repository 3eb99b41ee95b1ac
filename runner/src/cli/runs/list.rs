//! `runs list` and `runs prune`.

use jern_evidence::{Folder, Receipt, clip, plural};
use jiff::Timestamp;
use serde_json::json;

use crate::cli::flags::Format;
use crate::fault::Fault;
use crate::record::console;
use crate::runs::{self, Run};

const MAX_RECEIPT_BYTES: u64 = 64 << 20;
const LONGEST_TASK: usize = 50;

pub(super) fn list(format: Format) -> Result<(), Fault> {
    let mut rows = Vec::new();
    let mut lines = Vec::new();
    for run in runs::all()? {
        let stored = run.folder.read(Folder::RECEIPT, MAX_RECEIPT_BYTES).ok();
        let receipt: Option<Receipt> = stored.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let outcome = match &receipt {
            Some(receipt) => receipt.outcome.as_str(),
            None if run.is_running() => "running",
            None => "abandoned",
        };
        let files = receipt.as_ref().map(|receipt| receipt.files.changed.len() as u64);
        let start = &run.start;
        let name = start.repository.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let task = start.task.as_deref().and_then(|task| task.trim().lines().next()).unwrap_or_default();
        let line = format!(
            "{}  {:>8}  {outcome:11}  {:>8}  {name}  {}",
            runs::short(&start.run_id),
            ago(age_s(&run)),
            files.map(|files| plural(files, "file")).unwrap_or_default(),
            clip(task, LONGEST_TASK)
        );
        lines.push(line.trim_end().to_owned());
        rows.push(json!({
            "run_id": start.run_id,
            "outcome": outcome,
            "path": run.folder.path().to_string_lossy(),
            "started": start.ts,
            "repository": start.repository,
            "task": start.task,
            "files": files,
        }));
    }
    if lines.is_empty() {
        lines.push("There are no runs yet. `jern-runner demo` makes one.".to_owned());
    }
    format.print(&rows.into(), &lines);
    Ok(())
}

pub(super) fn prune(days: u32) -> Result<(), Fault> {
    let mut old = runs::all()?;
    old.retain(|run| age_s(run) >= i64::from(days) * 86_400 && !run.is_running());
    for run in &old {
        run.remove()?;
    }
    let elsewhere = old.iter().filter(|run| run.is_elsewhere()).count() as u64;
    console::print(&format!("Removed {}.\n", plural(old.len() as u64 - elsewhere, "run")));
    if elsewhere > 0 {
        console::print(&format!(
            "Took {} off the list; what --out named is still there.\n",
            plural(elsewhere, "run")
        ));
    }
    Ok(())
}

fn age_s(run: &Run) -> i64 {
    run.start.ts.parse().map_or(0, |started: Timestamp| Timestamp::now().as_second() - started.as_second())
}

fn ago(seconds: i64) -> String {
    match seconds {
        ..60 => "now".to_owned(),
        60..3600 => format!("{} m ago", seconds / 60),
        3600..86_400 => format!("{} h ago", seconds / 3600),
        _ => format!("{} d ago", seconds / 86_400),
    }
}
