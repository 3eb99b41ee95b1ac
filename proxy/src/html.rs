//! Reading HTML as text, one token at a time.
//!
//! No tree is built. A page of 20 KB can make one of gigabytes, since every style that is left open is opened
//! again in each later paragraph. Here a token adds a few bytes at most, so the text grows only as the page does.

use std::cell::RefCell;
use std::time::Instant;

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};

/// The deadline is checked after each piece. A tag of very many attributes takes quadratic time.
const PIECE_BYTES: usize = 8 << 10;
/// Lists within lists are indented no further than this.
const DEEPEST_INDENT: usize = 6;
/// Elements that stand between empty lines.
const PARAGRAPHS: [&str; 7] = ["p", "blockquote", "table", "dl", "figure", "hr", "form"];
/// Elements that have lines of their own.
const BLOCKS: [&str; 18] = [
    "div",
    "section",
    "article",
    "aside",
    "header",
    "footer",
    "main",
    "nav",
    "tr",
    "dt",
    "dd",
    "caption",
    "figcaption",
    "details",
    "summary",
    "option",
    "fieldset",
    "address",
];

/// The text of `page`, with its links' addresses at the end. `None` if it was not read by `deadline`.
pub(crate) fn to_text(page: &str, deadline: Instant) -> Option<String> {
    let tokenizer = Tokenizer::new(Sink::default(), Default::default());
    let input = BufferQueue::default();
    let mut rest = page;
    while !rest.is_empty() {
        if Instant::now() > deadline {
            return None;
        }
        let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        input.push_back(piece.into());
        // It stops early only for a sink that runs scripts.
        let _ = tokenizer.feed(&input);
        rest = after;
    }
    tokenizer.end();
    Some(tokenizer.sink.0.take().finish())
}

#[derive(Default)]
struct Sink(RefCell<Writer>);

impl TokenSink for Sink {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut writer = self.0.borrow_mut();
        match token {
            Token::CharacterTokens(text) if !writer.is_hidden => writer.write(&text),
            Token::TagToken(tag) => {
                let unshown = unshown_content(&tag);
                // Within such content, the only tag is the one that ends it.
                writer.is_hidden = unshown.is_some();
                if let Some(kind) = unshown {
                    return TokenSinkResult::RawData(kind);
                }
                writer.mark(&tag);
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

/// How to pass over what follows `tag`, if that is not the page's text.
fn unshown_content(tag: &Tag) -> Option<RawKind> {
    match &*tag.name {
        _ if tag.kind == TagKind::EndTag || tag.self_closing => None,
        "script" => Some(RawKind::ScriptData),
        "style" | "title" | "iframe" | "template" => Some(RawKind::Rawtext),
        _ => None,
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    /// How many line ends have to come before the next word.
    line_ends: usize,
    wants_space: bool,
    /// What the next word's line begins with, as a heading's or an item's does.
    prefix: String,
    is_hidden: bool,
    is_preformatted: bool,
    /// For each open list, the number of its last item. `None` for one that is not numbered.
    lists: Vec<Option<u32>>,
    /// The open link's address, and whether any of its text has been written.
    link: Option<(String, bool)>,
    addresses: Vec<String>,
}

impl Writer {
    fn write(&mut self, text: &str) {
        for character in text.chars() {
            if character.is_ascii_whitespace() && !self.is_preformatted {
                self.wants_space = true;
            } else {
                self.begin_word();
                self.text.push(character);
            }
        }
    }

    /// Writes what was kept back in case no text would follow.
    fn begin_word(&mut self) {
        if !self.text.is_empty() {
            self.text += match self.line_ends {
                0 if self.wants_space => " ",
                0 => "",
                1 => "\n",
                _ => "\n\n",
            };
        }
        self.line_ends = 0;
        self.wants_space = false;
        self.text += &std::mem::take(&mut self.prefix);
        if let Some((_, has_text @ false)) = &mut self.link {
            *has_text = true;
            self.text.push('[');
        }
    }

    fn end_lines(&mut self, count: usize) {
        self.line_ends = self.line_ends.max(count);
    }

    fn mark(&mut self, tag: &Tag) {
        let is_start = tag.kind == TagKind::StartTag;
        let attribute = |name: &str| {
            tag.attrs.iter().find(|given| &*given.name.local == name).map(|given| given.value.to_string())
        };
        match &*tag.name {
            "a" => {
                self.end_link();
                self.link = attribute("href").map(|address| (address, false));
            }
            "img" => self.write(&attribute("alt").unwrap_or_default()),
            "br" => self.end_lines(2.min(self.line_ends + 1)),
            "td" | "th" if is_start && self.line_ends == 0 => self.write(" | "),
            "pre" => {
                self.is_preformatted = is_start;
                self.end_lines(2);
            }
            "ul" | "ol" => self.mark_list(is_start, &*tag.name == "ol"),
            "li" => self.mark_item(is_start),
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") => {
                let level = name[1..].parse().unwrap_or(1);
                self.prefix = if is_start { "#".repeat(level) + " " } else { String::new() };
                self.end_lines(2);
            }
            name if PARAGRAPHS.contains(&name) => self.end_lines(2),
            name if BLOCKS.contains(&name) => self.end_lines(1),
            _ => {}
        }
    }

    fn mark_list(&mut self, is_start: bool, is_numbered: bool) {
        if !is_start {
            self.lists.pop();
        }
        self.end_lines(if self.lists.is_empty() { 2 } else { 1 });
        if is_start {
            self.lists.push(is_numbered.then_some(0));
        }
    }

    fn mark_item(&mut self, is_start: bool) {
        self.end_lines(1);
        let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(DEEPEST_INDENT));
        self.prefix = match self.lists.last_mut() {
            _ if !is_start => String::new(),
            Some(Some(number)) => {
                *number += 1;
                format!("{indent}{number}. ")
            }
            _ => format!("{indent}* "),
        };
    }

    fn end_link(&mut self) {
        if let Some((address, true)) = self.link.take() {
            self.addresses.push(address);
            self.text += &format!("][{}]", self.addresses.len());
        }
    }

    fn finish(mut self) -> String {
        self.end_link();
        self.text += if self.addresses.is_empty() { "\n" } else { "\n\n" };
        for (number, address) in (1..).zip(&self.addresses) {
            self.text += &format!("[{number}]: {address}\n");
        }
        self.text
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn text(page: &str) -> String {
        to_text(page, Instant::now() + Duration::from_secs(3600)).unwrap()
    }

    #[test]
    fn a_pages_structure_shows_in_its_text() {
        let page = r#"<title>t</title><style>p {}</style><script>if (a<b) x("</p>")</script>
            <h2>Use  &amp; <em>care</em></h2><p>See <a href="/a?b&amp;c"> this</a>, <a href=/empty></a><img alt=Logo>.<br>Next
            <ol><li>one<ul><li>inner</ul><li>two</ol><pre>a
  b</pre><table><tr><th>k<th>v<tr><td>1<td>2</table>"#;
        let expected = "## Use & care\n\nSee [this][1], Logo.\nNext\n\n1. one\n  * inner\n2. two\n\na\n  b\n\n\
                        k | v\n1 | 2\n\n[1]: /a?b&c\n";
        assert_eq!(text(page), expected);
    }

    #[test]
    fn a_page_is_given_up_at_its_deadline() {
        assert_eq!(to_text("<p>late", Instant::now() - Duration::from_secs(1)), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_text_grows_only_as_the_page_does(page in "(</?(ol|li|h6|a href=x|td|pre|br|b|blockquote)>|é| ){0,300}") {
            prop_assert!(text(&page).len() <= 5 * page.len() + 1);
        }
    }
}
