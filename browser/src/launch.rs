//! How Chromium is to be started. Starting it, and confining it, is the caller's job.

use std::net::SocketAddr;

use tokio::net::UnixStream;

pub(crate) const WIDTH: u32 = 1280;
pub(crate) const HEIGHT: u32 = 800;

/// The profile's `Default/Preferences`. Full Chromium otherwise fetches a dictionary for any form.
pub const PREFERENCES: &str = r#"{"browser":{"enable_spellchecking":false},"spellcheck":{"dictionaries":[],"dictionary":""},"credentials_enable_service":false,"net":{"network_prediction_options":2},"safebrowsing":{"enabled":false},"alternate_error_pages":{"enabled":false}}"#;

/// A started browser's descriptors 3 and 4.
pub struct Channel {
    /// The other end of descriptor 3, from which the browser reads.
    pub commands: UnixStream,
    /// The other end of descriptor 4, to which it writes.
    pub messages: UnixStream,
    /// Dropping this must end the browser.
    pub process: Box<dyn Send + Sync>,
}

/// Starts and confines Chromium for a [`Browser`](crate::Browser).
#[async_trait::async_trait]
pub trait Launcher: Send + Sync {
    /// Starts Chromium with [`arguments`].
    async fn launch(&self) -> Result<Channel, String>;

    /// The end of what the last browser printed, to explain why it did not start.
    fn last_words(&self) -> String;
}

/// Chromium's command line, for the headless shell and the full browser alike.
pub fn arguments(proxy: SocketAddr, profile: &str) -> Vec<String> {
    const FEATURES_OFF: [&str; 13] = [
        // Each of these calls the vendor.
        "NetworkTimeServiceQuerying",
        "AutofillServerCommunication",
        "OptimizationHints",
        "MediaRouter",
        "Translate",
        "PasswordLeakDetection",
        // These would ask for an address that nobody opened.
        "HttpsUpgrades",
        "HttpsFirstBalancedModeAutoEnable",
        // These would put a frame or a page where we do not look.
        "IsolateSandboxedIframes",
        "BackForwardCache",
        "Prerender2",
        // A new frame for each document, and the old one's pixels held meanwhile, add a quarter to every load.
        "RenderDocument",
        "PaintHolding",
    ];
    const NOWHERE: &str = "http://127.0.0.1:9/";
    let fixed = [
        "--headless",
        // Its own sandbox needs namespaces, which ours denies. Ours holds in its place.
        "--no-sandbox",
        "--remote-debugging-pipe",
        "--renderer-process-limit=2",
        // Frames of every origin stay in their page's process, where its one session reaches them.
        "--disable-site-isolation-trials",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-component-extensions-with-background-pages",
        "--disable-default-apps",
        "--disable-domain-reliability",
        "--disable-extensions",
        "--disable-sync",
        "--disable-breakpad",
        "--disable-background-timer-throttling",
        "--disable-renderer-backgrounding",
        "--disable-smooth-scrolling",
        "--no-first-run",
        "--no-default-browser-check",
        "--no-pings",
        "--password-store=basic",
        // With no device attached, a page would be told that nothing can point or hover.
        "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
        "--hide-scrollbars",
        "--mute-audio",
        // Loopback is direct. Every other name is the proxy's to resolve.
        "--proxy-bypass-list=0.0.0.0",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE *.localhost, EXCLUDE 127.*, EXCLUDE 0.0.0.0, EXCLUDE ::1",
    ];
    let computed = [
        format!("--proxy-server=http://{proxy}"),
        format!("--user-data-dir={profile}"),
        format!("--window-size={WIDTH},{HEIGHT}"),
        format!("--disable-features={}", FEATURES_OFF.join(",")),
        format!("--component-updater=url-source={NOWHERE}"),
        format!("--gaia-url={NOWHERE}"),
        format!("--gcm-checkin-url={NOWHERE}"),
        "about:blank".to_owned(),
    ];
    fixed.into_iter().map(str::to_owned).chain(computed).collect()
}
