//! The receipt's rows as Markdown and for a terminal. Whatever they quote stays text in both.

use crate::words::{clip, item};
use crate::{Proof, Receipt};

/// So that the whole table fits in half of the 65,535 bytes that GitHub takes.
const LONGEST_ROW: usize = 2700;

/// It shows as nothing, and stops GitHub from seeing a mention, a reference or a link.
const BREAK: char = '\u{200b}';

impl Receipt {
    /// The receipt's table, as in `receipt.md` and a pull request.
    pub fn to_markdown(&self) -> String {
        let rows: String = self
            .rows()
            .iter()
            .map(|(label, text)| format!("| {label} | {} |\n", clip(&markdown_text(text), LONGEST_ROW)))
            .collect();
        format!("| Jern receipt | {} |\n|---|---|\n{rows}", markdown_text(&self.run_id))
    }

    /// The receipt's table for a terminal. With a `width`, long rows are wrapped to it.
    pub fn to_terminal(&self, width: Option<usize>) -> String {
        const LABEL_WIDTH: usize = 17;
        const NARROWEST: usize = 40;
        let mut text = format!("Jern receipt for {}\n\n", terminal_text(&self.run_id));
        for (label, row) in self.rows() {
            let (first, rest) = (format!("{label:LABEL_WIDTH$}"), " ".repeat(LABEL_WIDTH));
            let options = textwrap::Options::new(width.map_or(usize::MAX, |width| width.max(NARROWEST)));
            let options = options.initial_indent(&first).subsequent_indent(&rest).break_words(false);
            text += &textwrap::fill(
                &terminal_text(&row),
                options.word_splitter(textwrap::WordSplitter::NoHyphenation),
            );
            text.push('\n');
        }
        text
    }
}

impl Proof {
    /// The verdict in one sentence, and then the tests that show it. A pull request leads with this.
    pub fn to_markdown(&self) -> String {
        const MAX_NAMED: usize = 10;
        let mut text = format!("**{}:** {}.\n", self.verdict.title(), markdown_text(&self.reason()));
        for note in &self.notes {
            text += &format!("\nNote: {}.\n", markdown_text(note));
        }
        let Some(tests) = &self.tests else { return text };
        let lists = tests.lists().into_iter().map(|list| (list.heading, list.names, list.count));
        let files = ("Test files that the change touches", &tests.files[..], tests.files.len() as u64);
        for (heading, names, count) in lists.chain([files]).filter(|(_, _, count)| *count > 0) {
            text += &format!("\n{heading}:\n");
            for name in names.iter().take(MAX_NAMED) {
                text += &format!("- {}\n", markdown_text(&item(name)));
            }
            if let more @ 1.. = count.saturating_sub(MAX_NAMED as u64) {
                text += &format!("- and {more} more\n");
            }
        }
        text
    }
}

/// One line that can move no cursor, set no title and reverse no text.
pub fn terminal_text(text: &str) -> String {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// One line that breaks no table row, formats nothing, links nowhere and mentions nobody.
pub fn markdown_text(text: &str) -> String {
    let characters: Vec<char> = terminal_text(text).chars().collect();
    let mut escaped = String::new();
    for (at, &c) in characters.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| characters[at]), characters.get(at + 1).copied());
        let is_inside_word =
            before.zip(after).is_some_and(|(a, b)| a.is_alphanumeric() && b.is_alphanumeric());
        match c {
            '_' if is_inside_word => escaped.push(c),
            '$' if after.is_some_and(|next| next.is_ascii_digit()) => escaped.push(c),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '|' => escaped.push_str("&#124;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '~' | '$' => escaped.extend(['\\', c]),
            '@' | '#' => escaped.extend([c, BREAK]),
            ':' if after == Some('/') => escaped.extend([c, BREAK]),
            '.' if escaped
                .get(escaped.len().saturating_sub(3)..)
                .is_some_and(|end| end.eq_ignore_ascii_case("www")) =>
            {
                escaped.extend([BREAK, c])
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_keeps_plain_names_and_disarms_the_rest() {
        assert_eq!(markdown_text("src/my_file.py +3 −1; $0.25"), "src/my_file.py +3 −1; $0.25");
        let hostile = markdown_text("a|b\n<img> [x](https://a.test) @team #1 `c` __d__");
        assert_eq!(
            hostile.replace(BREAK, "¦"),
            r"a&#124;b\\n&lt;img&gt; \[x\](https:¦//a.test) @¦team #¦1 \`c\` \_\_d\_\_"
        );
    }

    #[test]
    fn a_terminal_gets_no_control_character() {
        assert_eq!(terminal_text("a\x1b[2J\r\u{9b}\u{202e}é"), r"a\u{1b}[2J\r\u{9b}\u{202e}é");
    }
}
