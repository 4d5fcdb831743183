//! Collects the glyphs that a PDF page draws, and notes its pictures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hayro_interpret::font::{self, FontData, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::Dict;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, PathEl, Rect};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, InterpreterWarning, RenderContent, SoftMask,
    interpret_page,
};

use super::annotations::text;
use super::layout::Glyph;

const UNITS_PER_EM: f64 = 1000.0;
/// No real glyph is this many ems wide.
const MAX_WIDTH: f64 = 3.0;

#[derive(Default)]
pub struct Drawing {
    pub glyphs: Vec<Glyph>,
    pub has_unusable_font: bool,
    /// In square points.
    pub image_area: f64,
    pub curves: usize,
    /// For each open span of marked content, the text that it declares for its glyphs. It is
    /// empty once the first glyph has taken it.
    spans: Vec<Option<String>>,
}

impl Drawing {
    pub fn add_page<'a>(&mut self, page: &Page<'a>, cache: &InterpreterCache<'a>) {
        let (font, has_failed) = (blank_font(), Arc::new(AtomicBool::new(false)));
        let failure = has_failed.clone();
        let settings = InterpreterSettings {
            font_resolver: Arc::new(move |_| Some((font.clone(), 0))),
            warning_sink: Arc::new(move |warning| {
                let is_font = matches!(warning, InterpreterWarning::UnsupportedFont);
                failure.fetch_or(is_font, Ordering::Relaxed);
            }),
            render_content: RenderContent::PAGE,
            ..InterpreterSettings::default()
        };
        let size = page.media_box();
        let size = Rect::new(size.x0, size.y0, size.x1, size.y1);
        let mut context = Context::new(Affine::IDENTITY, size, cache, page.xref(), settings);
        interpret_page(page, &mut context, self);
        self.has_unusable_font = has_failed.load(Ordering::Relaxed);
    }
}

/// The substitute for fonts that a file does not embed: a TrueType font with one glyph of no width.
/// With a real font, the library would stretch the glyphs, and their true widths would be lost.
fn blank_font() -> FontData {
    let table = |length: usize, fields: &[(usize, u16)]| {
        let mut bytes = vec![0; length];
        for (at, value) in fields {
            bytes[*at..at + 2].copy_from_slice(&value.to_be_bytes());
        }
        bytes
    };
    // Each table has a version. `head` also has the units per em, `hhea` the number of widths, and
    // `maxp` the number of glyphs.
    let tables = [
        (b"head", table(56, &[(0, 1), (18, 1000)])),
        (b"hhea", table(36, &[(0, 1), (34, 1)])),
        (b"hmtx", table(4, &[])),
        (b"maxp", table(8, &[(2, 0x5000), (4, 1)])),
    ];
    let (mut font, mut offset) = (table(12, &[(0, 1), (4, 4)]), 12 + 16 * tables.len());
    for (tag, bytes) in &tables {
        font.extend(*tag);
        font.extend(table(12, &[(6, offset as u16), (10, bytes.len() as u16)]));
        offset += bytes.len();
    }
    font.extend(tables.into_iter().flat_map(|(_, bytes)| bytes));
    Arc::new(font)
}

/// In ems.
fn width(glyph: &font::Glyph) -> f64 {
    let units = match glyph {
        font::Glyph::Outline(glyph) => glyph.advance_width(),
        font::Glyph::Type3(glyph) => glyph.advance_width(),
    };
    f64::from(units.unwrap_or(0.0)) / UNITS_PER_EM
}

/// U+FFFD if its font does not say which characters it is.
fn characters(glyph: &font::Glyph) -> String {
    let text = glyph.as_unicode().map(|text| match text {
        BfString::Char(character) => character.to_string(),
        BfString::String(text) => text,
    });
    let is_known =
        |text: &String| !text.starts_with(|c: char| c.is_control() && !c.is_whitespace());
    text.filter(is_known).unwrap_or_else(|| char::REPLACEMENT_CHARACTER.to_string())
}

impl<'a> Device<'a> for Drawing {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        // A font of bitmaps may measure in pixels. Its em is then taken from its widest glyph.
        let widest = run.glyphs().iter().map(|glyph| width(glyph)).fold(0.0, f64::max);
        let em = if widest > MAX_WIDTH { widest * 1.8 } else { 1.0 };
        for glyph in run.glyphs() {
            let place = props.transform * glyph.transform() * Affine::scale(UNITS_PER_EM * em);
            let (place, width) = match run.writing_mode() {
                WritingMode::Horizontal => (place, width(glyph) / em),
                WritingMode::Vertical => {
                    (place * Affine::new([0.0, -1.0, 1.0, 0.0, 0.0, 0.0]), 1.0)
                }
            };
            let declared = self.spans.iter_mut().flatten().next().map(std::mem::take);
            let text = declared.unwrap_or_else(|| characters(glyph));
            self.glyphs.push(Glyph { text, place, width });
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        self.spans.push(properties.and_then(|it| text(it, "ActualText")));
    }

    fn end_marked_content(&mut self) {
        self.spans.pop();
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = f64::from(image.width()) * f64::from(image.height());
        self.image_area += pixels * props.transform.determinant().abs();
    }

    fn draw_path(&mut self, path: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.curves += path.iter().filter(|part| matches!(part, PathEl::CurveTo(..))).count();
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}
}
