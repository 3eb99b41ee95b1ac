//! Reading the page back as text, and waiting for an element.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::failure::explain_failure;
use crate::session::{Session, is_overtaken};
use crate::worlds::{Foreign, Found, MAX_FOREIGN_FRAMES, Search, World};
use crate::{Entry, Reply, Screen, cut, line};

const MAX_TEXT_CHARS: usize = 12_000;
const MAX_ELEMENTS: u64 = 80;
/// As JSON. With its cuts a read-back then fits one reply, so no later cut hides how to go on.
const MAX_BYTES: usize = 38_300;
const MAX_ELEMENT_BYTES: usize = 20_000;
/// An offset below this counts elements. From here on it counts the text.
const TEXT_OFFSET: u64 = 1_000_000;
/// How far into a foreign frame's text its later elements can be placed.
const FRAME_TEXT_ROOM: u64 = 200_000;
const MAX_FRAME_NOTES: usize = 5;
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);
/// How often a page may navigate under a reader.
const MAX_TRIES: usize = 5;

/// What `page/read.js` is asked for. Places in the text are in JavaScript's units.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Wanted {
    skip: u64,
    max_elements: u64,
    /// Without it, the text begins at the first element that is listed.
    text_from: Option<u64>,
    room: u64,
    /// What the foreign frames hold, by their keys.
    frames: Map<String, Value>,
}

#[derive(Deserialize)]
pub(crate) struct Heading {
    pub(crate) title: String,
    pub(crate) address: String,
    /// The document's width, which is more than the screen's if it scrolls sideways.
    pub(crate) width: u32,
}

/// What `page/read.js` returns.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    heading: Heading,
    /// A line for each.
    elements: String,
    /// Where each is in the text.
    places: String,
    has_more_elements: bool,
    text: String,
    text_from: u64,
    /// The foreign frames that it met, and has not been given.
    frames: Vec<Foreign>,
    /// How many elements the selector matches.
    matches: u64,
}

impl Wanted {
    fn at(offset: u64) -> Self {
        // An emoji takes two of JavaScript's characters.
        let room = 2 * MAX_TEXT_CHARS as u64 + 2;
        let all = Self { skip: 0, max_elements: MAX_ELEMENTS, text_from: Some(0), room, frames: Map::new() };
        match offset {
            0 => all,
            1..TEXT_OFFSET => Self { skip: offset, text_from: None, ..all },
            _ => Self { max_elements: 0, text_from: Some(offset - TEXT_OFFSET), ..all },
        }
    }

    /// All of a frame that could fall within what is wanted of the document around it.
    fn of_frame(&self) -> Self {
        Self {
            skip: 0,
            max_elements: self.skip + self.max_elements + 1,
            text_from: Some(0),
            room: self.room.saturating_add(self.text_from.unwrap_or(FRAME_TEXT_ROOM)),
            frames: Map::new(),
        }
    }
}

impl Session {
    pub(crate) async fn read_back(&self) -> Reply {
        self.read_part(None, 0).await
    }

    pub(crate) async fn read_part(&self, selector: Option<&str>, offset: u64) -> Reply {
        let wanted = Wanted::at(offset);
        let mut reading = self.despite_navigation(|| self.read(selector, &wanted)).await?;
        self.take_heading(&mut reading.heading);
        let errors = self.journal().errors_waiting();
        let mut state = self.state();
        let page = &state.page;
        if let Some(failure) = &page.failure {
            return Err(explain_failure(&page.url, failure, page.status));
        }
        if page.is_from_proxy {
            return Err(format!("{} did not load: {}", page.url, cut(reading.text.trim(), 1000).0));
        }
        let Heading { title, address, width } = &reading.heading;
        let mut lines = vec![format!("Title: {title}"), format!("Address: {address}")];
        if state.screen != Screen::default() {
            lines.push(format!("Screen: {}", state.screen));
            if *width > state.screen.width {
                lines.push(format!("Note: the page is {width} pixels wide, and does not fit the screen"));
            }
        }
        if page.status >= 400 {
            lines.push(format!("Note: the server answered {}", page.status));
        }
        lines.extend(state.notes.drain(..).map(|note| format!("Note: {note}")));
        for Foreign { address, selector, .. } in reading.frames.iter().take(MAX_FRAME_NOTES) {
            let frame = line(&format!("{address} ({selector})"), 300);
            lines.push(format!("Note: a frame did not load, or cannot be read: {frame}"));
        }
        if reading.matches > 1 {
            lines.push(format!(
                "Note: {} elements match, and this is the first that is shown",
                reading.matches
            ));
        }
        if errors > 0 {
            let plural = if errors == 1 { "" } else { "s" };
            lines.push(format!("Console: {errors} error{plural} waiting; browser_console shows them"));
        }
        let bytes = lines.iter().flat_map(|line| line.chars()).map(size_as_json).sum();
        lines.extend(reading.body(&wanted, selector.is_some(), bytes));
        Ok(lines.join("\n"))
    }

    /// The page's title and address.
    pub(crate) async fn heading(&self) -> Reply<Heading> {
        let top = World::default();
        let mut heading = parse(self.despite_navigation(|| self.helper(&top, "heading", json!([]))).await?)?;
        self.take_heading(&mut heading);
        Ok(heading)
    }

    /// Bounds a heading, and logs its title if that is new.
    fn take_heading(&self, heading: &mut Heading) {
        heading.title = line(&heading.title, 300);
        heading.address = line(&heading.address, 2000);
        let title = heading.title.clone();
        let page = &mut self.state().page;
        if page.failure.is_none() && page.title.replace(title.clone()).as_ref() != Some(&title) {
            self.journal().record(Entry::Title { url: page.url.clone(), title });
        }
    }

    async fn read(&self, selector: Option<&str>, wanted: &Wanted) -> Reply<Reading> {
        let found = self.helper_at("read", selector, &json!(wanted)).await?;
        let is_in_frame = found.world.outer.is_some();
        let mut frames_left = MAX_FOREIGN_FRAMES;
        let mut reading = self.with_frames(found, wanted.clone(), &mut frames_left).await?;
        if is_in_frame {
            reading.heading = parse(self.helper(&World::default(), "heading", json!([])).await?)?;
        }
        Ok(reading)
    }

    /// Reads the foreign frames that a first reading met, and then reads again with each in its place.
    /// The frames of the result are those that could not be read.
    async fn with_frames(&self, first: Found, mut wanted: Wanted, frames_left: &mut usize) -> Reply<Reading> {
        let reading: Reading = parse(first.value)?;
        let mut unread = Vec::new();
        for frame in &reading.frames {
            let Some(left) = frames_left.checked_sub(1) else { break };
            *frames_left = left;
            let inner = Box::pin(self.read_frame(&first.world, frame, wanted.of_frame(), frames_left)).await;
            if let Some(inner) = inner {
                let content = json!({"elements": inner.elements, "places": inner.places, "text": inner.text});
                wanted.frames.insert(frame.key.to_string(), content);
                unread.extend(inner.frames);
            }
        }
        if wanted.frames.is_empty() {
            return Ok(reading);
        }
        let mut reading: Reading =
            parse(self.helper(&first.world, "read", json!([first.selector, wanted])).await?)?;
        reading.frames.extend(unread);
        Ok(reading)
    }

    async fn read_frame(
        &self,
        outer: &World,
        frame: &Foreign,
        wanted: Wanted,
        frames_left: &mut usize,
    ) -> Option<Reading> {
        let world = self.enter(outer, frame).await.ok()?;
        let value = self.helper(&world, "read", json!([null, wanted])).await.ok()?;
        let first = Found { world, selector: None, value };
        let reading = self.with_frames(first, wanted, frames_left).await.ok()?;
        (!reading.heading.address.starts_with("chrome-error:")).then_some(reading)
    }

    pub(crate) async fn wait(&self, selector: Option<&str>, ms: Option<u64>) -> Reply {
        let asked = ms.map_or(LONGEST_WAIT, Duration::from_millis);
        let limit = asked.min(LONGEST_WAIT);
        if asked > limit {
            self.state().note(format!("a wait lasts {} s at most", LONGEST_WAIT.as_secs()));
        }
        let began = Instant::now();
        match selector {
            None if ms.is_none() => return Err("give a selector to wait for, or a time in ms".to_owned()),
            None => tokio::time::sleep(limit).await,
            Some(selector) => {
                let visible = json!({});
                let look = || self.search("lookFor", Some(selector), &visible);
                while let Search::Missing(_) = self.despite_navigation(look).await? {
                    if began.elapsed() >= limit {
                        return Err(format!(
                            "no visible element matched {selector} within {} ms",
                            limit.as_millis()
                        ));
                    }
                    tokio::time::sleep(POLL).await;
                }
            }
        }
        self.read_back().await
    }

    async fn despite_navigation<T, F: Future<Output = Reply<T>>>(&self, work: impl Fn() -> F) -> Reply<T> {
        for _ in 0..MAX_TRIES {
            self.finish_navigation().await?;
            match work().await {
                Err(error) if is_overtaken(&error) => {}
                result => return result,
            }
        }
        Err("the page keeps navigating, and cannot be read; open another".to_owned())
    }
}

impl Reading {
    /// The elements and the text, each with a cut that says how to go on. `bytes` of the reply are taken.
    fn body(&self, wanted: &Wanted, is_part: bool, mut bytes: usize) -> Vec<String> {
        let whole = if is_part { "this part" } else { "the page" };
        let call = if is_part { "browser_read with the same selector and" } else { "browser_read with" };
        let mut lines = Vec::new();
        if wanted.max_elements > 0 {
            lines.push("Elements:".to_owned());
            let mut next = wanted.skip;
            let mut has_more = self.has_more_elements;
            for element in self.elements.lines() {
                let element = format!("  {}", line(element, MAX_ELEMENT_BYTES / 4));
                let size = element.chars().map(size_as_json).sum::<usize>();
                if next > wanted.skip && bytes + size > MAX_ELEMENT_BYTES {
                    has_more = true;
                    break;
                }
                bytes += size;
                next += 1;
                lines.push(element);
            }
            if has_more {
                lines.push(format!(
                    "  [cut: {whole} has more than {next} elements] {call} offset {next} lists the next"
                ));
            } else if next == wanted.skip && next > 0 {
                lines.push(format!("  [{whole} has no more than {next} elements]"));
            }
        }
        let mut text = String::new();
        for character in self.text.chars().take(MAX_TEXT_CHARS) {
            bytes += size_as_json(character);
            if bytes > MAX_BYTES {
                break;
            }
            text.push(character);
        }
        let next = TEXT_OFFSET + self.text_from + text.encode_utf16().count() as u64;
        let is_cut = text.len() < self.text.len();
        let more = match self.text_from {
            0 => format!("more than {} characters of text", text.chars().count()),
            _ => "more text".to_owned(),
        };
        lines.extend(["Text:".to_owned(), text]);
        if is_cut {
            lines.push(format!("[cut: {whole} has {more}] {call} offset {next} gives the next"));
        }
        lines
    }
}

fn size_as_json(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' => 6,
        _ => character.len_utf8(),
    }
}

fn parse<T: serde::de::DeserializeOwned>(value: Value) -> Reply<T> {
    serde_json::from_value(value).map_err(|why| format!("the page could not be read: {why}"))
}
