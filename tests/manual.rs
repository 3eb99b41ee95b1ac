//! The manual's commands run as they are written, and print what it says.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::harness::*;

/// Before a block that installs something, needs a key, or waits for a person.
const NOT_RUN: &str = "<!-- not run by the test -->\n";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn page(name: &str) -> String {
    std::fs::read_to_string(root().join(name)).unwrap()
}

/// The fenced blocks of one language.
fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let pieces: Vec<_> = text.split("```").collect();
    let to_run = pieces.chunks_exact(2).filter(|pair| !pair[0].ends_with(NOT_RUN));
    to_run.filter_map(|pair| pair[1].strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Runs the `sh` blocks in one shell, in `folder`. Each line of the `text` blocks must then be a line that was
/// printed, where `…` stands for anything.
fn follow(world: &World, folder: &str, text: &str) {
    let commands = blocks(text, "sh").concat();
    assert_has(&commands, &["jern-runner "]);
    world.outside(&format!("ln -s '{}' bin/jern-runner", world.binary()));
    let script = format!("exec 2>&1; cd {folder}\n{commands}");
    let printed = world.launch(world.command("bash").args(["-ec", &script]), "none").wait().ok().stdout;
    for line in blocks(text, "text").concat().lines() {
        let pattern = line.split('…').map(regex::escape).collect::<Vec<_>>().join(".*");
        assert!(
            Regex::new(&format!("(?m)^{pattern}$")).unwrap().is_match(&printed),
            "{line:?} is not in:\n{printed}"
        );
    }
}

#[test]
fn the_tutorial_leads_from_an_empty_home_to_an_applied_patch() {
    World::as_each_user(|world| {
        follow(world, "home", &page("docs/tutorial.md"));
        assert_has(&world.outside("cat home/practice/src/convert.py"), &["(fahrenheit - 32)"]);
    });
}

#[test]
fn the_example_that_opens_a_page_runs() {
    for name in [
        "agents",
        "credentials",
        "deployment",
        "evidence",
        "layers",
        "limits",
        "network",
        "policy",
        "proof",
        "publishing",
        "repositories",
        "security",
        "sessions",
        "spec",
        "tools",
        "work",
    ] {
        let text = page(&format!("docs/{name}.md"));
        follow(World::new().commit(), "repo", text.split("\n## ").next().unwrap());
    }
}

#[test]
fn the_readme_links_every_page() {
    let readme = page("README.md");
    for name in pages() {
        assert_has(&readme, &[&format!("](docs/{name})")]);
    }
}

#[test]
fn every_link_within_the_manual_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let at_the_root = ["README.md", "CONTRIBUTING.md"].map(str::to_owned);
    for name in pages().iter().map(|name| format!("docs/{name}")).chain(at_the_root) {
        for found in link.captures_iter(&page(&name)) {
            let from = root().join(&name);
            let to = if found[1].is_empty() { from } else { from.with_file_name(&found[1]) };
            assert!(to.exists(), "{} in {name}", &found[0]);
            if let Some(anchor) = found.get(2) {
                let text = std::fs::read_to_string(to).unwrap();
                assert!(anchors(&text).any(|heading| heading == anchor.as_str()), "{} in {name}", &found[0]);
            }
        }
    }
}

/// The names of the pages in `docs`.
fn pages() -> Vec<String> {
    let entries = std::fs::read_dir(root().join("docs")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).collect()
}

/// The anchor that GitHub gives each heading.
fn anchors(text: &str) -> impl Iterator<Item = String> {
    text.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    })
}
