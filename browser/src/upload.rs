//! Giving files to a page. They arrive as bytes, so Chromium is never told a path that could lead elsewhere.

use std::time::Duration;

use base64::Engine;
use chromiumoxide_cdp::cdp::browser_protocol::dom::{BackendNodeId, ResolveNodeParams};
use chromiumoxide_cdp::cdp::js_protocol::runtime::CallArgument;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::events::{ASKED_FOR_FILES, Chooser};
use crate::session::{Session, call_on, result_of};
use crate::{Detail, Reply, Upload};

/// For a clicked element to ask for files.
const CHOOSER_CAP: Duration = Duration::from_secs(1);
/// Nothing tells when a page has read its files, as for a preview. A read of ours that begins later ends about then.
const READ_AS_THE_PAGE_DOES: &str =
    "async function () { for (const file of this.files ?? [new Blob(['.'])]) await file.arrayBuffer(); }";
const READING_CAP: Duration = Duration::from_secs(2);

impl Session {
    pub(crate) async fn upload(&self, selector: Option<&str>, files: Vec<Upload>) -> Reply<()> {
        let element = self.element_for_files(selector).await?;
        let url = self.state().page.url.clone();
        let details: Vec<_> = files
            .iter()
            .map(|file| Detail::Upload { url: url.clone(), path: file.path.clone(), bytes: file.bytes.len() })
            .collect();
        let files: Value = files.into_iter().map(for_page).collect();
        let mut give = call_on(&element, include_str!("page/give-files.js"));
        give.arguments = Some(vec![CallArgument::builder().value(files).build()]);
        // Logged first: from here on the page may have the bytes, whatever it answers.
        for detail in details {
            self.journal().record_detail(detail);
        }
        if let Value::String(why) = result_of(self.call(give).await?, "/result/value")? {
            return Err(format!("{} {why}", selector.unwrap_or("the field")));
        }
        let _ = timeout(READING_CAP, self.call(call_on(&element, READ_AS_THE_PAGE_DOES))).await;
        Ok(())
    }

    /// The id of a file input, or else of an element to drop files on.
    async fn element_for_files(&self, selector: Option<&str>) -> Reply {
        let waiting = self.state().page.chooser.take();
        if let (None, Some(chooser)) = (selector, waiting) {
            return self.input_of(chooser).await;
        }
        let found = self.helper_at("fileTarget", selector, &Value::Null).await?;
        let element = self.held(&found.world, found.value["key"].as_u64().unwrap_or_default()).await?;
        let Some(selector) = selector.filter(|_| found.value["isInput"] != true) else { return Ok(element) };
        // A button may keep its input anywhere, or make one for the occasion.
        self.click_at(self.aim(selector, "click").await?).await?;
        let _ = timeout(CHOOSER_CAP, self.until(|state| state.page.chooser.is_some())).await;
        self.state().notes.retain(|note| note != ASKED_FOR_FILES);
        let chooser = self.state().page.chooser.take();
        match chooser {
            Some(chooser) => self.input_of(chooser).await,
            None => Ok(element),
        }
    }

    async fn input_of(&self, Chooser { frame, input }: Chooser) -> Reply {
        const GONE: &str = "the field that asked for files has gone; give the selector of what you clicked";
        let context = self.isolated_context(&frame).await.map_err(|_| GONE)?;
        let node = ResolveNodeParams::builder().backend_node_id(BackendNodeId::new(input));
        let answer = self.call(node.execution_context_id(context).build()).await.map_err(|_| GONE)?;
        Ok(answer["object"]["objectId"].as_str().ok_or(GONE)?.to_owned())
    }
}

/// A file as `page/give-files.js` takes it.
fn for_page(file: Upload) -> Value {
    json!({
        "name": file.path.rsplit('/').next(),
        "type": mime_guess::from_path(&file.path).first_raw().unwrap_or_default(),
        "base64": base64::engine::general_purpose::STANDARD.encode(&file.bytes),
    })
}
