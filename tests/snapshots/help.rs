//! Every command's `--help`.

use super::*;

/// Adds the help of `command`, and that of each command that it lists.
fn add_help(transcript: &mut Transcript, command: &str) {
    let help = transcript.run(&format!("{command}--help")).ok().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for line in listed.take_while(|line| !line.is_empty()) {
        // A description that goes on in a second line is indented further, and so has no name.
        let name = line.strip_prefix("  ").unwrap().split(' ').next().unwrap();
        if !name.is_empty() && name != "help" {
            add_help(transcript, &format!("{command}{name} "));
        }
    }
}

#[test]
fn every_command_describes_itself() {
    let world = World::new();
    let mut transcript = Transcript::new(&world);
    add_help(&mut transcript, "");
    assert_has(&transcript.text, &["$ jern-runner run --help", "$ jern-runner evidence verify --help"]);
    transcript.check("help");
}
