//! What an entry never holds, and a restore never accepts.

use std::collections::HashMap;
use std::fs;

use crate::manifest::{Item, Kind, MAX_BYTES, MAX_ITEMS};
use crate::{Error, Roots};

const MAX_LINKS: usize = 40;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

const CREDENTIALS_ANYWHERE: [&str; 3] = [".netrc", ".git-credentials", ".pypirc"];
/// These are taken from either root.
const CREDENTIALS: [&str; 8] = [
    ".ssh",
    ".aws",
    ".gnupg",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".docker/config.json",
    ".config/gh",
    ".gem/credentials",
];
const START_UP: [&str; 13] = [
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
    ".envrc",
    ".config/fish",
    ".config/git",
    ".gitconfig",
];
const AGENT_SETTINGS: [&str; 12] = [
    ".claude",
    ".claude.json",
    ".mcp.json",
    ".codex",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".config/opencode",
    ".jern",
    "jern.json",
    ".config/jern",
    ".config/jern-runner",
];
/// Configuration that may hold a registry's token, and how one looks once spaces are dropped.
const SETTINGS: [&str; 9] = [
    ".npmrc",
    "npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "pip.conf",
    "uv.toml",
    "settings.xml",
    "nuget.config",
    "gradle.properties",
];
const TOKEN_SIGNS: [&str; 8] =
    ["token=", "token:", "token\"", "_auth=", "password=", "<password>", "password\"value", "npmauthident"];

/// Checks a whole manifest against the folders as they were before setup.
pub(crate) fn check(items: &[Item], roots: &Roots) -> Result<(), Error> {
    let bytes = items.iter().fold(0_u64, |sum, item| {
        if let Kind::File { size, .. } = item.kind { sum.saturating_add(size) } else { sum }
    });
    if items.len() > MAX_ITEMS || bytes > MAX_BYTES {
        return Err(Error::Unfit("what setup made".to_owned(), "is over a million files, or 32 GiB"));
    }
    let by_path: HashMap<&str, &Kind> = items.iter().map(|item| (item.path.as_str(), &item.kind)).collect();
    if by_path.len() < items.len() {
        return Err(Error::Damaged("it lists a path twice".to_owned()));
    }
    items.iter().try_for_each(|item| {
        check_item(item, &by_path, roots).map_err(|why| Error::Unfit(item.path.clone(), why))
    })
}

fn check_item(item: &Item, by_path: &HashMap<&str, &Kind>, roots: &Roots) -> Result<(), &'static str> {
    let (_, relative) = roots.split(&item.path).ok_or("lies outside the work tree and the home")?;
    let segments: Vec<_> = relative.split('/').collect();
    let is_under = |names: &[&str]| {
        names.iter().any(|name| {
            relative.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    };
    let is_hook = segments
        .windows(3)
        .any(|way| way[0].ends_with(".git") && way[1] == "hooks" && !way[2].ends_with(".sample"));
    match &item.kind {
        _ if !relative.is_empty() && segments.iter().any(|segment| matches!(*segment, "" | "." | "..")) => {
            Err("escapes its folder")
        }
        Kind::Touched => Ok(()),
        _ if item.mode & !0o1777 != 0 => Err("is setuid or setgid"),
        _ if is_hook || is_under(&[".git"]) => Err("is a git hook, or changes the repository's git folder"),
        _ if is_under(&CREDENTIALS)
            || segments.last().is_some_and(|name| CREDENTIALS_ANYWHERE.contains(name)) =>
        {
            Err("holds credentials")
        }
        _ if is_under(&START_UP) => Err("is a start-up file of a shell or of git"),
        _ if is_under(&AGENT_SETTINGS) => Err("is an agent's settings"),
        Kind::HardLink { to } if !matches!(by_path.get(to.as_str()), Some(Kind::File { .. })) => {
            Err("is a hard link to a file that setup did not make")
        }
        Kind::Link { .. } if !stays_inside(&item.path, by_path, roots) => {
            Err("is a link that leads out of the work tree and the home")
        }
        Kind::Tool { name, .. } if roots.tools.iter().all(|(tool, _)| tool != name) => {
            Err("is a link to a tool that the environment does not declare")
        }
        _ => Ok(()),
    }
}

/// Follows a link as the kernel would in the sandbox. It may dangle, and may end at a tool.
fn stays_inside(link: &str, by_path: &HashMap<&str, &Kind>, roots: &Roots) -> bool {
    let mut pending: Vec<String> = link.rsplit('/').map(str::to_owned).collect();
    let (mut at, mut links) = (String::new(), 0);
    while let Some(segment) = pending.pop() {
        match segment.as_str() {
            "" | "." => continue,
            ".." => at.truncate(at.rfind('/').unwrap_or(0)),
            name => at = format!("{at}/{name}"),
        }
        let target = match (by_path.get(at.as_str()), roots.real(&at)) {
            (Some(Kind::Tool { .. }), _) => return pending.is_empty(),
            (Some(Kind::Link { target }), _) => Some(target.clone()),
            (Some(_), _) => None,
            // One of the repository's own.
            (None, Ok(real)) => fs::read_link(real).ok().map(|target| target.to_string_lossy().into_owned()),
            (None, Err(_)) if roots.both().iter().any(|root| root.seen_at.starts_with(&format!("{at}/"))) => {
                None
            }
            (None, Err(_)) => return false,
        };
        if let Some(target) = target {
            links += 1;
            // A loop leads nowhere, and so not out.
            if links > MAX_LINKS {
                return true;
            }
            at.truncate(if target.starts_with('/') { 0 } else { at.rfind('/').unwrap_or(0) });
            pending.extend(target.rsplit('/').map(str::to_owned));
        }
    }
    roots.split(&at).is_some()
}

/// Checks the content of an item that is on disk, if it is a package manager's configuration.
pub(crate) fn check_content(item: &Item, roots: &Roots) -> Result<(), Error> {
    let name = item.path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let is_settings = SETTINGS.contains(&name.as_str()) || item.path.contains("/.cargo/config");
    if !is_settings || !matches!(item.kind, Kind::File { .. } | Kind::HardLink { .. }) {
        return Ok(());
    }
    let real = roots.real(&item.path)?;
    let has_login = |line: &str| {
        line.split("://")
            .skip(1)
            .any(|rest| rest.split('/').next().is_some_and(|authority| authority.contains('@')))
    };
    // A line that only names a variable holds no token.
    let has_token = |line: &str| {
        !line.contains("${")
            && !line.starts_with(['#', ';'])
            && (has_login(line) || TOKEN_SIGNS.iter().any(|sign| line.contains(sign)))
    };
    if real.metadata()?.len() > MAX_SETTINGS_BYTES
        || String::from_utf8_lossy(&fs::read(real)?)
            .to_ascii_lowercase()
            .replace([' ', '\t'], "")
            .lines()
            .any(has_token)
    {
        return Err(Error::Unfit(item.path.clone(), "holds a registry's credentials"));
    }
    Ok(())
}
