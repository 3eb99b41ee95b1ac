//! `env list` and `env recommend`.

use std::path::Path;

use serde_json::json;

use crate::cli::flags::Format;
use crate::environment::{Getting, Inspection, Versions, catalog, released, revision};
use crate::fault::{Fault, require_folder};
use crate::record::console;
use crate::spec;

pub(super) async fn list(format: Format) -> Result<(), Fault> {
    let spec = spec::Environment::default();
    let all_versions = Versions::of(catalog::ALL.iter().flat_map(|named| named.tools())).await;
    let mut all = Vec::new();
    let mut lines = Vec::new();
    for named in &catalog::ALL {
        let versions = all_versions.only(named.tools());
        let revision = revision(named, &versions, &spec);
        let is_default = named.name == catalog::DEFAULT.name;
        let mark = if is_default { " (default)" } else { "" };
        lines.push(format!("{}{mark}, revision {revision}", named.name));
        lines.push(format!("  {}", named.about));
        for (tool, version) in &versions.0 {
            lines.push(format!("  {tool:9}{}", version.as_deref().unwrap_or("not installed")));
        }
        lines.push(String::new());
        all.push(json!({
            "name": named.name,
            "about": named.about,
            "default": is_default,
            "revision": revision,
            "tools": versions,
            "earlier_revision": released::revision(named, &versions, &spec)?,
            "toolchains": released::definitions(named)?,
        }));
    }
    format.print(&all.into(), &lines);
    Ok(())
}

pub(super) async fn recommend(repo: &Path, format: Format) -> Result<(), Fault> {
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
    format.print(&json, &lines);
    Ok(())
}

/// The projects that an attempt on this machine would set up. What is amiss goes to standard error.
pub(in crate::cli) async fn inspect(repo: &Path) -> Result<Inspection, Fault> {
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

async fn find_projects(repo: &Path) -> Result<Inspection, Fault> {
    require_folder(repo)?;
    let inspection = Inspection::of(repo, None, Getting::All).await?;
    for fault in
        inspection.projects.iter().flat_map(|project| &project.fault).chain(&inspection.toolchains.fault)
    {
        console::warn(fault);
    }
    Ok(inspection)
}
