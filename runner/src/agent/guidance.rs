//! The repository's instruction files and skills. A preset is launched with the repository's settings off, and
//! would find none of them by itself.

use std::collections::BTreeMap;

use jern_evidence::clip;
use jern_policy::RepoPath;
use jern_worktree::WorkTree;
use serde::Deserialize;

use crate::presets::Guidance;

/// Of two in one folder, the first is taken.
const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const SKILL_FOLDERS: [&str; 5] =
    [".agents/skills/", ".claude/skills/", ".codex/skills/", ".opencode/skill/", ".opencode/skills/"];
const MAX_ROOT_CHARACTERS: usize = 100_000;
/// Of all the nested files together. Those that do not fit are only named.
const MAX_NESTED_BYTES: usize = 32 << 10;
const MAX_FILES: usize = 100;
const LONGEST_DESCRIPTION: usize = 1024;

#[derive(Deserialize)]
struct FrontMatter {
    description: String,
}

pub(super) fn gather(tree: &WorkTree) -> Guidance {
    // A link is followed only within the tree.
    let read = |path: &str| tree.read(&tree.resolve(path).ok()?).ok();
    let root = |name| read(name).map(|text| clip(&text, MAX_ROOT_CHARACTERS));
    let is_wanted = |path: &RepoPath| {
        INSTRUCTIONS.iter().chain(&["SKILL.md"]).any(|name| path.segments().last() == Some(name.as_bytes()))
    };
    let paths: Vec<_> = tree.outermost(is_wanted).iter().map(ToString::to_string).collect();
    let nested = nested_instructions(&paths, read) + &skills(&paths, read);
    Guidance { agents: root(INSTRUCTIONS[0]), claude: root(INSTRUCTIONS[1]), nested }
}

fn nested_instructions(paths: &[String], read: impl Fn(&str) -> Option<String>) -> String {
    let mut by_folder = BTreeMap::new();
    for path in paths {
        if let Some((folder, _)) = path.rsplit_once('/').filter(|(_, name)| INSTRUCTIONS.contains(name)) {
            by_folder.entry(folder).or_insert(path);
        }
    }
    let mut text = String::new();
    for (folder, path) in by_folder.into_iter().take(MAX_FILES) {
        let Some(content) = read(path) else { continue };
        text += &if text.len() + content.len() <= MAX_NESTED_BYTES {
            format!("\n# For work in {folder}/, from {path}\n\n{}\n", content.trim())
        } else {
            format!("\nRead {path} before you work in {folder}/.\n")
        };
    }
    text
}

fn skills(paths: &[String], read: impl Fn(&str) -> Option<String>) -> String {
    let is_skill = |path: &&String| {
        path.ends_with("/SKILL.md")
            && SKILL_FOLDERS.iter().any(|folder| format!("/{path}").contains(&format!("/{folder}")))
    };
    let mut list = String::new();
    for path in paths.iter().filter(is_skill).take(MAX_FILES) {
        let Some(content) = read(path) else { continue };
        list += &format!("- {path}: {}\n", description(&content).unwrap_or_default());
    }
    if list.is_empty() {
        return list;
    }
    format!("\n# This repository's skills\n\nWhen one fits the task, read its file and follow it.\n\n{list}")
}

fn description(skill: &str) -> Option<String> {
    let (front, _) = skill.trim_start_matches('\u{feff}').strip_prefix("---")?.split_once("\n---")?;
    // People often write a colon in it, which YAML refuses.
    let as_written = || front.lines().find_map(|line| line.strip_prefix("description:")).map(str::to_owned);
    let text =
        serde_saphyr::from_str(front).ok().map(|front: FrontMatter| front.description).or_else(as_written)?;
    Some(clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_DESCRIPTION))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skills_description_is_read_as_people_write_it() {
        for (front, expected) in [
            ("description: Cut a release", "Cut a release"),
            ("description: >\n  Cut a\n  release", "Cut a release"),
            ("description: Use when: releasing", "Use when: releasing"),
        ] {
            let skill = format!("---\nname: x\n{front}\n---\nBody");
            assert_eq!(description(&skill).as_deref(), Some(expected));
            assert_eq!(description(&skill.replace('\n', "\r\n")).as_deref(), Some(expected));
        }
    }

    #[test]
    fn an_instruction_file_that_does_not_fit_is_named() {
        let paths = ["a/AGENTS.md", "a/CLAUDE.md", "b/CLAUDE.md"].map(str::to_owned);
        let text = nested_instructions(&paths, |_| Some("x".repeat(MAX_NESTED_BYTES - 100)));
        assert!(text.starts_with("\n# For work in a/, from a/AGENTS.md\n"));
        assert!(text.ends_with("x\n\nRead b/CLAUDE.md before you work in b/.\n"));
    }
}
