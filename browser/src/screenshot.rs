//! `browser_screenshot`: a JPEG for the reviewer. The agent is told only that it was kept.

use base64::Engine;
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    CaptureScreenshotFormat, CaptureScreenshotParams, GetLayoutMetricsParams, Viewport,
};
use serde::Deserialize;
use serde_json::json;

use crate::session::Session;
use crate::worlds::World;
use crate::{Reply, Screen, line};

const MAX_BYTES: usize = 2_000_000;
const MAX_HEIGHT: f64 = 8000.0;
const QUALITIES: [u8; 6] = [80, 55, 30, 15, 5, 1];

/// An element that scrolls by itself, as `page/scrolling.js` describes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScrollingPart {
    selector: String,
    /// How many pixels of its height are out of view.
    hidden: u32,
    /// Whether it is most of the screen's height, as an application's main pane is.
    is_pane: bool,
}

/// Gives the page its screen back when dropped, also if the operation is cut short.
struct Stretched<'a>(&'a Session);

impl Drop for Stretched<'_> {
    fn drop(&mut self) {
        let screen = self.0.state().screen;
        drop(self.0.call(screen.size_command()));
    }
}

impl Session {
    /// What is in view, as a JPEG and as a PNG.
    pub(crate) async fn capture(&self) -> Reply<[Vec<u8>; 2]> {
        let request = |format| CaptureScreenshotParams::builder().format(format);
        let jpeg = self.call(request(CaptureScreenshotFormat::Jpeg).quality(QUALITIES[0]).build()).await?;
        let png = self.call(request(CaptureScreenshotFormat::Png).build()).await?;
        let decode = |picture: &serde_json::Value| {
            let bytes =
                picture["data"].as_str().map(|data| base64::engine::general_purpose::STANDARD.decode(data));
            bytes.and_then(Result::ok).ok_or("the page changed while its picture was taken")
        };
        Ok([decode(&jpeg)?, decode(&png)?])
    }

    pub(crate) async fn screenshot(&self, name: &str, full_page: bool) -> Reply {
        self.journal().may_take_screenshot()?;
        let page = self.heading().await?;
        let (jpeg, mut remarks) =
            if full_page { self.whole_page().await? } else { (self.picture(None).await?, String::new()) };
        if full_page && page.width > self.state().screen.width {
            remarks += " What lies beyond the screen's right edge is not in it.";
        }
        let file = self.journal().keep_screenshot(name, &jpeg, page.address.clone(), page.title)?;
        Ok(format!(
            "Kept {file}, a screenshot of {}, as evidence.{remarks} Say in your summary what it shows.",
            page.address
        ))
    }

    /// A picture of the whole page, and sentences on what it lacks.
    async fn whole_page(&self) -> Reply<(Vec<u8>, String)> {
        let screen = self.state().screen;
        let parts = self.scrolling_parts(true).await?;
        let Some(pane) = parts.iter().find(|part| part.is_pane) else {
            return self.whole_document(&parts).await;
        };
        // A pane that is as high as the screen shows all that it holds on a screen that is high enough.
        let stretched = Stretched(self);
        let height = screen.height.saturating_add(pane.hidden).min(MAX_HEIGHT as u32);
        self.call(Screen { height, ..screen }.size_command()).await?;
        self.draw().await?;
        let parts_left = self.scrolling_parts(false).await?;
        let has_helped =
            parts_left.iter().all(|part| part.selector != pane.selector || part.hidden < pane.hidden);
        let picture = if has_helped { Some(self.whole_document(&parts_left).await) } else { None };
        drop(stretched);
        self.draw().await?;
        self.helper(&World::default(), "restoreScrolling", json!([])).await?;
        match picture {
            Some(picture) => picture,
            None => self.whole_document(&parts).await,
        }
    }

    /// `is_at_rest` says that the screen is not stretched, so that the parts' places are worth remembering.
    async fn scrolling_parts(&self, is_at_rest: bool) -> Reply<Vec<ScrollingPart>> {
        let parts = self.helper(&World::default(), "scrollingParts", json!([is_at_rest])).await?;
        Vec::deserialize(parts).map_err(|why| format!("the page could not be measured: {why}"))
    }

    async fn whole_document(&self, parts: &[ScrollingPart]) -> Reply<(Vec<u8>, String)> {
        let screen = self.state().screen;
        let metrics = self.call(GetLayoutMetricsParams {}).await?;
        let height = metrics["cssContentSize"]["height"].as_f64().unwrap_or(0.0).max(screen.height.into());
        let mut remarks = String::new();
        if height > MAX_HEIGHT {
            remarks += &format!(" It stops at {MAX_HEIGHT} of the page's {height} pixels.");
        }
        if !parts.is_empty() {
            let names: Vec<_> = parts.iter().map(|part| line(&part.selector, 200)).collect();
            remarks += &format!(
                " What is out of view in a part that scrolls by itself is not in it: {}.",
                names.join(", ")
            );
        }
        let clip = Viewport {
            x: 0.0,
            y: 0.0,
            width: screen.width.into(),
            height: height.min(MAX_HEIGHT),
            scale: 1.0,
        };
        Ok((self.picture(Some(clip)).await?, remarks))
    }

    /// A JPEG of `clip`, or else of the viewport, at the best quality that fits.
    async fn picture(&self, clip: Option<Viewport>) -> Reply<Vec<u8>> {
        let mut request = CaptureScreenshotParams::builder().format(CaptureScreenshotFormat::Jpeg);
        if let Some(clip) = clip {
            request = request.capture_beyond_viewport(true).clip(clip);
        }
        for quality in QUALITIES {
            let picture = self.call(request.clone().quality(quality).build()).await?;
            let jpeg = picture["data"]
                .as_str()
                .and_then(|data| base64::engine::general_purpose::STANDARD.decode(data).ok());
            let jpeg = jpeg.ok_or("the page changed while its picture was taken; try again")?;
            if jpeg.len() <= MAX_BYTES {
                return Ok(jpeg);
            }
        }
        Err("the screenshot does not fit in 2 MB at any quality; take one without full_page".to_owned())
    }
}
