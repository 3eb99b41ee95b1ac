//! The scripts that a test command runs. They are tests, whatever they are called.

use std::collections::BTreeSet;

const INTERPRETERS: [&str; 9] = ["sh", "bash", "dash", "python", "node", "tsx", "ruby", "perl", "php"];
const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];

/// Their paths, from the folders that they run in. `read` gives the text of a starting file.
pub(super) fn scripts(command: &str, read: impl Fn(&str) -> Option<String>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    add(command, &mut found);
    if PACKAGE_MANAGERS.iter().any(|manager| command.contains(manager))
        && let Some(package) = read("package.json")
    {
        for script in super::settings::test_scripts(&package) {
            add(&script, &mut found);
        }
    }
    // A program that prepares or starts the tests is no test.
    found.retain(|path| !["manage.py", "setup.py"].contains(&path.as_str()) && !path.contains("build"));
    found
}

fn add(command: &str, found: &mut BTreeSet<String>) {
    for simple in command.split([';', '&', '|', '(', ')', '\n']) {
        let words = shlex::split(simple).unwrap_or_default();
        let is_prefix =
            |word: &&String| word.contains('=') || ["env", "exec", "time"].contains(&word.as_str());
        let mut words = words.iter().skip_while(is_prefix);
        let Some(program) = words.next() else { continue };
        let name = program.rsplit('/').next().unwrap_or_default();
        if name == "make" {
            found.extend(["Makefile", "makefile", "GNUmakefile"].map(str::to_owned));
        } else if INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
            let script =
                words.find(|word| !word.starts_with('-') || ["-m", "-c", "-e"].contains(&word.as_str()));
            let script = script.filter(|word| !word.starts_with('-'));
            found.extend(script.map(|path| path.trim_start_matches("./").to_owned()));
        } else if program.contains('/') {
            found.insert(program.trim_start_matches("./").to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_command_runs_is_a_script_but_what_it_reads_is_not() {
        let command =
            "A=1 ./check.sh && python3.12 -u verify.py app.py; grep -q x a.txt | python3 -m b; npm test";
        let found = scripts(command, |_| {
            Some(r#"{"scripts": {"test": "node run.js", "start": "node app.js"}}"#.into())
        });
        assert_eq!(Vec::from_iter(found), ["check.sh", "run.js", "verify.py"]);
    }
}
