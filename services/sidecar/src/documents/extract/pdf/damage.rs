//! Detects damage in a PDF. The library, like a viewer, skips damaged parts silently.

use std::collections::HashSet;

use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::content::UntypedIter;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, Object, ObjectIdentifier, Stream};
use hayro_interpret::hayro_syntax::page::{Page, Resources};
use memchr::memmem;

/// A made-up operator that is appended to content. The parser stops at an error, so reaching this
/// operator shows that there was none.
const END_MARKER: &[u8] = b"EndOfContent";

/// The library draws no form that is inside this many others.
pub const MAX_FORM_DEPTH: usize = 50;

/// An intact file ends with `startxref` and `%%EOF`, after its last object.
pub fn is_cut_short(content: &[u8]) -> bool {
    let ends = ["startxref", "%%EOF"].map(|word| memmem::rfind(content, word.as_bytes()));
    ends.into_iter().max().flatten() <= memmem::rfind(content, b"endobj")
}

pub fn lacks_pages(pdf: &Pdf) -> bool {
    let tree = pdf.xref().get::<Dict>(pdf.xref().root_id()).and_then(|it| it.get::<Dict>("Pages"));
    tree.and_then(|tree| tree.get::<usize>("Count")).is_some_and(|count| count > pdf.pages().len())
}

/// Whether all of its content can be parsed, and the fonts and forms that it names are there.
pub fn is_whole(page: &Page) -> bool {
    let is_unpacked = match page.raw().get::<Array>("Contents") {
        Some(parts) => {
            let unpacked = parts.filter_iter::<Stream>().filter(|it| it.decoded_data().is_ok());
            unpacked.count() == parts.raw_iter().count()
        }
        None => page.page_stream().is_some() || page.raw().get_ref("Contents").is_none(),
    };
    let content = page.page_stream().unwrap_or_default();
    is_unpacked && is_content_whole(content, page.resources(), 0, &mut HashSet::new())
}

fn is_content_whole(
    content: &[u8],
    resources: &Resources,
    depth: usize,
    seen: &mut HashSet<ObjectIdentifier>,
) -> bool {
    let content = [content, b"\n", END_MARKER].concat();
    let mut instructions = UntypedIter::new(&content);
    while let Some(instruction) = instructions.next() {
        let name = match instruction.operands().next() {
            Some(Object::Name(name)) => Some(name),
            _ => None,
        };
        let is_whole = match (&instruction.operator[..], name) {
            (END_MARKER, _) => return true,
            (b"Tf", Some(name)) => resources.get_font(name).is_some(),
            (b"Do", Some(name)) => resources
                .get_x_object(name)
                .is_some_and(|object| is_object_whole(&object, resources, depth, seen)),
            _ => true,
        };
        if !is_whole {
            break;
        }
    }
    false
}

fn is_object_whole(
    object: &Stream,
    outer: &Resources,
    depth: usize,
    seen: &mut HashSet<ObjectIdentifier>,
) -> bool {
    let keys = object.dict();
    // Viewers skip PostScript, which is only for printers.
    let has_no_text =
        keys.get::<Name>("Subtype").is_some_and(|it| matches!(it.as_str(), "Image" | "PS"));
    if has_no_text || !seen.insert(object.obj_id()) {
        return true;
    }
    let own = keys.get("Resources").map(Resources::new);
    let Ok(content) = object.decoded_data() else { return false };
    has_bounds(keys)
        && depth < MAX_FORM_DEPTH
        && is_content_whole(&content, own.as_ref().unwrap_or(outer), depth + 1, seen)
}

/// Whether a form has a `BBox` that the library can use.
pub fn has_bounds(form: &Dict) -> bool {
    form.get::<[f32; 4]>("BBox").is_some()
}
