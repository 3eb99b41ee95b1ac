//! `report.html`: one file, with no script and nothing to load, in which all that is quoted stays text.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use base64::Engine;
use jern_json::Raw;
use minijinja::HtmlEscape;
use serde::Serialize;
use serde_json::{Value, json};

use crate::words::clip;
use crate::{Error, Event, Folder, Line, Receipt, plural, terminal_text};

const MAX_MOMENTS: usize = 12_000;
/// A browser lays out only the groups of rows that are in view.
const GROUP_ROWS: usize = 100;
const LONGEST_DETAIL: usize = 3000;
/// Past this much detail in all, the timeline goes on with headlines alone.
const MAX_DETAIL_BYTES: usize = 4 << 20;
const MAX_DIFF_BYTES: u64 = 512 << 10;
const MAX_BROWSER_LINES: usize = 300;
const MAX_PICTURE_BYTES: u64 = 2 << 20;
const MAX_PICTURES: usize = 60;

/// One row of the timeline.
#[derive(Serialize)]
struct Moment {
    time: String,
    kind: &'static str,
    title: String,
    detail: String,
}

#[derive(Default)]
struct Story {
    task: Option<String>,
    summary: Option<String>,
    moments: Vec<Moment>,
    omitted: u64,
    detail_bytes: usize,
    /// The row of each tool call that has no result yet.
    open_calls: HashMap<u64, usize>,
    pictures: Vec<Value>,
}

impl Folder {
    /// Writes `report.html` from `receipt` and the folder's files.
    pub fn write_report(&self, receipt: &Receipt) -> Result<(), Error> {
        let mut story = Story::default();
        self.skim_trace(|line| story.add(line, self))?;
        let (browser, checks) = (&receipt.browser, &receipt.verification.browser);
        let traffic = [
            ("agent", &receipt.network.traffic),
            ("setup", &receipt.setup.traffic),
            ("verification", &receipt.verification.traffic),
        ];
        let hosts = traffic.iter().flat_map(|(phase, traffic)| {
            let names: std::collections::BTreeSet<_> =
                traffic.contacts.keys().chain(traffic.refused.keys()).collect();
            names.into_iter().map(move |host| {
                json!([
                    host,
                    phase,
                    traffic.contacts.get(host).unwrap_or(&0),
                    traffic.refused.get(host).unwrap_or(&0)
                ])
            })
        });
        let context = json!({
            "receipt": receipt,
            "proof": receipt.proof().map(|proof| crate::report_proof::context(proof, self)),
            "rows": receipt.rows().into_iter().map(|(label, text)| (label, terminal_text(&text))).collect::<Vec<_>>(),
            "task": story.task,
            "summary": story.summary,
            "omitted": story.omitted,
            "patches": [["Changes", self.diff_lines(Self::PATCH)], ["Left out", self.diff_lines(Self::LEFT_OUT_PATCH)]],
            "hosts": hosts.collect::<Value>(),
            "browser_fact": format!("browser: {}, {}", plural(browser.pages, "page"), plural(browser.screenshots, "screenshot")),
            "checks_fact": (checks.pages > 0).then(|| format!("verification: {}, {}", plural(checks.pages, "page"), plural(checks.screenshots, "screenshot"))),
            "browser_log": self.browser_lines(),
            "pictures": story.pictures,
        });
        let context = minijinja::context! { groups => in_groups(story.moments), ..minijinja::Value::from_serialize(context) };
        self.replace(Self::REPORT, |file| render(context, file).map_err(Error::at(&self.file(Self::REPORT))))
    }

    /// Each line with its class.
    fn diff_lines(&self, name: &str) -> Value {
        let bytes = self.read(name, MAX_DIFF_BYTES).unwrap_or_default();
        let classes = [
            ("diff --git", "file"),
            ("+++ ", ""),
            ("--- ", ""),
            ("@@", "hunk"),
            ("+", "added"),
            ("-", "removed"),
        ];
        let classed = |line: &str| {
            json!([
                classes.iter().find(|(start, _)| line.starts_with(start)).map_or("", |(_, class)| class),
                line
            ])
        };
        let cut = (bytes.len() as u64 == MAX_DIFF_BYTES)
            .then(|| json!(["hunk", format!("[cut: {name} has the rest]")]));
        String::from_utf8_lossy(&bytes).lines().map(classed).chain(cut).collect()
    }

    /// The pages with their titles, and what went wrong on them.
    fn browser_lines(&self) -> Vec<Value> {
        let bytes = self.read(Self::BROWSER_LOG, 8 << 20).unwrap_or_default();
        let mut lines: Vec<Value> = Vec::new();
        for entry in
            bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok())
        {
            match entry["event"].as_str().unwrap_or_default() {
                "title" => {
                    if let Some(page) = lines.iter_mut().rfind(|line| line["event"] == "page") {
                        page["title"] = entry["title"].clone();
                    }
                }
                _ if lines.len() == MAX_BROWSER_LINES => break,
                "page" | "exception" | "request-failed" | "error-response" => lines.push(entry),
                "console" if entry["level"] == "error" => lines.push(entry),
                _ => {}
            }
        }
        lines
    }
}

/// The engine's form of a row is several times its size, so it is made a group at a time.
fn in_groups(moments: Vec<Moment>) -> minijinja::Value {
    minijinja::Value::make_object_iterable(moments, |moments| {
        Box::new(moments.chunks(GROUP_ROWS).map(minijinja::Value::from_serialize))
    })
}

fn render(context: minijinja::Value, to: impl Write) -> io::Result<()> {
    let mut engine = minijinja::Environment::new();
    engine.add_filter("one_line", |text: &str| terminal_text(text));
    // All text passes through here, so none can hide or reorder what is around it.
    // The engine's own escaping takes slashes too, which HTML does not need, and which hides paths from a search.
    engine.set_formatter(|page, state, value| match value.as_str().filter(|_| !value.is_safe()) {
        Some(text) => Ok(page.write_str(&HtmlEscape(&visible(text)).to_string().replace("&#x2f;", "/"))?),
        None => minijinja::escape_formatter(page, state, value),
    });
    let mut page = BufWriter::new(to);
    let template = engine.template_from_named_str(Folder::REPORT, include_str!("report.html"));
    template
        .and_then(|template| template.render_captured_to(context, &mut page))
        .map_err(io::Error::other)?;
    page.flush()
}

impl Story {
    fn add(&mut self, Line { ts, event, .. }: Line, folder: &Folder) {
        let (kind, title, detail) = match event {
            Event::RunStarted(started) => {
                return self.task = started.task.map(|task| clip(&task, LONGEST_DETAIL));
            }
            Event::AgentSummary { text } => {
                return self.summary = Some(clip(&text, 4 * LONGEST_DETAIL));
            }
            Event::BrowserScreenshot { file, url, title, .. } => {
                return self.add_picture(folder, &file, &url, &title);
            }
            Event::PolicyDecision { id, call, decision, .. } => {
                if let Some(moment) = self.open_calls.get(&id).and_then(|row| self.moments.get_mut(*row)) {
                    moment.title = headline(call.trim_start_matches("mcp__jern__"));
                    moment.kind = if decision == "allow" { "tool" } else { "refused" };
                }
                return;
            }
            Event::ToolResult { id, result } => {
                let reply = self.detail(&result.content);
                let moment = self.open_calls.remove(&id).and_then(|row| self.moments.get_mut(row));
                if let Some(moment) = moment.filter(|_| !reply.is_empty()) {
                    moment.detail += &format!("\n\n{reply}");
                }
                return;
            }
            Event::ToolCall { id, call } => {
                self.open_calls.insert(id, self.moments.len());
                ("tool", call.name, format!("{:#}", call.input))
            }
            Event::Phase { name } => ("phase", format!("{name:?}"), String::new()),
            Event::LlmResponse(reply) => {
                let tokens = reply.response.usage.map_or(format!("status {}", reply.status), |usage| {
                    format!("{} tokens counted", usage.counted)
                });
                (
                    "model",
                    format!("turn {}: {}, {tokens}", reply.id, reply.model.unwrap_or_default()),
                    said_in(&reply.response.body),
                )
            }
            Event::LlmRefused { why } | Event::PushFailed { why } | Event::LimitExceeded { why, .. } => {
                ("refused", why, String::new())
            }
            Event::NetworkRefused { host, count, why, .. } => {
                ("refused", format!("{host} ×{count}"), why.unwrap_or_default())
            }
            Event::SetupOutput { command, output } => ("setup", command, output),
            Event::CheckStep { check, step, reply } => {
                ("check", format!("{check}: {}", step.map_or("output".to_owned(), |step| step.name)), reply)
            }
            Event::Question { question, answer } => {
                ("asked", question, answer.unwrap_or_else(|| "Nobody answered.".to_owned()))
            }
            Event::Pushed(to) => ("pushed", format!("{} to {}", to.commit, to.branch), String::new()),
            _ => return,
        };
        if self.moments.len() == MAX_MOMENTS {
            return self.omitted += 1;
        }
        let moment = Moment {
            time: ts.get(11..19).unwrap_or_default().to_owned(),
            kind,
            title: headline(&title),
            detail: self.detail(&detail),
        };
        self.moments.push(moment);
    }

    fn detail(&mut self, text: &str) -> String {
        let text =
            if self.detail_bytes < MAX_DETAIL_BYTES { clip(text, LONGEST_DETAIL) } else { String::new() };
        self.detail_bytes += text.len();
        text
    }

    fn add_picture(&mut self, folder: &Folder, file: &str, url: &str, title: &str) {
        // A fetched trace may name any file.
        let is_shown =
            self.pictures.len() < MAX_PICTURES && folder.screenshots().iter().any(|name| name == file);
        if let Some(jpeg) = is_shown.then(|| folder.read(file, MAX_PICTURE_BYTES).ok()).flatten() {
            let data = base64::engine::general_purpose::STANDARD.encode(jpeg);
            self.pictures
                .push(json!({"name": file.rsplit('/').next(), "url": url, "title": title, "data": data}));
        }
    }
}

/// What a model said in words, from a reply or an event stream of any of the three kinds.
fn said_in(body: &str) -> String {
    const PLACES: [&str; 6] = [
        "delta/text",
        "choices/0/delta/content",
        "item/content/0/text",
        "content/0/text",
        "choices/0/message/content",
        "error/message",
    ];
    fn step<'a>(value: Raw<'a>, key: &str) -> Raw<'a> {
        if key == "0" { value.items().next().unwrap_or_default() } else { value.get(key) }
    }
    let parts = body.lines().filter_map(|line| line.strip_prefix("data:")).chain([body]);
    let mut said = String::new();
    for part in parts.filter_map(|json| Raw::new(json.as_bytes())) {
        said.extend(PLACES.iter().find_map(|place| place.split('/').fold(part, step).text(MAX_DETAIL_BYTES)));
        if said.len() > LONGEST_DETAIL {
            break;
        }
    }
    said
}

fn headline(text: &str) -> String {
    terminal_text(&clip(text, 200))
}

/// Keeps lines and tabs, and shows any other character that would hide or reorder text.
fn visible(text: &str) -> String {
    text.lines()
        .map(|line| line.split('\t').map(terminal_text).collect::<Vec<_>>().join("\t"))
        .collect::<Vec<_>>()
        .join("\n")
}
