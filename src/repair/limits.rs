//! What the API takes. Its limits move, so the defaults are the loosest known.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the names are the public ones")]
pub struct Limits {
    pub max_image_base64: u64,
    pub max_image_side: u64,
    #[serde(rename = "maxSideOver20Images")]
    pub max_side_over_20_images: u64,
    pub max_images: u64,
    pub max_request_bytes: u64,
    /// Not an option, but a saved error can name a lower one.
    #[serde(skip)]
    pub max_tool_name: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_image_base64: 5 << 20,
            max_image_side: 8000,
            max_side_over_20_images: 3000,
            max_images: 600,
            max_request_bytes: u64::MAX,
            max_tool_name: 200,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    ImageBase64,
    ImageSide,
    SideOver20Images,
    Images,
    RequestBytes,
    ToolName,
}

impl Limits {
    pub fn tighten(&mut self, limit: Limit, to: u64) {
        let value = match limit {
            Limit::ImageBase64 => &mut self.max_image_base64,
            Limit::ImageSide => &mut self.max_image_side,
            Limit::SideOver20Images => &mut self.max_side_over_20_images,
            Limit::Images => &mut self.max_images,
            Limit::RequestBytes => &mut self.max_request_bytes,
            Limit::ToolName => &mut self.max_tool_name,
        };
        *value = to.min(*value);
    }

    /// The longest side allowed in a request of `images` images.
    pub fn side(&self, images: usize) -> u32 {
        let crowded = if images > 20 { self.max_side_over_20_images } else { u64::MAX };
        u32::try_from(self.max_image_side.min(crowded)).unwrap_or(u32::MAX)
    }
}
