//! `browser_screenshot`: a JPEG for the reviewer. The agent is told only that it was kept.

use base64::Engine;
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    CaptureScreenshotFormat, CaptureScreenshotParams, GetLayoutMetricsParams, Viewport,
};

use crate::Reply;
use crate::launch::{HEIGHT, WIDTH};
use crate::session::Session;

const MAX_BYTES: usize = 2_000_000;
const MAX_HEIGHT: f64 = 8000.0;
const QUALITIES: [u8; 6] = [80, 55, 30, 15, 5, 1];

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
        let page = self.read().await?;
        let mut request = CaptureScreenshotParams::builder().format(CaptureScreenshotFormat::Jpeg);
        let mut remark = String::new();
        if full_page {
            let metrics = self.call(GetLayoutMetricsParams {}).await?;
            let height = metrics["cssContentSize"]["height"].as_f64().unwrap_or(0.0).max(HEIGHT.into());
            let clip =
                Viewport { x: 0.0, y: 0.0, width: WIDTH.into(), height: height.min(MAX_HEIGHT), scale: 1.0 };
            request = request.capture_beyond_viewport(true).clip(clip);
            if height > MAX_HEIGHT {
                remark = format!(" It stops at {MAX_HEIGHT} of the page's {height} pixels.");
            }
        }
        for quality in QUALITIES {
            let picture = self.call(request.clone().quality(quality).build()).await?;
            let jpeg = picture["data"]
                .as_str()
                .and_then(|data| base64::engine::general_purpose::STANDARD.decode(data).ok());
            let jpeg = jpeg.ok_or("the page changed while its picture was taken; try again")?;
            if jpeg.len() <= MAX_BYTES {
                let file = self.journal().keep_screenshot(name, &jpeg, page.address.clone(), page.title)?;
                return Ok(format!(
                    "Kept {file}, a screenshot of {}, as evidence.{remark} Say in your summary what it shows.",
                    page.address
                ));
            }
        }
        Err("the screenshot does not fit in 2 MB at any quality; take one without full_page".to_owned())
    }
}
