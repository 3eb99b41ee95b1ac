//! What the server tells an agent at the start, so that it need not learn its policy by refusal.

use jern_policy::Policy;

use crate::Gate;

impl Gate {
    /// The policy in words, as the server gives it to a client that connects.
    pub fn instructions(&self) -> String {
        let policy = &*self.context.policy;
        let has = |tool| policy.tool(tool).is_ok();
        let tools: Vec<_> = self.listed().map(|tool| tool.name).collect();
        let mut lines = vec![
            "You work on a private copy of a repository, at /workspace. Paths are taken from there. \
             What you change becomes a patch for review; you need not commit or push."
                .to_owned(),
            "The tools that read also reach /tmp, and /home/agent, where setup puts dependencies such as .venv.".to_owned(),
            "The tools that edit reach only /workspace. A scratch file there counts as a change until you delete it.".to_owned(),
            "A policy governs this attempt, and you cannot change it.".to_owned(),
            format!("- Tools: {}.", tools.join(", ")),
            commands(policy),
            edits(policy),
            hosts(policy),
        ];
        lines.extend(policy.test_command().map(|command| {
            format!("- Tests: `{command}` is run on your change at the end, and has to pass.")
        }));
        let services: Vec<_> = policy.services().iter().map(ToString::to_string).collect();
        if has("start_service") && !services.is_empty() {
            lines.push(format!("- Services that start_service can start: {}.", services.join(", ")));
        }
        if has("browser_screenshot") {
            lines.push("You read pages as text. Screenshots are for the reviewer: say in your summary what each one shows.".to_owned());
        }
        lines.extend(self.context.machine.notes().iter().map(|note| format!("Note: {note}.")));
        lines.join("\n")
    }
}

/// The entries of one key, for each source that has it.
fn entries(policy: &Policy, key: &str) -> Vec<String> {
    let rules = policy.rules().into_iter().filter(|rule| rule.key == key);
    rules
        .map(|rule| rule.entries.iter().map(|entry| format!("`{entry}`")).collect::<Vec<_>>().join(", "))
        .collect()
}

fn commands(policy: &Policy) -> String {
    match (policy.tool("shell"), policy.command(";")) {
        (Err(_), _) => "- Commands: none.".to_owned(),
        (Ok(_), Ok(_)) => "- Commands: any.".to_owned(),
        (Ok(_), Err(_)) => format!(
            "- Commands: only {}, with any arguments after it. None may hold ; & | > < $( a backtick or a newline, even quoted. \
             Quotes, globs and $NAME work, and no other expansion does.",
            entries(policy, "shell_allow").join(", ")
        ),
    }
}

fn edits(policy: &Policy) -> String {
    let within = entries(policy, "edits_within");
    let within = if within.is_empty() {
        "anywhere".to_owned()
    } else {
        format!("only within {}", within.join(", and also within "))
    };
    let limits = [
        policy.max_files().map(|limit| format!("{limit} files")),
        policy.max_lines().map(|limit| format!("{limit} lines (added plus removed)")),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    let limits =
        if limits.is_empty() { String::new() } else { format!(" In all, at most {}.", limits.join(" and ")) };
    format!(
        "- Changes, by tool or by command: {within}, and never to {}.{limits}",
        entries(policy, "protected_paths").join(", ")
    )
}

fn hosts(policy: &Policy) -> String {
    let hosts: Vec<_> = policy
        .hosts()
        .iter()
        .map(ToString::to_string)
        .map(|entry| if entry == "*" { "any public host".to_owned() } else { entry })
        .collect();
    let outside = if hosts.is_empty() {
        "no outside host".to_owned()
    } else {
        format!("{}, by name", hosts.join(", "))
    };
    let rules = entries(policy, "network_rules");
    let rules = if rules.is_empty() {
        String::new()
    } else {
        format!(" These hosts take only these requests: {}.", rules.join(", "))
    };
    format!("- Network: your own servers on 127.0.0.1, and {outside}.{rules}")
}
