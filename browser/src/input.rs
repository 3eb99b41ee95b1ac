//! Clicking, typing and pressing keys, with the events that a person's hands would cause.

use serde_json::{Value, json};

use crate::Reply;
use crate::session::{Session, is_overtaken};

/// Each with its Windows virtual key code.
const KEYS: [(&str, u8); 12] = [
    ("Enter", 13),
    ("Tab", 9),
    ("Escape", 27),
    ("Backspace", 8),
    ("ArrowUp", 38),
    ("ArrowDown", 40),
    ("ArrowLeft", 37),
    ("ArrowRight", 39),
    ("PageUp", 33),
    ("PageDown", 34),
    ("Home", 36),
    ("End", 35),
];
const ENTER: Key = Key(KEYS[0]);
const BACKSPACE: Key = Key(KEYS[3]);
/// Longer text is inserted in one piece, as a paste is.
const MAX_KEYSTROKES: usize = 100;

#[derive(Clone, Copy)]
pub(crate) struct Key((&'static str, u8));

impl Key {
    pub(crate) fn parse(name: &str) -> Reply<Self> {
        KEYS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(Self).ok_or_else(|| {
            format!(
                "{:?} cannot be pressed; the keys are {}",
                crate::line(name, 40),
                KEYS.map(|(name, _)| name).join(", ")
            )
        })
    }

    fn events(self) -> [Value; 2] {
        let (name, code) = self.0;
        key_events(
            json!({"key": name, "code": name, "windowsVirtualKeyCode": code}),
            if name == "Enter" { "\r" } else { "" },
        )
    }
}

fn key_events(key: Value, text: &str) -> [Value; 2] {
    let (mut down, mut up) = (key.clone(), key);
    down["type"] = if text.is_empty() { "rawKeyDown" } else { "keyDown" }.into();
    down["text"] = text.into();
    up["type"] = "keyUp".into();
    [down, up]
}

impl Session {
    pub(crate) async fn click(&self, selector: &str) -> Reply {
        self.begin_action();
        self.click_at(&self.helper("aim", json!([selector])).await?).await?;
        self.settle().await?;
        self.read_back().await
    }

    pub(crate) async fn type_text(&self, selector: &str, text: &str, submit: bool) -> Reply {
        self.begin_action();
        // A list or a date field takes no keystrokes that would mean the same in every locale.
        let point = self.helper("fill", json!([selector, text])).await?;
        if point != true {
            self.click_at(&point).await?;
            if self.helper("selectAll", json!([selector])).await? == true {
                self.dispatch("Input.dispatchKeyEvent", BACKSPACE.events()).await?;
            }
            if text.len() <= MAX_KEYSTROKES && text.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
                self.dispatch("Input.dispatchKeyEvent", text.chars().flat_map(keystroke)).await?;
            } else {
                self.dispatch("Input.insertText", [json!({"text": text})]).await?;
            }
        }
        if submit {
            self.dispatch("Input.dispatchKeyEvent", ENTER.events()).await?;
        }
        self.settle().await?;
        self.read_back().await
    }

    pub(crate) async fn press(&self, key: Key) -> Reply {
        self.begin_action();
        self.dispatch("Input.dispatchKeyEvent", key.events()).await?;
        self.settle().await?;
        self.read_back().await
    }

    async fn click_at(&self, point: &Value) -> Reply<()> {
        let event = |kind, button, buttons| json!({"type": kind, "x": point["x"], "y": point["y"], "button": button, "buttons": buttons, "clickCount": 1});
        let events = [
            event("mouseMoved", "none", 0),
            event("mousePressed", "left", 1),
            event("mouseReleased", "left", 0),
        ];
        self.dispatch("Input.dispatchMouseEvent", events).await
    }

    /// Sends all the events, and only then waits: alone, a move would wait for the next frame.
    async fn dispatch(&self, method: &str, events: impl IntoIterator<Item = Value>) -> Reply<()> {
        for reply in events.into_iter().map(|event| self.call(method, event)).collect::<Vec<_>>() {
            reply.await.map(drop).or_else(|error| if is_overtaken(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}

fn keystroke(c: char) -> [Value; 2] {
    // Punctuation's codes belong to other keys: that of `.` is Delete's.
    let code = if c == ' ' || c.is_ascii_alphanumeric() { u32::from(c.to_ascii_uppercase()) } else { 0 };
    key_events(json!({"key": c, "windowsVirtualKeyCode": code}), &c.to_string())
}
