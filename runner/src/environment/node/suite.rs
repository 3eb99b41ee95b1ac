//! The command that runs a workspace's tests, and then ends.

use super::package::Package;
use super::workspace::Workspace;
use crate::environment::files::entries;
use crate::environment::shell::within;

/// The usual names of the script, where there is no `test`.
const OTHER_NAMES: [&str; 4] = ["test:unit", "test:ci", "tests", "unit"];

/// `test_members` is how `program` runs each member's `test` script, if it can.
pub(super) fn command(workspace: &Workspace, program: &str, test_members: Option<&str>) -> Option<String> {
    let root = &workspace.root;
    // `bun test` is Bun's own runner, and no script.
    let run_test = if program == "bun" { "bun run test".to_owned() } else { format!("{program} test") };
    let unattended = if workspace.packages().any(watches_outside_ci) { "CI=true " } else { "" };
    if let Some(script) = root.test_script() {
        let separator = if program == "npm" { " --" } else { "" };
        let option = option_not_to_watch(script).map(|option| format!("{separator} {option}"));
        return Some(format!("{unattended}{run_test}{}", option.unwrap_or_default()));
    }
    if let Some(name) = OTHER_NAMES.into_iter().find(|name| root.script(name).is_some()) {
        return Some(format!("{unattended}{program} run {name}"));
    }

    let tested: Vec<_> = workspace.members.iter().filter(|member| member.test_script().is_some()).collect();
    if tested.is_empty() {
        return without_script(root, program);
    }
    // npm writes a `test` script that only fails into every new package.
    let has_placeholder =
        workspace.members.iter().any(|member| member.script("test") != member.test_script());
    if let Some(command) = test_members.filter(|_| !has_placeholder) {
        return Some(format!("{unattended}{command}"));
    }
    let run_test = format!("{unattended}{run_test}");
    let each =
        tested.iter().map(|member| within(workspace.prefix_of(member).trim_end_matches('/'), &run_test));
    Some(each.collect::<Vec<_>>().join(" && "))
}

fn without_script(root: &Package, program: &str) -> Option<String> {
    let files = root.test_files();
    let runners = [("vitest", "vitest run"), ("jest", "jest"), ("mocha", "mocha")];
    match runners.into_iter().find(|(name, _)| root.depends_on(name)) {
        _ if files.is_empty() => None,
        Some((_, command)) => Some(format!("npx --offline {command}")),
        None if program == "bun" => Some("bun test".to_owned()),
        None => files
            .iter()
            .any(|file| root.folder.mentions(file, &["node:test"]))
            .then(|| "node --test".to_owned()),
    }
}

/// Whether a script for tests starts a runner that waits for changes unless `CI` is set.
fn watches_outside_ci(package: &Package) -> bool {
    let is_for_tests = |name: &str| {
        ["test", "unit", "spec"].iter().any(|word| name.contains(word))
            && !["watch", "dev", "ui"].iter().any(|word| name.ends_with(word))
    };
    let scripts = entries(&package.data["scripts"]).filter(|(name, _)| is_for_tests(name));
    scripts.filter_map(|(_, script)| script.as_str()).flat_map(|script| script.split(['&', ';', '|'])).any(
        |command| {
            let has = |word: &str| command.split_whitespace().any(|other| other == word);
            let mut from_vitest = command.split_whitespace().skip_while(|word| *word != "vitest").peekable();
            let is_vitest =
                from_vitest.peek().is_some() && !from_vitest.any(|word| ["run", "--run"].contains(&word));
            is_vitest
                || has("test") && (command.contains("-scripts ") || has("craco") || has("react-app-rewired"))
        },
    )
}

/// What makes a script end, if its last command would wait for changes.
fn option_not_to_watch(script: &str) -> Option<&'static str> {
    let words: Vec<_> = script.rsplit(['&', ';', '|']).next()?.split_whitespace().collect();
    let has = |word: &str| words.contains(&word);
    if has("jest") && has("--watchAll") {
        Some("--watchAll=false")
    } else if has("vitest") && (has("--watch") || has("watch")) {
        Some("--run")
    } else {
        let watches = (has("jest") || has("mocha")) && has("--watch") || words == ["ng", "test"];
        watches.then_some("--watch=false")
    }
}
