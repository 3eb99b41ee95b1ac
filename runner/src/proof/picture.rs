//! Comparing two pictures of a page.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{ImageFormat, ImageReader, Limits, RgbImage};

/// No side of a picture is longer.
const LONGEST_SIDE: u32 = 8192;
const MAX_DECODED_BYTES: u64 = 128 << 20;
/// A pixel differs if one of its colours is further off than this, out of 255. It allows for rounding in a renderer.
const NOISE: u8 = 8;
/// The same for a reference that is a JPEG, whose edges are blurred.
const JPEG_NOISE: u8 = 24;
const QUALITY: u8 = 85;
const MARK: [u8; 3] = [230, 20, 90];

/// A picture, decoded.
pub(crate) struct Picture {
    pixels: RgbImage,
    is_jpeg: bool,
}

/// A page as a criterion left it. It is kept encoded, since an attempt may have forty.
#[derive(Clone)]
pub(crate) struct Shot {
    /// The name of its screenshot in the evidence, if one was kept.
    pub(crate) file: Option<String>,
    /// As a screenshot has it.
    pub(crate) jpeg: Vec<u8>,
    /// The same, exactly.
    pub(crate) png: Vec<u8>,
}

/// What a page is held to.
pub(crate) struct Likeness {
    /// A PNG or a JPEG.
    pub(crate) reference: Vec<u8>,
    /// The share of pixels that may differ.
    pub(crate) tolerance: f64,
}

/// Where two pictures differ.
pub(crate) struct Difference {
    /// The share of pixels, rounded up to a millionth. What only one picture covers counts as differing.
    pub(crate) share: f64,
    /// The newer picture, faded, with each such pixel marked.
    pub(crate) marked: Picture,
    /// The older picture's width and height, and the newer one's, unless they are the same.
    pub(crate) unequal_sizes: Option<[(u32, u32); 2]>,
}

impl Picture {
    /// The error is a clause about the picture.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let format = image::guess_format(bytes).ok();
        let format = format.filter(|format| [ImageFormat::Png, ImageFormat::Jpeg].contains(format));
        let mut reader =
            ImageReader::with_format(Cursor::new(bytes), format.ok_or("it is not a PNG or a JPEG")?);
        let mut limits = Limits::default();
        limits.max_image_width = Some(LONGEST_SIDE);
        limits.max_image_height = Some(LONGEST_SIDE);
        limits.max_alloc = Some(MAX_DECODED_BYTES);
        reader.limits(limits);
        let decoded = reader.decode().map_err(|cause| format!("it cannot be decoded: {cause}"))?;
        Ok(Self { pixels: decoded.into_rgb8(), is_jpeg: format == Some(ImageFormat::Jpeg) })
    }

    fn size(&self) -> (u32, u32) {
        self.pixels.dimensions()
    }

    pub(crate) fn to_jpeg(&self) -> Result<Vec<u8>, String> {
        let mut jpeg = Vec::new();
        let encoded = JpegEncoder::new_with_quality(&mut jpeg, QUALITY).encode_image(&self.pixels);
        encoded.map(|()| jpeg).map_err(|cause| cause.to_string())
    }

    /// Against this picture, `page` differs where each of its renditions does.
    fn difference(&self, page: &Self, other_rendition: Option<&Self>) -> Difference {
        let noise = if self.is_jpeg { JPEG_NOISE } else { NOISE };
        let width = self.pixels.width().max(page.pixels.width());
        let height = self.pixels.height().max(page.pixels.height());
        let mut count = 0_u32;
        let pixels = RgbImage::from_fn(width, height, |x, y| {
            let is_near = |other: &Self| match (self.at(x, y), other.at(x, y)) {
                (Some(ours), Some(theirs)) => {
                    ours == theirs || (0..3).all(|at| ours[at].abs_diff(theirs[at]) <= noise)
                }
                _ => false,
            };
            if is_near(page) || other_rendition.is_some_and(is_near) {
                let faded = 191 + page.at(x, y).unwrap_or_default()[1] / 4;
                return [faded; 3].into();
            }
            count += 1;
            MARK.into()
        });
        let share = f64::from(count) / f64::from((width * height).max(1));
        Difference {
            share: (share * 1e6).ceil() / 1e6,
            marked: Self { pixels, is_jpeg: false },
            unequal_sizes: (self.size() != page.size()).then(|| [self.size(), page.size()]),
        }
    }

    fn at(&self, x: u32, y: u32) -> Option<[u8; 3]> {
        self.pixels.get_pixel_checked(x, y).map(|pixel| pixel.0)
    }
}

impl Shot {
    pub(crate) fn difference_from(&self, before: &Self) -> Result<Difference, String> {
        Ok(Picture::decode(&before.png)?.difference(&Picture::decode(&self.png)?, None))
    }

    /// A reference may be exact, or may have been made from an earlier screenshot. So the JPEG counts as the page too.
    pub(crate) fn difference_from_reference(&self, reference: &Picture) -> Result<Difference, String> {
        Ok(reference.difference(&Picture::decode(&self.png)?, Some(&Picture::decode(&self.jpeg)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grey(width: u32, shade: impl Fn(u32) -> u8) -> Picture {
        Picture { pixels: RgbImage::from_fn(width, 10, |x, _| [shade(x); 3].into()), is_jpeg: false }
    }

    #[test]
    fn only_a_pixel_that_is_off_by_more_than_noise_differs() {
        let page = grey(8, |x| if x < 2 { 238 } else { 250 });
        assert_eq!(grey(8, |_| 255).difference(&page, None).share, 0.25);
    }

    #[test]
    fn what_only_one_picture_covers_differs() {
        assert_eq!(grey(4, |_| 0).difference(&grey(8, |_| 0), None).share, 0.5);
    }

    #[test]
    fn a_picture_past_the_bound_on_its_sides_is_refused() {
        assert!(Picture::decode(&grey(LONGEST_SIDE, |_| 0).to_jpeg().unwrap()).is_ok());
        assert!(Picture::decode(&grey(LONGEST_SIDE + 1, |_| 0).to_jpeg().unwrap()).is_err());
    }
}
