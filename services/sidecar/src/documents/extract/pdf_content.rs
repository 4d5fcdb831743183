//! Reduces a PDF page to its text operators.
//!
//! pdf-extract skips the `'` and `"` operators, parses images as if they were content, confuses a
//! form's fonts with the page's, and panics on some colours. It meets none of these here.

use std::collections::HashMap;

use encoding_rs::Encoding;
use pdf_extract::content::{Content, Operation};
use pdf_extract::{Dictionary, Document, Object, ObjectId, Stream};

use super::pdf_cjk::{self, StandIn};

const STAND_IN: &str = "CJK";
/// Forms may contain themselves.
const MAX_FORM_DEPTH: usize = 12;
/// With this many curves, a page is a drawing, or text that was turned into outlines.
const CURVES_OF_A_PICTURE: usize = 100;

#[derive(Default)]
pub struct TextOnly {
    pub operations: Vec<Operation>,
    /// The fonts of the page and of its forms, under new names.
    pub fonts: Dictionary,
    pub is_damaged: bool,
    /// Whether images take up a third of the page.
    pub is_covered: bool,
    /// By the address of each font's dictionary.
    font_names: HashMap<*const Dictionary, String>,
    open_forms: Vec<*const Stream>,
    stand_in: StandIn,
    /// Of the current font if that needs the stand-in, and of those that `q` has saved.
    encoding: Option<&'static Encoding>,
    saved_encodings: Vec<Option<&'static Encoding>>,
    has_image: bool,
    curves: usize,
    /// In square points: of the images so far, of the unit square, and of those that `q` has saved.
    image_area: f64,
    unit_area: f64,
    saved_areas: Vec<f64>,
}

impl TextOnly {
    pub fn of(document: &Document, page: ObjectId) -> Self {
        let mut reduced = Self { unit_area: 1.0, ..Self::default() };
        let mut content = Vec::new();
        for id in document.get_page_contents(page) {
            let stream = document.get_object(id).and_then(Object::as_stream).ok();
            content.extend(reduced.unpacked(stream));
            content.push(b'\n');
        }
        let ancestors = std::iter::successors(document.get_dictionary(page).ok(), |node| {
            document.get_dict_in_dict(node, b"Parent").ok()
        });
        let own = |node| document.get_dict_in_dict(node, b"Resources").ok();
        reduced.add(document, &content, ancestors.clone().take(100).find_map(own));
        let size = ancestors.take(100).find_map(|node| node.get_deref(b"MediaBox", document).ok());
        if let Some(&[left, low, right, top]) =
            size.and_then(|it| it.as_array().ok()).map(|it| numbers(it)).as_deref()
        {
            reduced.is_covered = reduced.image_area * 3.0 > ((right - left) * (top - low)).abs();
        }
        reduced.fonts.set(STAND_IN, reduced.stand_in.font());
        reduced
    }

    pub fn has_picture(&self) -> bool {
        self.has_image || self.curves >= CURVES_OF_A_PICTURE
    }

    fn unpacked(&mut self, stream: Option<&Stream>) -> Vec<u8> {
        let content = stream.and_then(|stream| stream.get_plain_content().ok());
        self.is_damaged |= content.is_none();
        content.unwrap_or_default()
    }

    fn add(&mut self, document: &Document, content: &[u8], resources: Option<&Dictionary>) {
        // The lenient parser keeps what comes before a fault, and does not report it.
        let content = Content::decode_strict(content).or_else(|_| {
            self.is_damaged = true;
            Content::decode(content)
        });
        let Ok(content) = content else { return };
        let resource = |kind: &[u8], operands: &[Object]| {
            let all = document.get_dict_in_dict(resources?, kind).ok()?;
            all.get_deref(operands.first()?.as_name().ok()?, document).ok()
        };
        for Operation { operator, operands } in content.operations {
            match (operator.as_str(), &operands[..]) {
                ("Tf", [_, size]) => match resource(b"Font", &operands).map(Object::as_dict) {
                    Some(Ok(font)) => {
                        let name = self.select(font);
                        self.push("Tf", vec![name, size.clone()]);
                    }
                    _ => self.is_damaged = true,
                },
                ("'", [text]) | ("\"", [_, _, text]) => {
                    if let [word_spacing, character_spacing, _] = &operands[..] {
                        self.push("Tw", vec![word_spacing.clone()]);
                        self.push("Tc", vec![character_spacing.clone()]);
                    }
                    self.push("T*", Vec::new());
                    self.push("Tj", vec![text.clone()]);
                }
                ("Do", _) => {
                    if let Some(Object::Stream(object)) = resource(b"XObject", &operands) {
                        self.add_object(document, object, resources);
                    }
                }
                ("BI", _) => self.add_image(),
                ("c" | "v" | "y", _) => self.curves += 1,
                ("BT" | "ET" | "q" | "Q" | "T*", _)
                | ("Tj" | "TJ" | "Tc" | "Tw" | "Tz" | "TL" | "Ts", [_])
                | ("Td" | "TD", [_, _])
                | ("cm" | "Tm", [_, _, _, _, _, _]) => self.push(&operator, operands),
                _ => {}
            }
        }
    }

    fn add_image(&mut self) {
        self.has_image = true;
        self.image_area += self.unit_area;
    }

    fn add_object(&mut self, document: &Document, object: &Stream, outer: Option<&Dictionary>) {
        if object.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|it| it == b"Image") {
            return self.add_image();
        }
        let address = std::ptr::from_ref(object);
        if self.open_forms.len() == MAX_FORM_DEPTH || self.open_forms.contains(&address) {
            return;
        }
        self.open_forms.push(address);
        self.push("q", Vec::new());
        let matrix = object.dict.get(b"Matrix").and_then(Object::as_array).ok();
        if let Some(matrix) = matrix.filter(|matrix| matrix.len() == 6) {
            self.push("cm", matrix.clone());
        }
        let content = self.unpacked(Some(object));
        let own = document.get_dict_in_dict(&object.dict, b"Resources").ok();
        self.add(document, &content, own.or(outer));
        self.push("Q", Vec::new());
        self.open_forms.pop();
    }

    /// Makes `font` the current one, and gives its new name.
    fn select(&mut self, font: &Dictionary) -> Object {
        self.encoding = pdf_cjk::encoding(font);
        if self.encoding.is_some() {
            return Object::Name(STAND_IN.into());
        }
        let name = self.font_names.entry(std::ptr::from_ref(font)).or_insert_with(|| {
            let name = format!("F{}", self.fonts.len());
            self.fonts.set(name.clone(), font.clone());
            name
        });
        Object::Name(name.clone().into_bytes())
    }

    fn push(&mut self, operator: &str, mut operands: Vec<Object>) {
        match operator {
            "q" => self.saved_areas.push(self.unit_area),
            "Q" => self.unit_area = self.saved_areas.pop().unwrap_or(self.unit_area),
            "cm" => {
                if let [a, b, c, d, _, _] = numbers(&operands)[..] {
                    self.unit_area *= (a * d - b * c).abs();
                }
            }
            _ => {}
        }
        match (operator, self.encoding) {
            ("q", encoding) => self.saved_encodings.push(encoding),
            ("Q", encoding) => self.encoding = self.saved_encodings.pop().unwrap_or(encoding),
            ("Tj" | "TJ", Some(encoding)) => self.stand_in.recode(&mut operands[0], encoding),
            _ => {}
        }
        self.operations.push(Operation::new(operator, operands));
    }
}

fn numbers(objects: &[Object]) -> Vec<f64> {
    objects.iter().filter_map(|object| object.as_float().ok()).map(f64::from).collect()
}
