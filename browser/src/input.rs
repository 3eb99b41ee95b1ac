//! Clicking, typing and pressing keys, with the events that a person's hands would cause.

use chromiumoxide_cdp::cdp::browser_protocol::input::DispatchKeyEventType::{KeyDown, KeyUp, RawKeyDown};
use chromiumoxide_cdp::cdp::browser_protocol::input::DispatchMouseEventType::{
    MouseMoved, MousePressed, MouseReleased,
};
use chromiumoxide_cdp::cdp::browser_protocol::input::{
    DispatchKeyEventParams, DispatchMouseEventParams, InsertTextParams, MouseButton,
};
use chromiumoxide_types::Command;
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

    fn events(self) -> [DispatchKeyEventParams; 2] {
        let (name, code) = self.0;
        key_events(name, Some(name), code.into(), if name == "Enter" { "\r" } else { "" })
    }
}

/// A key going down, which types `text`, and then up.
fn key_events(key: &str, code: Option<&str>, windows_code: u32, text: &str) -> [DispatchKeyEventParams; 2] {
    let mut up = DispatchKeyEventParams::new(KeyUp);
    up.key = Some(key.to_owned());
    up.code = code.map(str::to_owned);
    up.windows_virtual_key_code = Some(windows_code.into());
    let kind = if text.is_empty() { RawKeyDown } else { KeyDown };
    [DispatchKeyEventParams { r#type: kind, text: Some(text.to_owned()), ..up.clone() }, up]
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
                self.dispatch(BACKSPACE.events()).await?;
            }
            if text.len() <= MAX_KEYSTROKES && text.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
                self.dispatch(text.chars().flat_map(keystroke)).await?;
            } else {
                self.dispatch([InsertTextParams::new(text)]).await?;
            }
        }
        if submit {
            self.dispatch(ENTER.events()).await?;
        }
        self.settle().await?;
        self.read_back().await
    }

    pub(crate) async fn press(&self, key: Key) -> Reply {
        self.begin_action();
        self.dispatch(key.events()).await?;
        self.settle().await?;
        self.read_back().await
    }

    async fn click_at(&self, point: &Value) -> Reply<()> {
        let (x, y) =
            point["x"].as_f64().zip(point["y"].as_f64()).ok_or("the element has no place to click")?;
        let event = |kind, button, buttons| DispatchMouseEventParams {
            button: Some(button),
            buttons: Some(buttons),
            click_count: Some(1),
            ..DispatchMouseEventParams::new(kind, x, y)
        };
        let moved = event(MouseMoved, MouseButton::None, 0);
        let pressed = event(MousePressed, MouseButton::Left, 1);
        self.dispatch([moved, pressed, event(MouseReleased, MouseButton::Left, 0)]).await
    }

    /// Sends all the events, and only then waits: alone, a move would wait for the next frame.
    async fn dispatch(&self, events: impl IntoIterator<Item = impl Command>) -> Reply<()> {
        for reply in events.into_iter().map(|event| self.call(event)).collect::<Vec<_>>() {
            match reply.await {
                Err(error) if !is_overtaken(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

fn keystroke(c: char) -> [DispatchKeyEventParams; 2] {
    // Punctuation's codes belong to other keys: that of `.` is Delete's.
    let code = if c == ' ' || c.is_ascii_alphanumeric() { u32::from(c.to_ascii_uppercase()) } else { 0 };
    key_events(&c.to_string(), None, code, &c.to_string())
}
