//! `env list` and `env recommend`.

use std::path::Path;
use std::process::ExitCode;

use jern_evidence::terminal_text;
use serde_json::json;

use super::print;
use crate::environment::{Getting, Inspection, Versions, catalog, released, revision};
use crate::failure::Failure;
use crate::{console, spec};

pub(super) async fn list(as_json: bool) -> Result<ExitCode, Failure> {
    let spec = spec::Environment::default();
    let all_versions = Versions::of(catalog::ALL.iter().flat_map(|named| named.tools())).await;
    let mut all = Vec::new();
    let mut text = String::new();
    for named in &catalog::ALL {
        let versions = all_versions.only(named.tools());
        let revision = revision(named, &versions, &spec);
        let is_default = named.name == catalog::DEFAULT.name;
        let mark = if is_default { " (default)" } else { "" };
        text += &format!("{}{mark}, revision {revision}\n  {}\n", named.name, named.about);
        for (tool, version) in &versions.0 {
            text += &format!("  {tool:9}{}\n", terminal_text(version.as_deref().unwrap_or("not installed")));
        }
        text.push('\n');
        all.push(json!({
            "name": named.name,
            "about": named.about,
            "default": is_default,
            "revision": revision,
            "tools": versions,
            "earlier_revision": released::revision(named, &versions, &spec).map_err(Failure::broken)?,
            "toolchains": released::definitions(named).map_err(Failure::broken)?,
        }));
    }
    print(as_json, &all.into(), &text)
}

pub(super) async fn recommend(repo: &Path, as_json: bool) -> Result<ExitCode, Failure> {
    let inspection = find_projects(repo).await?;
    let (named, reason) = inspection.recommendation();
    let (toolchains, notes) = inspection.toolchains.report(None);
    let test_command = inspection.test_command();
    for note in &notes {
        console::warn(note);
    }

    let mut lines = vec![format!("{}, since {reason}", named.name), String::new()];
    let mut projects = Vec::new();
    for project in &inspection.projects {
        let test = inspection.test_of(project);
        lines.push(format!("project    {} ({})", project.path, project.manager_name()));
        projects.push(json!({
            "path": project.path,
            "manager": project.manager_name(),
            "setup": inspection.setup_of(project),
            "test": test,
            "error": project.fault,
        }));
    }
    for tool in &toolchains {
        let found = tool
            .found
            .as_ref()
            .map_or("this machine lacks it".to_owned(), |found| format!("{found} is used"));
        lines.push(format!("toolchain  {} {}, from {}; {found}", tool.name, tool.wanted, tool.from));
    }
    lines.push(format!("tests      {}", test_command.as_deref().unwrap_or("none were found")));

    let json = json!({
        "name": named.name,
        "reason": reason,
        "projects": projects,
        "test_command": test_command,
        "toolchains": toolchains,
    });
    print(as_json, &json, &lines.iter().map(|line| terminal_text(line) + "\n").collect::<String>())
}

/// The projects that an attempt on this machine would set up. What is amiss goes to standard error.
pub(super) async fn inspect(repo: &Path) -> Result<Inspection, Failure> {
    let mut inspection = find_projects(repo).await?;
    // A baseline is for other machines too, so a project at the root keeps its tests whatever this one lacks.
    if inspection.projects.len() > 1 {
        let versions = Versions::of(inspection.needs()).await;
        inspection.leave_out_unservable(&versions);
    }
    for note in &inspection.notes {
        console::warn(note);
    }
    Ok(inspection)
}

async fn find_projects(repo: &Path) -> Result<Inspection, Failure> {
    if !repo.is_dir() {
        return Err(Failure::bad(format!("{} is not a folder", repo.display())));
    }
    let inspection = Inspection::of(repo, None, Getting::All).await.map_err(Failure::bad)?;
    for fault in
        inspection.projects.iter().flat_map(|project| &project.fault).chain(&inspection.toolchains.fault)
    {
        console::warn(fault);
    }
    Ok(inspection)
}
