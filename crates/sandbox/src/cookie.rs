//! Cookies ignore ports, so a browser would hand Planck's login to an agent's server on localhost.

/// The start of the cookie, with `#` for a hexadecimal digit.
const NAME: &[u8] = b"planck_######=";

/// Blanks that cookie's value in a stream, however the stream is split into chunks.
#[derive(Default)]
pub(crate) struct CookieMask {
    matched: usize,
}

impl CookieMask {
    pub fn apply(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            match NAME.get(self.matched) {
                None if byte.is_ascii_hexdigit() => *byte = b'0',
                Some(b'#') if byte.is_ascii_hexdigit() => self.matched += 1,
                Some(expected) if expected == byte && *byte != b'#' => self.matched += 1,
                _ => self.matched = usize::from(*byte == NAME[0]),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_is_blanked_wherever_a_chunk_ends() {
        let request = "Cookie: pplanck_12ab34=5f0e; planck_x=5f; planck_ffffff=abc\r\nA: 1";
        for cut in 0..request.len() {
            let (mut bytes, mut mask) = (request.as_bytes().to_vec(), CookieMask::default());
            let (first, second) = bytes.split_at_mut(cut);
            mask.apply(first);
            mask.apply(second);
            assert_eq!(
                bytes,
                b"Cookie: pplanck_12ab34=0000; planck_x=5f; planck_ffffff=000\r\nA: 1"
            );
        }
    }
}
