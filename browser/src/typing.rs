//! Typing and pressing keys, with the events that a person's hands would cause.

use chromiumoxide_cdp::cdp::browser_protocol::input::InsertTextParams;
use serde_json::{Value, json};

use crate::keys::Chord;
use crate::session::Session;
use crate::{Content, Reply};

/// Longer text is inserted in one piece, as a paste is.
const MAX_KEYSTROKES: usize = 100;

impl Session {
    pub(crate) async fn fill(&self, selector: Option<&str>, content: Content, submit: bool) -> Reply {
        self.begin_action();
        self.record_action("type", selector.unwrap_or("the focus"), None);
        match content {
            Content::Text(text) => self.type_text(selector, &text).await?,
            Content::Options(options) => drop(self.helper_at("fill", selector, &json!(options)).await?),
            Content::Files(files) => self.upload(selector, files).await?,
            Content::Unchanged => drop(self.helper_at("giveFocus", selector, &Value::Null).await?),
        }
        if submit {
            self.dispatch(Chord::parse("Enter")?.events()).await?;
        }
        self.settle().await?;
        self.read_back().await
    }

    pub(crate) async fn press(&self, name: &str, chord: &Chord) -> Reply {
        self.begin_action();
        self.record_action("press", name, None);
        self.dispatch(chord.events()).await?;
        self.settle().await?;
        // Nothing else in a read-back shows where a key has taken the focus.
        if let Ok(found) = self.helper_at("giveFocus", None, &Value::Null).await
            && let Some(element) = found.value.as_str()
        {
            self.state().note(format!("the focus is on {element}"));
        }
        self.read_back().await
    }

    async fn type_text(&self, selector: Option<&str>, text: &str) -> Reply<()> {
        let field = self.helper_at("fill", selector, &json!(text)).await?;
        match field.value.as_str() {
            // A list or a date field takes no keystrokes that would mean the same in every locale.
            Some("set") => return Ok(()),
            Some("at the caret") => {}
            Some(_) => self.state().note("no field has the focus, so the keys went to the page".to_owned()),
            None => {
                self.click_at(self.point_on_screen(&field).await?).await?;
                if self.helper(&field.world, "selectAll", json!([field.selector])).await? == true {
                    self.dispatch(Chord::parse("Backspace")?.events()).await?;
                }
            }
        }
        if text.len() <= MAX_KEYSTROKES && text.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
            let events: Vec<_> = text.chars().flat_map(|c| Chord::typing(c).events()).collect();
            self.dispatch(events).await
        } else {
            self.dispatch([InsertTextParams::new(text)]).await
        }
    }
}
