//! The pull request's body.

use jern_evidence::{CriterionProof, Proof, markdown_text};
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
        if let Some(total) = &proposal.branch_total {
            sections.push(format!("### The whole branch\n\nThe receipt covers the last attempt alone. The branch's total: {total}.\n"));
        }
        let Some(proof) = proposal.receipt.proof() else {
            sections.extend(self.screenshots(proposal).map(|text| bounded(text, LONGEST_PROSE / 4)));
            sections.push(proposal.receipt.to_markdown());
            return sections.join("\n");
        };
        let pictures = [self.before_and_after(proposal, proof), self.screenshots(proposal)];
        let [sides, screenshots] = pictures.map(|text| text.map(|text| bounded(text, LONGEST_PROSE / 6)));
        let lead = [Some(bounded(proof.to_markdown(), LONGEST_PROSE / 4)), sides];
        let record =
            Vec::from_iter(screenshots.into_iter().chain([proposal.receipt.to_markdown()])).join("\n");
        let folded = format!("<details><summary>The receipt</summary>\n\n{record}\n</details>\n");
        Vec::from_iter(lead.into_iter().flatten().chain(sections).chain([folded])).join("\n")
    }

    /// A row of pictures for each criterion that has any.
    fn before_and_after(&self, proposal: &Proposal, proof: &Proof) -> Option<String> {
        let commit = &proposal.pictures.as_ref()?.commit;
        let row = |criterion: &CriterionProof| {
            let pictures = &criterion.pictures;
            let cells = [&pictures.before, &pictures.after, &pictures.difference].map(|file| {
                let name = file.as_deref().and_then(|file| file.rsplit('/').next());
                name.map(|name| self.picture(commit, name)).unwrap_or_default()
            });
            format!("| {} | {} |\n", markdown_text(&criterion.name), cells.join(" | "))
        };
        let rows: String =
            proof.criteria.iter().filter(|each| each.pictures.after.is_some()).map(row).collect();
        (!rows.is_empty())
            .then(|| format!("| Criterion | Before | After | Difference |\n|---|---|---|---|\n{rows}"))
    }

    fn screenshots(&self, proposal: &Proposal) -> Option<String> {
        let Pictures { commit, names } = proposal.pictures.as_ref()?;
        let lines = names.iter().take(MAX_PICTURES).map(|name| self.picture(commit, name) + "\n");
        Some(format!("### Screenshots\n\n{}", lines.collect::<String>()))
    }

    fn picture(&self, commit: &str, name: &str) -> String {
        let site = self.api.as_str().trim_end_matches("/api/v3").replacen("://api.", "://", 1);
        let file =
            utf8_percent_encode(name, NON_ALPHANUMERIC).to_string().replace("%2D", "-").replace("%2E", ".");
        format!("![{}]({site}/{}/blob/{commit}/{file}?raw=true)", markdown_text(name), self.head_repository())
    }
}
