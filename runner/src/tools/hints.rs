//! What to do about a command that the sandbox got in the way of, as its output shows.

use jern_policy::RepoPath;

/// What the kernel and git say of a path that cannot be replaced.
const NOT_REPLACED: [&str; 4] = [
    "Read-only file system",
    "Device or resource busy",
    "would be overwritten by",
    "not uptodate. Cannot merge",
];

/// Each with what a program prints when it needs it.
const SETTINGS: [(&[&str], &str); 2] = [
    (
        &["No usable sandbox", "Failed to move to new namespace", "SUID sandbox helper"],
        "Chromium cannot make a sandbox within this one; launch it with --no-sandbox",
    ),
    (
        &["playwright install", "Could not find Chrome"],
        "browsers cannot be downloaded here. Only the machine's Chromium can run: give `executablePath` the path of \
         `chromium-headless-shell` or `chromium`, with --no-sandbox",
    ),
];

/// Lines to put after `output`. There are usually none.
pub(super) fn after(output: &str, read_only: &[RepoPath]) -> String {
    let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let mut hints = String::new();
    if says(&NOT_REPLACED)
        && let Some(path) = read_only.iter().find(|path| output.contains(&path.to_string()))
    {
        hints += &format!(
            "\n[{path} is a protected path, which stopped this command from changing it. To work with a commit in \
             which it differs, use `git worktree add /tmp/NAME COMMIT`]"
        );
    }
    for (_, advice) in SETTINGS.iter().filter(|(signs, _)| says(signs)) {
        hints += &format!("\n[{advice}]");
    }
    hints
}
