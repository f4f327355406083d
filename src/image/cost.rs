//! Computes how many tokens the Messages API charges for an image. The API scales the image down to fit the model's
//! limits, and charges one token for each patch of 28 by 28 pixels.

use super::Size;

const PATCH: u32 = 28;

/// The limits to which a group of models scales an image down.
#[derive(Clone, Copy)]
pub struct Tier {
    max_side: u32,
    max_tokens: u64,
}

impl Tier {
    pub const STANDARD: Self = Self { max_side: 1568, max_tokens: 1568 };
    pub const HIGH: Self = Self { max_side: 2576, max_tokens: 4784 };

    fn fits(self, size: Size) -> bool {
        size.longest_side().div_ceil(PATCH) <= self.max_side / PATCH && patches(size) <= self.max_tokens
    }

    /// Returns the largest size with the same aspect ratio that fits. The longer side is returned as the width.
    fn shrink(self, size: Size) -> Size {
        let aspect = f64::from(size.longest_side()) / f64::from(size.width.min(size.height));
        #[expect(clippy::cast_sign_loss, reason = "both operands are positive")]
        let scaled = |width: u32| Size { width, height: ((f64::from(width) / aspect).round_ties_even() as u32).max(1) };
        let mut fitting = 1;
        let mut too_large = size.longest_side();
        while fitting + 1 < too_large {
            let middle = fitting.midpoint(too_large);
            if self.fits(scaled(middle)) {
                fitting = middle;
            } else {
                too_large = middle;
            }
        }
        scaled(fitting)
    }
}

fn patches(size: Size) -> u64 {
    u64::from(size.width.div_ceil(PATCH)) * u64::from(size.height.div_ceil(PATCH))
}

pub fn tokens(size: Size, tier: Tier) -> u32 {
    patches(if tier.fits(size) { size } else { tier.shrink(size) }) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shrinks_as_the_api_documents() {
        assert_eq!(Tier::STANDARD.shrink(Size { width: 1075, height: 1520 }), Size { width: 1307, height: 924 });
    }
}
