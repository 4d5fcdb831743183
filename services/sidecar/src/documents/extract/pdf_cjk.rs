//! Stands in for the fonts that name a standard CJK encoding, on which pdf-extract panics.

use std::collections::BTreeMap;

use encoding_rs::{BIG5, EUC_JP, EUC_KR, Encoding, GB18030, SHIFT_JIS, UTF_8, UTF_16BE};
use pdf_extract::{Dictionary, Object, Stream, StringFormat};

/// Each with a part of its name in PDF. The first that matches counts.
#[rustfmt::skip]
const ENCODINGS: [(&str, &Encoding); 9] = [
    ("UCS2", UTF_16BE), ("UTF16", UTF_16BE), ("UTF8", UTF_8), ("RKSJ", SHIFT_JIS), ("B5", BIG5),
    ("GB-EUC", GB18030), ("GBK", GB18030), ("KSC-EUC", EUC_KR), ("UHC", EUC_KR),
];

/// A font with a code for each character that the page has shown in it.
#[derive(Default)]
pub struct StandIn(BTreeMap<char, u16>);

pub fn encoding(font: &Dictionary) -> Option<&'static Encoding> {
    let name = str::from_utf8(font.get(b"Encoding").ok()?.as_name().ok()?).ok()?;
    let found = ENCODINGS.iter().find(|(part, _)| name.contains(part));
    found.map(|(_, encoding)| *encoding).or(name.starts_with("EUC-").then_some(EUC_JP))
}

impl StandIn {
    /// Puts the strings of an operand into this font's codes.
    pub fn recode(&mut self, operand: &mut Object, encoding: &'static Encoding) {
        match operand {
            Object::Array(parts) => parts.iter_mut().for_each(|part| self.recode(part, encoding)),
            Object::String(bytes, _) => {
                let text = encoding.decode_without_bom_handling(bytes).0;
                let codes = text.chars().flat_map(|character| {
                    let next = self.0.len() as u16;
                    self.0.entry(character).or_insert(next).to_be_bytes()
                });
                *operand = Object::String(codes.collect(), StringFormat::Hexadecimal);
            }
            _ => {}
        }
    }

    pub fn font(&self) -> Dictionary {
        let (mut map, mut widths) = (String::new(), Vec::new());
        for (character, code) in &self.0 {
            let mut units = [0; 2];
            let units = character.encode_utf16(&mut units).iter().map(|unit| format!("{unit:04X}"));
            let units = String::from_iter(units);
            map += &format!("1 beginbfchar\n<{code:04X}> <{units}>\nendbfchar\n");
            let width = if character.is_ascii() { 500 } else { 1000 };
            widths.extend([Object::from(*code), vec![Object::Integer(width)].into()]);
        }
        let named = |name: &str| Object::Name(name.into());
        let glyphs = [("FontDescriptor", Dictionary::new().into()), ("W", widths.into())];
        Dictionary::from_iter([
            ("Subtype", named("Type0")),
            ("BaseFont", named("StandIn")),
            ("Encoding", named("Identity-H")),
            ("DescendantFonts", vec![Dictionary::from_iter(glyphs).into()].into()),
            ("ToUnicode", Stream::new(Dictionary::new(), map.into()).into()),
        ])
    }
}
