//! Gathers the glyphs of a PDF page into words, columns, lines and paragraphs.

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};

// All in ems.
const WORD_GAP: f64 = 0.12;
const COLUMN_GAP: f64 = 1.5;
const LINE_STEP: f64 = 0.6;
const PARAGRAPH_STEP: f64 = 1.6;

#[derive(Default)]
pub struct Layout {
    pub lines: Vec<Line>,
    /// How many glyphs have a font that does not say which characters they are.
    pub unknown_glyphs: usize,
    /// Where the last glyph ended, and its size.
    pen: Option<(f64, f64, f64)>,
}

pub struct Line {
    pub text: String,
    /// Of its smallest glyph, in points.
    pub size: f64,
    pub starts_paragraph: bool,
}

impl OutputDev for Layout {
    fn output_character(
        &mut self,
        place: &Transform,
        width: f64,
        spacing: f64,
        font_size: f64,
        glyph: &str,
    ) -> Result<(), OutputError> {
        if glyph.chars().all(|c| c.is_control() && !c.is_whitespace()) {
            self.unknown_glyphs += 1;
        }
        // A space shows as the gap that it leaves, which may be a whole column's.
        if glyph.trim().is_empty() && !glyph.is_empty() {
            if let Some(line) = self.lines.last_mut().filter(|it| !it.text.ends_with(' ')) {
                line.text.push(' ');
            }
            return Ok(());
        }
        let (x, y) = (place.m31, place.m32);
        let size = (font_size * place.m21.hypot(place.m22)).abs();
        // Along the baseline and across it, as text may be turned.
        let scale = place.m11.hypot(place.m12).max(f64::MIN_POSITIVE);
        let (cos, sin) = (place.m11 / scale, place.m12 / scale);
        let step = self.pen.map(|(last_x, last_y, last_size)| {
            let (dx, dy, em) = (x - last_x, y - last_y, size.max(last_size));
            ((dx * cos + dy * sin) / em, (dy * cos - dx * sin).abs() / em)
        });
        self.place(glyph, size, step.unwrap_or((0.0, f64::INFINITY)));
        // Spaced-out letters are one word, but some programs part words by this spacing alone.
        let advance =
            width * font_size + if spacing < WORD_GAP * font_size { spacing } else { 0.0 };
        self.pen = Some((x + advance * place.m11, y + advance * place.m12, size));
        Ok(())
    }

    fn begin_page(
        &mut self,
        _number: u32,
        _media_box: &MediaBox,
        _art_box: Option<(f64, f64, f64, f64)>,
    ) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}

impl Layout {
    fn place(&mut self, glyph: &str, size: f64, (along, across): (f64, f64)) {
        // A formula's parts go up and down, but onward.
        let goes_on = across < PARAGRAPH_STEP && (-WORD_GAP..LINE_STEP).contains(&along);
        if across > LINE_STEP && !goes_on || self.lines.is_empty() {
            let starts_paragraph = across > PARAGRAPH_STEP;
            self.lines.push(Line { text: String::new(), size, starts_paragraph });
        }
        let Some(line) = self.lines.last_mut() else { return };
        if !line.text.is_empty() {
            if along > COLUMN_GAP {
                line.text.truncate(line.text.trim_end().len());
                line.text.push('\t');
            } else if !(-COLUMN_GAP..=WORD_GAP).contains(&along) && !line.text.ends_with(' ') {
                line.text.push(' ');
            }
        }
        line.size = line.size.min(size);
        line.text += match glyph {
            // So that a search finds the word.
            "ﬀ" => "ff",
            "ﬁ" => "fi",
            "ﬂ" => "fl",
            "ﬃ" => "ffi",
            "ﬄ" => "ffl",
            // The Symbol font's bullet, which word processors leave in the private use area.
            "\u{F0B7}" => "•",
            _ => glyph,
        };
    }
}
