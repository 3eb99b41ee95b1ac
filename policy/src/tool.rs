//! Tool names, packs, and the entries of `allow` and `deny`.

use std::fmt;

use serde::Deserialize;

use crate::json::closest;

/// Policy knows the tools outside the workspace by the name that an MCP client gives them.
const MCP_PREFIX: &str = "mcp__jern__";

/// The tools that the browser switch grants. A profile's digest depends on this list and its order.
pub const BROWSER_TOOLS: [&str; 10] = [
    "browser_open",
    "browser_read",
    "browser_click",
    "browser_type",
    "browser_press",
    "browser_wait",
    "browser_evaluate",
    "browser_screenshot",
    "browser_console",
    "browser_close",
];

const OTHER_MCP_TOOLS: [&str; 7] = [
    "fetch_page",
    "start_service",
    "read_issue",
    "list_issues",
    "read_pull_request",
    "read_check_log",
    "ask_human",
];

const EDIT_PACK: &str = "pack:edit";

/// A pack's name and its tools.
type Pack = (&'static str, &'static [&'static str]);

static PACKS: [Pack; 6] = [
    (
        "pack:read",
        &[
            "read_file",
            "read_output",
            "list_dir",
            "file_tree",
            "grep",
            "symbols",
            "outline",
            "read_symbol",
            "references",
        ],
    ),
    (EDIT_PACK, &["edit_file", "edit_symbol", "apply_patch", "write_file"]),
    ("pack:verify", &["run_tests"]),
    ("pack:git", &["git_status", "git_diff", "git_log", "git_blame", "changed_set"]),
    ("pack:session", &["policy_check", "session_status"]),
    ("pack:memory", &["memory_read", "memory_write"]),
];

fn bare_tools() -> impl Iterator<Item = &'static str> {
    PACKS.iter().flat_map(|(_, tools)| tools.iter().copied()).chain(["shell"])
}

fn mcp_tools() -> impl Iterator<Item = &'static str> {
    BROWSER_TOOLS.into_iter().chain(OTHER_MCP_TOOLS)
}

/// The name by which policy judges a tool of the `jern` server.
pub fn policy_name(tool: &str) -> String {
    let tool = served_name(tool);
    if mcp_tools().any(|known| known == tool) { format!("{MCP_PREFIX}{tool}") } else { tool.to_owned() }
}

/// The name under which the `jern` server lists a tool, given either of its names.
pub fn served_name(tool: &str) -> &str {
    let known = |name: &&str| mcp_tools().chain(bare_tools()).any(|known| known == *name);
    tool.strip_prefix(MCP_PREFIX).filter(known).unwrap_or(tool)
}

/// The policy name of the known tool that `name` looks like a misspelling of.
pub(crate) fn suggest_tool(name: &str) -> Option<String> {
    let short = name.strip_prefix(MCP_PREFIX).unwrap_or(name);
    closest(short, bare_tools().chain(mcp_tools())).filter(|meant| *meant != short).map(policy_name)
}

/// The packs that need no grant.
pub(crate) fn default_packs() -> impl Iterator<Item = ToolPattern> {
    PACKS.iter().filter(|(name, _)| *name != EDIT_PACK).map(ToolPattern::Pack)
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum ToolPattern {
    Name(String),
    Prefix(String),
    Pack(&'static Pack),
}

impl ToolPattern {
    pub(crate) fn matches(&self, tool: &str) -> bool {
        match self {
            // A tool that is not listed in this file may be written with its prefix or without.
            Self::Name(name) => name == tool || name.strip_prefix(MCP_PREFIX) == Some(tool),
            Self::Prefix(prefix) => tool.starts_with(prefix),
            Self::Pack((_, tools)) => tools.contains(&tool),
        }
    }
}

impl TryFrom<String> for ToolPattern {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        let nothing = |why: &str| Err(format!("{entry:?} could match nothing: {why}"));
        let stem = entry.strip_suffix('*').unwrap_or(&entry);
        if entry.is_empty() {
            Err("an empty string is not a tool's name".to_owned())
        } else if entry.starts_with("pack:") {
            pack(&entry)
        } else if stem.contains('*') {
            nothing("`*` is allowed only at the end")
        } else if !stem.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
            nothing("a tool's name has only letters, digits, `_`, `-` and `.` (commands go in shell_allow)")
        } else if stem != entry && lacks_its_prefix(stem) {
            nothing(&format!("did you mean \"{MCP_PREFIX}{entry}\"?"))
        } else if stem != entry {
            Ok(Self::Prefix(stem.to_owned()))
        } else if policy_name(&entry) != entry {
            nothing(&format!("did you mean {:?}?", policy_name(&entry)))
        } else {
            Ok(Self::Name(entry))
        }
    }
}

/// Whether this begins only names that policy writes with [`MCP_PREFIX`].
fn lacks_its_prefix(stem: &str) -> bool {
    let begins = |tool: &str| tool.starts_with(stem);
    stem.starts_with("browser_") || mcp_tools().any(begins) && !bare_tools().chain([MCP_PREFIX]).any(begins)
}

fn pack(entry: &str) -> Result<ToolPattern, String> {
    if let Some(pack) = PACKS.iter().find(|(name, _)| *name == entry) {
        return Ok(ToolPattern::Pack(pack));
    }
    let names = PACKS.map(|(name, _)| name);
    Err(match closest(entry, names) {
        Some(meant) => format!("unknown pack {entry:?}; did you mean {meant:?}?"),
        None => format!("unknown pack {entry:?}; the packs are {}", names.join(", ")),
    })
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Prefix(prefix) => write!(f, "{prefix}*"),
            Self::Pack((name, _)) => f.write_str(name),
        }
    }
}
