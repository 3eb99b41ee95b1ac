//! Rust's tests inside source files: the items that are marked as tests, and the examples in doc comments.
//!
//! A parser would recurse as deep as the agent's file nests. This only has to find where items end, so it counts brackets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const MAX_MODULE_DEPTH: usize = 32;
const ITEM_KINDS: [&str; 10] =
    ["fn", "struct", "enum", "trait", "type", "const", "static", "mod", "union", "macro_rules"];

/// A file with the code of `code`, and the tests of `tests`.
pub(super) fn graft(code: &str, tests: &str) -> Option<String> {
    let ours = Outline::of(code)?;
    let theirs = Outline::of(tests)?;
    if ours.is_all_tests || theirs.is_all_tests {
        return Some(tests.to_owned());
    }
    let mut edits: Vec<_> = ours.tests.iter().map(|(_, item)| (item.clone(), String::new())).collect();
    for (module, item) in &theirs.tests {
        // The tests of a module that is not there are left out with it.
        if let Some(end) = ours.module_ends.get(module) {
            edits.push((*end..*end, format!("\n{}\n", &tests[item.clone()])));
        }
    }
    for (item, own) in &ours.docs {
        let Some(other) = theirs.docs.get(item).map(|docs| &tests[docs.clone()]) else { continue };
        if examples(&code[own.clone()]) != examples(other) {
            edits.push((own.clone(), other.to_owned()));
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut grafted = String::new();
    let mut done = 0;
    for (range, text) in edits {
        grafted += code.get(done..range.start)?;
        grafted += &text;
        done = range.end;
    }
    Some(grafted + code.get(done..)?)
}

/// The paths, less `.rs`, of the modules that the file at `path` declares for tests alone.
pub(super) fn test_modules(path: &str, text: &str) -> Vec<String> {
    let Some((stem, outline)) = path.strip_suffix(".rs").and_then(|stem| Some((stem, Outline::of(text)?)))
    else {
        return Vec::new();
    };
    let name = stem.rsplit('/').next().unwrap_or_default();
    let is_root = ["lib", "main", "mod"].contains(&name);
    let folder = if is_root { stem[..stem.len() - name.len()].to_owned() } else { format!("{stem}/") };
    let declared = |(within, item): &(String, Range<usize>)| {
        let (_, name) = text[item.clone()].strip_suffix(';')?.rsplit_once("mod ")?;
        Some(format!("{folder}{within}{}", name.trim()))
    };
    outline.tests.iter().filter_map(declared).collect()
}

pub(super) fn is_in_any(path: &str, modules: &BTreeSet<String>) -> bool {
    let folders = path.match_indices('/').map(|(at, _)| &path[..at]);
    path.strip_suffix(".rs").into_iter().chain(folders).any(|module| modules.contains(module))
}

/// The fenced lines of a doc comment.
fn examples(docs: &str) -> Vec<&str> {
    let mut is_fenced = false;
    let is_kept = |line: &&str| {
        let is_fence = line.contains("```");
        is_fenced ^= is_fence;
        is_fenced || is_fence
    };
    docs.lines().map(str::trim).filter(is_kept).collect()
}

/// Where a file's tests are. A module is named as in `a/b/`, and the file itself by the empty text.
#[derive(Default)]
struct Outline {
    is_all_tests: bool,
    /// Each item that is only for tests, with its module.
    tests: Vec<(String, Range<usize>)>,
    module_ends: BTreeMap<String, usize>,
    /// The doc comment of each other item, by its kind, its name, and how many such came before. It may be empty.
    docs: BTreeMap<(String, usize), Range<usize>>,
}

struct Token<'a> {
    text: &'a str,
    at: usize,
}

impl Token<'_> {
    fn end(&self) -> usize {
        self.at + self.text.len()
    }

    fn depth_change(&self) -> i64 {
        match self.text {
            "{" | "(" | "[" => 1,
            "}" | ")" | "]" => -1,
            _ => 0,
        }
    }
}

impl Outline {
    /// `None` if the brackets do not match.
    fn of(text: &str) -> Option<Self> {
        let tokens = tokens(text);
        let mut outline = Self::default();
        let mut modules: Vec<&str> = Vec::new();
        let module = |names: &[&str]| names.iter().map(|name| format!("{name}/")).collect::<String>();
        let mut rest = &tokens[..];
        while let Some(first) = rest.first() {
            if first.text == "}" {
                outline.module_ends.insert(module(&modules), first.at);
                modules.pop()?;
                rest = &rest[1..];
                continue;
            }
            if first.text.starts_with("//!") {
                rest = &rest[1..];
                continue;
            }
            if starts_with(rest, &["#", "!"]) {
                let (attribute, after) = rest.split_at(2 + group_length(&rest[2..])?);
                outline.is_all_tests |= modules.is_empty() && marks_a_test(&attribute[2..]);
                rest = after;
                continue;
            }
            let (length, is_test) = attributes(rest)?;
            let header = after_visibility(&rest[length..])?;
            match header {
                [kind, name, open, inside @ ..]
                    if !is_test
                        && [kind.text, open.text] == ["mod", "{"]
                        && modules.len() < MAX_MODULE_DEPTH =>
                {
                    modules.push(name.text);
                    rest = inside;
                }
                _ => {
                    let (item, after) = rest.split_at(rest.len() - header.len() + item_length(header)?);
                    if is_test {
                        outline.tests.push((module(&modules), first.at..item.last()?.end()));
                    }
                    rest = after;
                }
            }
        }
        outline.module_ends.insert(String::new(), text.len());
        outline.find_docs(text);
        modules.is_empty().then_some(outline)
    }

    fn find_docs(&mut self, text: &str) {
        let mut counts = BTreeMap::new();
        let mut tests = self.tests.iter().map(|(_, item)| item).peekable();
        let mut pending: Option<Range<usize>> = None;
        let mut own = 0..0;
        let mut end = 0;
        for line in text.split_inclusive('\n') {
            let start = end;
            end += line.len();
            while tests.next_if(|item| item.end <= start).is_some() {}
            let line = line.trim_start();
            if tests.peek().is_some_and(|item| item.start < end) {
                pending = None;
            } else if line.starts_with("//!") && (own.is_empty() && counts.is_empty() || own.end == start) {
                own = if own.is_empty() { start..end } else { own.start..end };
            } else if line.starts_with("///") {
                pending = Some(pending.map_or(start, |docs| docs.start)..end);
            } else if !line.starts_with("#[") {
                let docs = pending.take().unwrap_or(start..start);
                if let Some(item) = declared_by(line) {
                    let count: &mut usize = counts.entry(item.clone()).or_default();
                    self.docs.insert((item, *count), docs);
                    *count += 1;
                }
            }
        }
        self.docs.insert((String::new(), 0), own);
    }
}

/// As in `fn add`, for a line that begins an item.
fn declared_by(line: &str) -> Option<String> {
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let qualifiers = ["pub", "crate", "super", "async", "unsafe", "extern", "C"];
    let kind = words.find(|word| !qualifiers.contains(word)).filter(|word| ITEM_KINDS.contains(word))?;
    let name = words.find(|word| !qualifiers.contains(word) && *word != "fn")?;
    line.starts_with(char::is_alphabetic).then(|| format!("{kind} {name}"))
}

fn starts_with(tokens: &[Token], texts: &[&str]) -> bool {
    tokens.iter().map(|token| token.text).take(texts.len()).eq(texts.iter().copied())
}

/// How many tokens the attributes and doc comments before an item take, and whether one marks a test.
fn attributes(tokens: &[Token]) -> Option<(usize, bool)> {
    let mut length = 0;
    let mut is_test = false;
    loop {
        let rest = &tokens[length..];
        if starts_with(rest, &["#", "["]) {
            let group = &rest[1..=group_length(&rest[1..])?];
            is_test |= marks_a_test(group);
            length += 1 + group.len();
        } else if rest.first().is_some_and(|token| token.text.starts_with("///")) {
            length += 1;
        } else {
            return Some((length, is_test));
        }
    }
}

/// `group` is an attribute with its square brackets.
fn marks_a_test(group: &[Token]) -> bool {
    let words: Vec<_> = group.iter().skip(1).map(|token| token.text).collect();
    match words[..] {
        ["cfg", "(", "test" | "doctest", ")", ..] => true,
        ["cfg", "(", "all", "(", ..] => words
            .windows(3)
            .any(|run| matches!(run, [_, "(" | ",", "test"] if run[0] != "not" && run[0] != "any")),
        _ => {
            let name = words.iter().take_while(|word| !["(", "]", "="].contains(word)).last();
            name.is_some_and(|name| ["test", "rstest", "test_case"].contains(name))
        }
    }
}

fn after_visibility<'a, 'b>(tokens: &'a [Token<'b>]) -> Option<&'a [Token<'b>]> {
    if starts_with(tokens, &["pub", "("]) {
        Some(&tokens[1 + group_length(&tokens[1..])?..])
    } else {
        Some(&tokens[usize::from(starts_with(tokens, &["pub"]))..])
    }
}

/// Up to and with the bracket that closes the first token.
fn group_length(tokens: &[Token]) -> Option<usize> {
    let mut depth = 0;
    let closes = |token: &Token| {
        depth += token.depth_change();
        depth <= 0
    };
    Some(tokens.iter().position(closes)? + 1)
}

/// An item ends at a semicolon, or else with its braces, unless it is of a kind that always has a semicolon.
fn item_length(tokens: &[Token]) -> Option<usize> {
    let is_function = tokens.iter().take(4).any(|token| token.text == "fn");
    let needs_semicolon = ["use", "static", "type", "const"].contains(&tokens.first()?.text) && !is_function;
    let mut depth = 0;
    let ends = |token: &Token| {
        depth += token.depth_change();
        depth == 0 && (token.text == ";" || token.text == "}" && !needs_semicolon)
    };
    let length = tokens.iter().position(ends)? + 1;
    Some(length + usize::from(starts_with(&tokens[length..], &[";"])))
}

/// Words, literals, doc comments and single marks. Other comments are left out.
fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let length = token_length(rest, first).unwrap_or(rest.len());
        let is_doc = rest.starts_with("///") || rest.starts_with("//!");
        if is_doc || !(first.is_whitespace() || rest.starts_with("//") || rest.starts_with("/*")) {
            tokens.push(Token { text: &rest[..length], at });
        }
        at += length;
    }
    tokens
}

/// `None` if it runs to the end of the text.
fn token_length(text: &str, first: char) -> Option<usize> {
    match first {
        '/' if text.starts_with("//") => text.find('\n'),
        '/' if text.starts_with("/*") => comment_length(text.as_bytes()),
        '"' => quoted_length(text, '"'),
        // Otherwise it begins a lifetime.
        '\'' if text[1..].starts_with('\\') || text.chars().nth(2) == Some('\'') => quoted_length(text, '\''),
        _ if first.is_alphanumeric() || first == '_' => {
            let word = text.find(|c: char| !c.is_alphanumeric() && c != '_')?;
            let after_hashes = text[word..].trim_start_matches('#');
            if !["r", "br", "cr"].contains(&&text[..word]) || !after_hashes.starts_with('"') {
                return Some(word);
            }
            let opening = text.len() - after_hashes.len() + 1;
            let closing = format!("\"{}", &text[word..opening - 1]);
            Some(opening + text[opening..].find(&closing)? + closing.len())
        }
        _ => Some(first.len_utf8()),
    }
}

fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '\\') => _ = characters.next(),
            (at, found) if found == quote => return Some(at + 1),
            _ => {}
        }
    }
}

fn comment_length(text: &[u8]) -> Option<usize> {
    let mut depth = 1;
    let mut at = 2;
    while depth > 0 {
        let change = match text.get(at..at + 2)? {
            b"/*" => 1,
            b"*/" => -1,
            _ => 0,
        };
        depth += change;
        at += if change == 0 { 1 } else { 2 };
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file whose code has `CODE` in it, and whose tests have `TEST`.
    const FILE: &str = r###"//! ```
//! TEST
//! ```
#![allow(dead_code)]
use a::{b, CODE};
const BRACES: [&str; 2] = ["}", r#""{"#]; /* { /* nested */ } */
#[cfg(not(test))]
fn only_built<'a>(_: &'a u8) -> char { CODE; '}' }
impl A {
    /// Adds.
    /// ```
    /// TEST
    /// ```
    #[inline]
    pub const fn add() { CODE }
}
pub(crate) mod inner {
    fn f() { CODE }
    #[tokio::test(flavor = "x")]
    async fn alone() { TEST }
}
#[cfg(all(unix, test))]
mod tests { fn helper() { TEST } }
"###;

    #[test]
    fn a_graft_has_the_code_of_one_file_and_the_tests_of_the_other() {
        let version =
            |age: &str| FILE.replace("CODE", &format!("{age}_code")).replace("TEST", &format!("{age}_test"));
        let grafted = graft(&version("old"), &version("new")).unwrap();
        let counts =
            ["old_code", "new_test", "new_code", "old_test"].map(|word| grafted.matches(word).count());
        assert_eq!(counts, [4, 4, 0, 0], "{grafted}");
    }

    #[test]
    fn a_new_example_is_grafted_onto_an_item_that_had_no_docs() {
        let docs = "/// ```\n/// check();\n/// ```\n";
        assert_eq!(
            graft("pub fn a() { 1 }\n", &format!("{docs}pub fn a() {{ 2 }}\n")).unwrap(),
            format!("{docs}pub fn a() {{ 1 }}\n")
        );
    }

    #[test]
    fn a_module_that_is_declared_for_tests_holds_tests() {
        let modules = test_modules("src/a.rs", "mod b;\n#[cfg(test)]\nmod checks;").into_iter().collect();
        let found =
            ["src/a/checks.rs", "src/a/checks/c.rs", "src/a/b.rs"].map(|path| is_in_any(path, &modules));
        assert_eq!(found, [true, true, false]);
    }

    #[test]
    fn a_file_that_is_cut_anywhere_causes_no_panic() {
        let text = format!("{FILE}fn é() {{ '\\''; 'é' }}");
        for (at, _) in text.char_indices() {
            graft(&text[..at], &text[at..]);
            graft(&text, &text[..at]);
        }
        assert_eq!(graft(&"{".repeat(1 << 18), ""), None);
    }
}
