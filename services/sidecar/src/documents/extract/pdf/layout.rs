//! Gathers the glyphs of a PDF page into words, columns, lines and paragraphs.

use hayro_interpret::kurbo::{Affine, Point, Vec2};
use unicode_normalization::UnicodeNormalization;

use super::right_to_left;
use crate::documents::extract::superscripts;

/// A Unicode noncharacter that marks where right-to-left text continues further to the left.
const REVERSAL_MARK: char = '\u{FDD3}';
// All in ems.
const WORD_GAP: f64 = 0.12;
const COLUMN_GAP: f64 = 1.5;
const STEP_BACK: f64 = -0.4;
const LINE_STEP: f64 = 0.6;
const PARAGRAPH_STEP: f64 = 1.6;
/// How far a duplicate of a glyph may be from the original. Even the narrowest letters are wider.
const DUPLICATE_DISTANCE: f64 = 0.1;
/// The gaps between letters that are spaced out, as in some headings.
const LETTER_SPACING: std::ops::Range<f64> = 0.03..0.6;

/// The longest run of glyphs that is checked for being a duplicate.
const MAX_DUPLICATE_GLYPHS: usize = 400;

#[derive(Clone)]
pub struct Glyph {
    /// Empty if the glyph before it has the text of both.
    pub text: String,
    /// From ems to the page's points.
    pub place: Affine,
    /// In ems.
    pub width: f64,
}

#[derive(Default)]
struct Layout {
    lines: Vec<Line>,
    /// Where the last glyph on the baseline began, and its size.
    base: (Point, f64),
}

pub struct Line {
    pub text: String,
    /// Of its smallest glyph, in points.
    pub size: f64,
    pub starts_paragraph: bool,
}

pub fn lines(glyphs: Vec<Glyph>) -> Vec<Line> {
    let mut glyphs = without_duplicates(&glyphs);
    absorb_letter_spacing(&mut glyphs);
    let (mut layout, mut last) = (Layout::default(), None::<&Glyph>);
    for glyph in &glyphs {
        // A space shows as the gap that it leaves, which may be a whole column's.
        if glyph.is_space() {
            if let Some(line) = layout.lines.last_mut().filter(|it| !it.text.ends_with(' ')) {
                line.text.push(' ');
            }
            continue;
        }
        if !glyph.text.is_empty() {
            let step = last.map_or((0.0, f64::INFINITY), |last| last.step_to(glyph));
            let shift = layout.shift(glyph, step.0);
            layout.place(&glyph.text, glyph.size(), step, shift);
        }
        // An accent is drawn back over its letter, and the next letter follows that one.
        if glyph.width != 0.0 || last.is_none_or(|last| !last.has_accent(glyph)) {
            last = Some(glyph);
        }
    }
    layout.finish()
}

/// Drops text that is drawn twice for an outline, a shadow or fake bold. A run counts as a
/// duplicate only if it repeats all of the latest glyphs, since two different overlapping texts may
/// share a digit.
fn without_duplicates(mut rest: &[Glyph]) -> Vec<Glyph> {
    let mut kept = Vec::<Glyph>::new();
    while let Some(next) = rest.first() {
        let goes_on =
            kept.last().is_none_or(|last| last.step_to(next).0.abs() < DUPLICATE_DISTANCE);
        let longest =
            if goes_on { 0 } else { MAX_DUPLICATE_GLYPHS.min(kept.len()).min(rest.len()) };
        let is_copy = |length: &usize| {
            kept[kept.len() - length..].iter().zip(rest).all(|(first, second)| first.is_at(second))
        };
        let copied = (1..=longest).find(is_copy);
        kept.extend(copied.is_none().then(|| next.clone()));
        rest = &rest[copied.unwrap_or(1)..];
    }
    kept
}

/// Widens letters that are evenly spaced out, so that their gaps are not mistaken for spaces.
fn absorb_letter_spacing(glyphs: &mut [Glyph]) {
    let is_spaced = |a: &Glyph, b: &Glyph| {
        let (along, across) = a.step_to(b);
        LETTER_SPACING.contains(&along) && across < LETTER_SPACING.start
    };
    let mut letter_spacing = None::<f64>;
    for run in glyphs.chunk_by_mut(is_spaced) {
        let mut gaps = Vec::from_iter(run.windows(2).map(|two| two[0].step_to(&two[1]).0));
        gaps.sort_by(f64::total_cmp);
        // The terms of a formula and the digits in a table are spaced too, but are not words. A
        // number counts only if it goes on from words that are spaced alike.
        let is_letter = |glyph: &Glyph| glyph.text.starts_with(char::is_alphabetic);
        let is_word = run.len() > 3 && run.windows(3).any(|three| three.iter().all(is_letter));
        let goes_on = |gap: f64| letter_spacing.is_some_and(|last| (gap - last).abs() < last / 3.0);
        let median = gaps.get(gaps.len().saturating_sub(1) / 2).copied();
        letter_spacing = median.filter(|gap| is_word || goes_on(*gap));
        run.iter_mut().for_each(|glyph| glyph.width += letter_spacing.unwrap_or(0.0));
    }
}

impl Glyph {
    fn is_space(&self) -> bool {
        !self.text.is_empty() && self.text.trim().is_empty()
    }

    /// Whether it is the same glyph in nearly the same place.
    fn is_at(&self, other: &Self) -> bool {
        self.text == other.text
            && self.origin().distance(other.origin()) < DUPLICATE_DISTANCE * self.size()
    }

    fn origin(&self) -> Point {
        self.place * Point::ZERO
    }

    /// An em along the baseline, and an em up from it.
    fn axes(&self) -> (Vec2, Vec2) {
        let [a, b, c, d, ..] = self.place.as_coeffs();
        (Vec2::new(a, b), Vec2::new(c, d))
    }

    /// In points.
    fn size(&self) -> f64 {
        self.axes().1.length()
    }

    /// The distance from this glyph's end to `next`, in ems along the baseline and across it. The
    /// text may be rotated.
    fn step_to(&self, next: &Self) -> (f64, f64) {
        let end = self.place * Point::new(self.width, 0.0);
        let (step, forward) = (next.origin() - end, next.axes().0.normalize());
        let step = step / self.size().max(next.size());
        // Chromium sets a vertical line as single characters, each an em below the last.
        let is_cjk = |it: &Self| it.text.starts_with(|c| matches!(c, '\u{3000}'..='\u{9FFF}'));
        let is_below = (step + forward + next.axes().1.normalize()).length() < 0.25;
        if is_below && is_cjk(self) && is_cjk(next) {
            return (0.0, 0.0);
        }
        (step.dot(forward), step.cross(forward).abs())
    }

    fn has_accent(&self, mark: &Self) -> bool {
        let (along, across) = self.step_to(mark);
        (-self.width - WORD_GAP..WORD_GAP).contains(&along) && across < LINE_STEP
    }
}

/// Ligatures, the joined forms of Arabic and the radicals that look like CJK characters become the
/// letters that a search asks for.
fn plain(glyph: &str) -> String {
    let is_variant = |c| matches!(c, '\u{2F00}'..='\u{2FDF}' | '\u{FB00}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}');
    match glyph {
        // The Symbol font's bullet, which word processors leave in the private use area.
        "\u{F0B7}" => "•".to_owned(),
        _ if glyph.contains(is_variant) => glyph.nfkc().collect(),
        _ => glyph.to_owned(),
    }
}

impl Layout {
    fn finish(mut self) -> Vec<Line> {
        for line in &mut self.lines {
            line.text = superscripts::marks_to_text(&line.text);
            if line.text.contains(right_to_left::is_letter) {
                let pieces = line
                    .text
                    .split_inclusive([REVERSAL_MARK, '\t'])
                    .map(|it| it.trim_end_matches(REVERSAL_MARK));
                line.text = pieces.map(right_to_left::in_reading_order).collect();
            }
        }
        self.lines
    }

    /// How far a superscript or subscript is above the baseline, and 0 for any other glyph.
    fn shift(&mut self, glyph: &Glyph, along: f64) -> f64 {
        let ((base, em), size) = (self.base, glyph.size());
        let up = (glyph.origin() - base).dot(glyph.axes().1.normalize()) / em;
        let is_off = (0.2..0.7).contains(&up) || (-0.4..-0.07).contains(&up);
        if is_off && (0.5..0.9).contains(&(size / em)) && along.abs() < LINE_STEP {
            return up;
        }
        self.base = (glyph.origin(), size);
        0.0
    }

    fn place(&mut self, glyph: &str, size: f64, (along, across): (f64, f64), shift: f64) {
        // The parts of a formula move up and down, but stay on one line as long as they move
        // forward.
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
        let glyph = &plain(glyph);
        let is_right_to_left = glyph.contains(right_to_left::is_letter);
        if along < STEP_BACK
            && (is_right_to_left || line.text.trim_end().ends_with(right_to_left::is_letter))
        {
            line.text.push(REVERSAL_MARK);
        }
        if is_right_to_left {
            // A ligature's letters are already in reading order. Reverse them here, since the whole
            // line is reversed later.
            return line.text.extend(glyph.chars().rev());
        }
        match shift {
            0.0 => line.text += glyph,
            _ => line.text += &superscripts::mark_shifted(glyph, shift),
        }
    }
}
