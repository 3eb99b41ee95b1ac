//! A US keyboard: the names of its keys, and the events of a key or a chord.

use chromiumoxide_cdp::cdp::browser_protocol::input::DispatchKeyEventParams;
use chromiumoxide_cdp::cdp::browser_protocol::input::DispatchKeyEventType::{KeyDown, KeyUp, RawKeyDown};

use crate::{Reply, line};

// The bits of an event's `modifiers`.
const ALT: i64 = 1;
const CONTROL: i64 = 2;
const META: i64 = 4;
const SHIFT: i64 = 8;

/// Each with its bit, and its Windows virtual key code.
const MODIFIERS: [(&str, i64, u8); 4] =
    [("Control", CONTROL, 17), ("Shift", SHIFT, 16), ("Alt", ALT, 18), ("Meta", META, 91)];

/// Each with its Windows virtual key code.
const NAMED: [(&str, u8); 20] = [
    ("Enter", 13),
    ("Tab", 9),
    ("Escape", 27),
    ("Backspace", 8),
    ("Delete", 46),
    ("Insert", 45),
    ("ArrowUp", 38),
    ("ArrowDown", 40),
    ("ArrowLeft", 37),
    ("ArrowRight", 39),
    ("PageUp", 33),
    ("PageDown", 34),
    ("Home", 36),
    ("End", 35),
    ("ContextMenu", 93),
    ("CapsLock", 20),
    ("NumLock", 144),
    ("ScrollLock", 145),
    ("Pause", 19),
    ("PrintScreen", 44),
];

/// Each with what it types alone and with Shift, and its Windows virtual key code.
const PUNCTUATION: [(&str, char, char, u8); 12] = [
    ("Space", ' ', ' ', 32),
    ("Semicolon", ';', ':', 186),
    ("Equal", '=', '+', 187),
    ("Comma", ',', '<', 188),
    ("Minus", '-', '_', 189),
    ("Period", '.', '>', 190),
    ("Slash", '/', '?', 191),
    ("Backquote", '`', '~', 192),
    ("BracketLeft", '[', '{', 219),
    ("Backslash", '\\', '|', 220),
    ("BracketRight", ']', '}', 221),
    ("Quote", '\'', '"', 222),
];
const SHIFTED_DIGITS: &str = ")!@#$%^&*(";

const OTHER_NAMES: [(&str, &str); 14] = [
    ("Ctrl", "Control"),
    ("ControlOrMeta", "Control"),
    ("Cmd", "Meta"),
    ("Command", "Meta"),
    ("Option", "Alt"),
    ("Esc", "Escape"),
    ("Return", "Enter"),
    ("Del", "Delete"),
    ("Up", "ArrowUp"),
    ("Down", "ArrowDown"),
    ("Left", "ArrowLeft"),
    ("Right", "ArrowRight"),
    ("Spacebar", "Space"),
    ("Plus", "+"),
];

/// One key, as a `KeyboardEvent` describes it.
#[derive(Clone, Debug, Default)]
struct Key {
    name: String,
    code: String,
    windows_code: u8,
    /// What it types.
    text: String,
    /// What it types with Shift, if it is a character's key.
    shifted: Option<char>,
    /// The modifier that it is, or that typing it takes.
    modifiers: i64,
}

/// A key, with the modifiers that are held down around it.
#[derive(Debug)]
pub(crate) struct Chord {
    held: Vec<Key>,
    key: Key,
}

impl Chord {
    pub(crate) fn parse(text: &str) -> Reply<Self> {
        Self::parse_known(text).ok_or_else(|| {
            format!(
                "{:?} cannot be pressed. A key is one character, Space, F1 to F24, or one of {}. \
                 Control+, Shift+, Alt+ and Meta+ may come before it. browser_type types text",
                line(text, 40),
                NAMED.map(|(name, _)| name).join(", ")
            )
        })
    }

    fn parse_known(text: &str) -> Option<Self> {
        let mut held: Vec<Key> = Vec::new();
        let mut rest = text;
        while let Some((name, after)) = rest.split_once('+').filter(|(name, _)| !name.is_empty()) {
            let modifier = Key::modifier(usual_name(name))?;
            if held.iter().any(|key| key.name == modifier.name) {
                return None;
            }
            held.push(modifier);
            rest = after;
        }
        let mut key = Key::parse(usual_name(rest))?;
        let modifiers = modifiers_of(&held);
        if let Some(shifted) = key.shifted.filter(|_| modifiers & SHIFT != 0) {
            key = Key::typing(shifted);
        } else if modifiers != 0 && key.code.starts_with("Key") {
            // People write Control+A, and mean no Shift by it.
            key = Key::typing(char::from(key.windows_code).to_ascii_lowercase());
        }
        Some(Self { held, key })
    }

    /// The key that types `character`.
    pub(crate) fn typing(character: char) -> Self {
        Self { held: Vec::new(), key: Key::typing(character) }
    }

    /// Each key going down in turn, and then up in the opposite order.
    pub(crate) fn events(&self) -> Vec<DispatchKeyEventParams> {
        let mut downs = Vec::new();
        let mut ups = Vec::new();
        let mut before = 0;
        for key in self.held.iter().chain([&self.key]) {
            let during = before | key.modifiers;
            let is_modifier = Key::modifier(&key.name).is_some();
            let up = DispatchKeyEventParams {
                key: Some(key.name.clone()),
                code: Some(key.code.clone()),
                windows_virtual_key_code: Some(key.windows_code.into()),
                modifiers: Some(if is_modifier { before } else { during }),
                ..DispatchKeyEventParams::new(KeyUp)
            };
            let types = !key.text.is_empty() && during & !SHIFT == 0;
            downs.push(DispatchKeyEventParams {
                r#type: if types { KeyDown } else { RawKeyDown },
                text: types.then(|| key.text.clone()),
                modifiers: Some(during),
                ..up.clone()
            });
            ups.push(up);
            before = during;
        }
        downs.into_iter().chain(ups.into_iter().rev()).collect()
    }
}

impl Key {
    fn parse(name: &str) -> Option<Self> {
        if let Ok(character) = name.parse::<char>() {
            return (!character.is_control()).then(|| Self::typing(character));
        }
        if let Some((name, windows_code)) = NAMED.into_iter().find(|key| key.0.eq_ignore_ascii_case(name)) {
            let text = if name == "Enter" { "\r" } else { "" };
            return Some(Self { text: text.to_owned(), ..Self::named(name, windows_code) });
        }
        if let Some(number @ 1..=24) = name.strip_prefix(['F', 'f']).and_then(|rest| rest.parse::<u8>().ok())
        {
            return Some(Self::named(&format!("F{number}"), 111 + number));
        }
        // A character's key by its code, as in `Space` or `KeyA`.
        let mut plain = (' '..='~').map(Self::typing).filter(|key| key.modifiers == 0);
        Self::modifier(name).or_else(|| plain.find(|key| key.code.eq_ignore_ascii_case(name)))
    }

    fn named(name: &str, windows_code: u8) -> Self {
        Self { name: name.to_owned(), code: name.to_owned(), windows_code, ..Self::default() }
    }

    fn modifier(name: &str) -> Option<Self> {
        let (name, bit, windows_code) = MODIFIERS.into_iter().find(|key| key.0.eq_ignore_ascii_case(name))?;
        Some(Self { code: format!("{name}Left"), modifiers: bit, ..Self::named(name, windows_code) })
    }

    fn typing(character: char) -> Self {
        let key = Self { name: character.to_string(), text: character.to_string(), ..Self::default() };
        let letters = (b'A'..=b'Z').map(|code| (code.to_ascii_lowercase().into(), code.into(), code));
        let digits = (b'0'..).zip(SHIFTED_DIGITS.chars()).map(|(code, shifted)| (code.into(), shifted, code));
        let punctuation = PUNCTUATION.into_iter().map(|(_, plain, shifted, code)| (plain, shifted, code));
        let mut all = letters.chain(digits).chain(punctuation);
        let Some((plain, shifted, windows_code)) = all.find(|key| key.0 == character || key.1 == character)
        else {
            return key;
        };
        let code = match PUNCTUATION.into_iter().find(|key| key.3 == windows_code) {
            Some((code, ..)) => code.to_owned(),
            None if plain.is_ascii_digit() => format!("Digit{plain}"),
            None => format!("Key{shifted}"),
        };
        let modifiers = if character == plain { 0 } else { SHIFT };
        Self { code, windows_code, shifted: Some(shifted), modifiers, ..key }
    }
}

fn usual_name(name: &str) -> &str {
    OTHER_NAMES.into_iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map_or(name, |names| names.1)
}

fn modifiers_of(keys: &[Key]) -> i64 {
    keys.iter().fold(0, |bits, key| bits | key.modifiers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_chord_gives_its_key() {
        for (text, name, code, held) in [
            ("ctrl+A", "a", "KeyA", CONTROL),
            ("Control+Shift+k", "K", "KeyK", CONTROL | SHIFT),
            ("Control++", "+", "Equal", CONTROL),
            ("+", "+", "Equal", 0),
            ("Shift+1", "!", "Digit1", SHIFT),
            ("space", " ", "Space", 0),
            ("KeyZ", "z", "KeyZ", 0),
            ("Cmd+esc", "Escape", "Escape", META),
            ("f12", "F12", "F12", 0),
            ("Alt", "Alt", "AltLeft", 0),
            ("é", "é", "", 0),
        ] {
            let chord = Chord::parse(text).unwrap();
            assert_eq!((&*chord.key.name, &*chord.key.code, modifiers_of(&chord.held)), (name, code, held));
        }
    }

    #[test]
    fn what_is_no_chord_is_refused() {
        for text in ["", "hello", "a+b", "Control+", "Alt+Alt+a", "F0", "F255", "\n", "++"] {
            assert!(Chord::parse(text).unwrap_err().contains("cannot be pressed"), "{text:?}");
        }
    }
}
