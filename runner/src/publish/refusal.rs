//! The rule for which a remote refused a push, in one sentence.

const MAX_RULES: usize = 6;
const LONGEST_RULE: usize = 300;

/// Reads what `git push` said. Returns nothing unless the remote itself refused the push.
pub(super) fn sentence(branch: &str, message: &str) -> Option<String> {
    let message = message.trim_start_matches("git push failed: ");
    let from_remote = message.lines().filter_map(|line| line.strip_prefix("remote:"));
    let said: Vec<_> = from_remote.map(str::trim).filter(|line| line.contains(char::is_alphabetic)).collect();
    let reason = message.lines().find_map(|line| line.split_once("[remote rejected]")?.1.split_once(" ("));
    let reason =
        reason.map(|(_, reason)| reason.trim_end()).map(|reason| reason.strip_suffix(')').unwrap_or(reason));
    // A long list of violations can push git's own last lines out of the message.
    if reason.is_none() && !said.iter().any(|line| line.starts_with("error: GH0")) {
        return None;
    }
    let starting = |sign| said.iter().filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>();
    // GitHub's rulesets give a list, its older protections give errors, and a hook says what it likes.
    let mut rules = starting("- ");
    rules.retain(|item| !["commit: ", "blob id: "].iter().any(|place| item.starts_with(place)));
    if rules.is_empty() {
        rules = starting("error: ");
    }
    if rules.is_empty() {
        rules.clone_from(&said);
    }
    if rules.is_empty() {
        rules.extend(reason);
    }
    let rules: Vec<_> = rules.iter().take(MAX_RULES).map(|rule| clause(rule)).collect();
    Some(format!("the remote refused the push to {branch}: {}", rules.join("; ")))
}

fn clause(rule: &str) -> String {
    let rule: String =
        rule.trim_end_matches('.').chars().filter(|c| !c.is_control()).take(LONGEST_RULE).collect();
    rule.replace(". ", "; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(said: &str, reason: &str) -> String {
        let said: String = said.lines().map(|line| format!("remote: {line}        \n")).collect();
        let message =
            format!("{said}To git.test:o/r\n ! [remote rejected] abc -> work ({reason})\nerror: failed");
        sentence("work", &message).unwrap().replace("the remote refused the push to work: ", "")
    }

    #[test]
    fn each_rule_of_a_ruleset_is_named() {
        let said = "error: GH013: Repository rule violations found for refs/heads/work.\n\n\
                    - Commits must have verified signatures.\n  Found 1 violation:\n\n  abc\n\n- Cannot create ref.";
        assert_eq!(rules(said, "push declined"), "Commits must have verified signatures; Cannot create ref");
    }

    #[test]
    fn an_older_protection_is_named() {
        let said = "error: GH006: Protected branch update failed.\nerror: Changes need a review.";
        assert_eq!(rules(said, "declined"), "GH006: Protected branch update failed; Changes need a review");
    }

    #[test]
    fn a_hooks_own_words_are_the_rule() {
        assert_eq!(rules("=====\nNo pushes today.\n=====", "pre-receive hook declined"), "No pushes today");
    }

    #[test]
    fn a_silent_refusal_gives_gits_reason() {
        assert_eq!(rules("", "needs the (workflow) scope"), "needs the (workflow) scope");
    }

    #[test]
    fn another_failure_is_no_refusal() {
        assert_eq!(sentence("work", " ! [rejected] abc -> work (fetch first)"), None);
        assert_eq!(sentence("work", "remote: Invalid token.\nfatal: Authentication failed"), None);
    }
}
