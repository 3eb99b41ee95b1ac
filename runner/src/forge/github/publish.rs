//! The pull request's body.

use jern_evidence::markdown_text;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::api::GitHub;
use crate::forge::interface::{Pictures, Proposal};

/// GitHub takes 65,535 bytes, of which the receipt's table may need half.
const LONGEST_PROSE: usize = 24_000;
const MAX_PICTURES: usize = 24;

impl GitHub {
    pub(super) fn describe(&self, proposal: &Proposal) -> String {
        let quoted = |text: &str| {
            text.lines().map(|line| format!("> {}  \n", markdown_text(line))).collect::<String>()
        };
        let bounded = |text: String, room| {
            if text.len() > room { jern_evidence::clip(&text, room) + "\n" } else { text }
        };
        let mut sections = vec![format!(
            "### The agent's summary\n\n{}",
            bounded(quoted(proposal.summary.as_deref().unwrap_or("It gave none.")), LONGEST_PROSE / 2)
        )];
        if !proposal.questions.is_empty() {
            let questions: Vec<_> = proposal.questions.iter().map(|question| quoted(question)).collect();
            sections.push(format!(
                "### Questions that nobody could answer\n\n{}",
                bounded(questions.join("\n"), LONGEST_PROSE / 4)
            ));
        }
        if let Some(Pictures { commit, names }) = &proposal.pictures {
            let site = self.api.as_str().trim_end_matches("/api/v3").replacen("://api.", "://", 1);
            let picture = |name: &String| {
                let file = utf8_percent_encode(name, NON_ALPHANUMERIC)
                    .to_string()
                    .replace("%2D", "-")
                    .replace("%2E", ".");
                format!(
                    "![{}]({site}/{}/blob/{commit}/{file}?raw=true)\n",
                    markdown_text(name),
                    self.head_repository()
                )
            };
            sections.push(format!(
                "### Screenshots\n\n{}",
                bounded(names.iter().take(MAX_PICTURES).map(picture).collect(), LONGEST_PROSE / 4)
            ));
        }
        sections.push(proposal.receipt.to_markdown());
        sections.join("\n")
    }
}
