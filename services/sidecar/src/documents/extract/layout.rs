//! Gathers the glyphs of a PDF page into words, columns, lines and paragraphs.

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};

use super::{right_to_left, scripts};

/// A noncharacter, put where right-to-left text is drawn on further left.
const TURN: char = '\u{FDD3}';
// All in ems.
const WORD_GAP: f64 = 0.12;
const COLUMN_GAP: f64 = 1.5;
const STEP_BACK: f64 = -0.4;
const LINE_STEP: f64 = 0.6;
const PARAGRAPH_STEP: f64 = 1.6;

#[derive(Default)]
pub struct Layout {
    lines: Vec<Line>,
    /// How many glyphs have a font that does not say which characters they are.
    pub unknown_glyphs: usize,
    /// Where the last glyph ended, and its size.
    pen: Option<(f64, f64, f64)>,
    /// Where the last glyph on the baseline began, and its size.
    base: (f64, f64, f64),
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
        let step = step.unwrap_or((0.0, f64::INFINITY));
        let shift = self.shift(place, size, step.0);
        self.place(glyph, size, step, shift);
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
    pub fn finish(mut self) -> Vec<Line> {
        for line in &mut self.lines {
            line.text = scripts::spelled(&line.text);
            if line.text.contains(right_to_left::is_letter) {
                let pieces =
                    line.text.split_inclusive([TURN, '\t']).map(|it| it.trim_end_matches(TURN));
                line.text = pieces.map(right_to_left::in_reading_order).collect();
            }
        }
        self.lines
    }

    /// How far a superscript or subscript is above the baseline, and 0 for any other glyph.
    fn shift(&mut self, place: &Transform, size: f64, along: f64) -> f64 {
        let (x, y, em) = self.base;
        let up = (place.m31 - x) * place.m21 + (place.m32 - y) * place.m22;
        let up = up / place.m21.hypot(place.m22) / em;
        let is_off = (0.2..0.7).contains(&up) || (-0.4..-0.07).contains(&up);
        if is_off && (0.5..0.9).contains(&(size / em)) && along.abs() < LINE_STEP {
            return up;
        }
        self.base = (place.m31, place.m32, size);
        0.0
    }

    fn place(&mut self, glyph: &str, size: f64, (along, across): (f64, f64), shift: f64) {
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
        let is_turned = glyph.contains(right_to_left::is_letter);
        if along < STEP_BACK
            && (is_turned || line.text.trim_end().ends_with(right_to_left::is_letter))
        {
            line.text.push(TURN);
        }
        if is_turned {
            // The letters of a ligature come in reading order, and are turned with the line.
            return line.text.extend(glyph.chars().rev());
        }
        let glyph = match glyph {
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
        match shift {
            0.0 => line.text += glyph,
            _ => line.text += &scripts::wrapped(glyph, shift),
        }
    }
}
