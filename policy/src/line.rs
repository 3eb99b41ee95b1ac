//! What is run for a command that `shell_allow` has allowed.
//!
//! The agent's line never reaches a shell. It is read here, by a grammar that has only words, and a new line
//! is written from the pieces. In that line all text is quoted, but for characters that can only name files.

use std::iter::Peekable;
use std::str::Chars;

/// Unquoted, these make globs, `{a,b}` lists and `~`, and are otherwise plain. None begins an evaluation.
const PATTERN_CHARACTERS: &str = "*?[]!^-{},~/_=:+@%";

/// Builtins that no program stands in for. Every other command is run as a program, since builtins such as
/// `test` and `printf` evaluate an argument that looks like an array's element.
const BUILTINS: [&str; 8] = ["cd", "type", "command", "kill", "ulimit", "time", "source", "."];

/// Why a line is not one plain command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NotPlain {
    #[error("it has a `$` other than in $NAME or ${{NAME}}; put it in single quotes if it is meant as text")]
    Expansion,
    #[error("it has a parenthesis outside quotes")]
    Parenthesis,
    #[error("a quote is not closed")]
    OpenQuote,
}

#[derive(Debug)]
enum Piece {
    /// Text that was quoted or escaped.
    Quoted(String),
    /// Text that was not.
    Bare(String),
    Variable {
        name: String,
        is_quoted: bool,
    },
}

#[derive(Debug, Default)]
struct Word(Vec<Piece>);

/// A line that runs the one command that `command` spells, and can run no other.
pub(crate) fn rewrite(command: &str) -> Result<String, NotPlain> {
    let words = words(command)?;
    let start = match words.first().map(|word| word.0.as_slice()) {
        Some([Piece::Bare(name)]) if BUILTINS.contains(&name.as_str()) => "",
        Some([Piece::Bare(text), ..]) if is_assignment(text) => "exec env ",
        _ => "exec ",
    };
    let words: Vec<_> = words.iter().map(Word::written).collect();
    Ok(format!("{start}{}", words.join(" ")))
}

fn words(command: &str) -> Result<Vec<Word>, NotPlain> {
    let mut rest = command.chars().peekable();
    let mut words = Vec::new();
    let mut word = Word::default();
    while let Some(character) = rest.next() {
        match character {
            ' ' | '\t' => words.push(std::mem::take(&mut word)),
            '#' if word.0.is_empty() => break,
            '(' | ')' => return Err(NotPlain::Parenthesis),
            '\\' => word.push(rest.next().unwrap_or('\\'), true),
            '\'' => word.read_single_quoted(&mut rest)?,
            '"' => word.read_double_quoted(&mut rest)?,
            '$' => word.read_dollar(&mut rest, false)?,
            _ => word.push(character, false),
        }
    }
    words.push(word);
    words.retain(|word| !word.0.is_empty());
    Ok(words)
}

impl Word {
    fn push(&mut self, character: char, is_quoted: bool) {
        match (self.0.last_mut(), is_quoted) {
            (Some(Piece::Quoted(text)), true) | (Some(Piece::Bare(text)), false) => text.push(character),
            (_, true) => self.0.push(Piece::Quoted(character.into())),
            (_, false) => self.0.push(Piece::Bare(character.into())),
        }
    }

    fn read_single_quoted(&mut self, rest: &mut Peekable<Chars>) -> Result<(), NotPlain> {
        self.0.push(Piece::Quoted(String::new()));
        loop {
            match rest.next().ok_or(NotPlain::OpenQuote)? {
                '\'' => return Ok(()),
                character => self.push(character, true),
            }
        }
    }

    fn read_double_quoted(&mut self, rest: &mut Peekable<Chars>) -> Result<(), NotPlain> {
        self.0.push(Piece::Quoted(String::new()));
        loop {
            match rest.next().ok_or(NotPlain::OpenQuote)? {
                '"' => return Ok(()),
                '\\' => self.push(rest.next_if(|next| "$\"\\`".contains(*next)).unwrap_or('\\'), true),
                '$' => self.read_dollar(rest, true)?,
                character => self.push(character, true),
            }
        }
    }

    /// Reads what follows a `$`: a variable's name, or nothing that a shell would expand.
    fn read_dollar(&mut self, rest: &mut Peekable<Chars>, is_quoted: bool) -> Result<(), NotPlain> {
        let has_brace = rest.next_if_eq(&'{').is_some();
        let name: String = std::iter::from_fn(|| rest.next_if(|next| is_name_character(*next))).collect();
        if is_name(&name) && (!has_brace || rest.next() == Some('}')) {
            self.0.push(Piece::Variable { name, is_quoted });
            return Ok(());
        }
        let begins_expansion =
            |next: &char| "([$?#@*!-".contains(*next) || !is_quoted && "'\"".contains(*next);
        if has_brace || !name.is_empty() || rest.peek().is_some_and(begins_expansion) {
            return Err(NotPlain::Expansion);
        }
        self.push('$', true);
        Ok(())
    }

    fn written(&self) -> String {
        let written = |piece: &Piece| match piece {
            Piece::Quoted(text) => quoted(text),
            Piece::Bare(text) => pattern(text),
            Piece::Variable { name, is_quoted: true } => format!("\"${{{name}}}\""),
            Piece::Variable { name, is_quoted: false } => format!("${{{name}}}"),
        };
        self.0.iter().map(written).collect()
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Unquoted text, with all escaped but what makes a pattern.
fn pattern(text: &str) -> String {
    let mut written = String::new();
    for part in text.split_inclusive(['{', '}']) {
        let is_sequence = written.ends_with('{') && part.strip_suffix('}').is_some_and(is_sequence);
        for character in part.chars() {
            if is_sequence || character.is_ascii_alphanumeric() || PATTERN_CHARACTERS.contains(character) {
                written.push(character);
            } else if character.is_ascii_graphic() {
                written.extend(['\\', character]);
            } else {
                written.extend(['\'', character, '\'']);
            }
        }
    }
    written
}

/// As in `1..9` and `a..f`. `Z..a` is none: it passes through a backslash, which would undo the next quote.
fn is_sequence(text: &str) -> bool {
    let kinds: [fn(&u8) -> bool; 3] = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    text.split_once("..").is_some_and(|(first, last)| {
        kinds.iter().any(|is_kind| first.as_bytes().iter().chain(last.as_bytes()).all(is_kind))
    })
}

fn is_assignment(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, _)| is_name(name))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
