//! The size and the colour scheme that a page is shown in.

use std::fmt;
use std::ops::RangeInclusive;

use chromiumoxide_cdp::cdp::browser_protocol::emulation::{
    MediaFeature, SetDeviceMetricsOverrideParams, SetEmulatedMediaParams,
};

use crate::launch::{HEIGHT, WIDTH};

const SIDES: RangeInclusive<u32> = 100..=4096;

/// A viewport and its colour scheme. The default is 1280 by 800 pixels, and light.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Screen {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) is_dark: bool,
}

impl Screen {
    /// A side that is not given has its default. One that is out of bounds is refused, in words for the agent.
    pub fn new(width: Option<u32>, height: Option<u32>, is_dark: bool) -> Result<Self, String> {
        let screen = Self { width: width.unwrap_or(WIDTH), height: height.unwrap_or(HEIGHT), is_dark };
        if SIDES.contains(&screen.width) && SIDES.contains(&screen.height) {
            Ok(screen)
        } else {
            Err(format!("width and height are from {} to {} pixels", SIDES.start(), SIDES.end()))
        }
    }

    pub(crate) fn size_command(self) -> SetDeviceMetricsOverrideParams {
        SetDeviceMetricsOverrideParams {
            screen_width: Some(self.width.into()),
            screen_height: Some(self.height.into()),
            ..SetDeviceMetricsOverrideParams::new(self.width, self.height, 1, false)
        }
    }

    pub(crate) fn scheme_command(self) -> SetEmulatedMediaParams {
        let scheme = MediaFeature::new("prefers-color-scheme", if self.is_dark { "dark" } else { "light" });
        SetEmulatedMediaParams::builder().feature(scheme).build()
    }
}

impl Default for Screen {
    fn default() -> Self {
        Self { width: WIDTH, height: HEIGHT, is_dark: false }
    }
}

impl fmt::Display for Screen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} by {} pixels{}", self.width, self.height, if self.is_dark { ", dark" } else { "" })
    }
}
