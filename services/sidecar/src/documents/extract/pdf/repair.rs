//! Repairs form XObjects that have no `BBox`. The standard requires one, and the library skips a
//! form without it, with all the forms inside it.

use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::object::{Name, Object, Stream};
use memchr::memmem;

/// `pdf`, opened again from `content` with a repaired copy of each such form appended. `None` if
/// there is nothing to repair.
pub fn with_bounded_forms(pdf: &Pdf, content: &[u8]) -> Option<Pdf> {
    // The copies would have to be encrypted too.
    if memmem::find(content, b"/Encrypt").is_some() {
        return None;
    }
    let forms = pdf.objects().into_iter().filter_map(Object::into_stream);
    let copies = Vec::from_iter(forms.filter_map(|form| bounded_copy(&form)).flatten());
    // With no offset after `startxref`, the library scans the file for objects, and the last copy
    // of each one wins.
    let end = b"\nstartxref\n%%EOF\n";
    (!copies.is_empty()).then(|| Pdf::new([content, &copies, end].concat()).ok())?
}

fn bounded_copy(form: &Stream) -> Option<Vec<u8>> {
    let (keys, id) = (form.dict(), form.obj_id());
    if keys.get::<Name>("Subtype")?.as_str() != "Form" || keys.contains_key("BBox") {
        return None;
    }
    // Any box will do, since text is never clipped to it.
    let start = format!("\n{} {} obj\n<< /BBox [0 0 1 1] ", id.obj_number, id.gen_number);
    let (keys, data) = (keys.data().strip_prefix(b"<<")?, form.raw_data());
    Some([start.as_bytes(), keys, b"\nstream\n", &data, b"\nendstream\nendobj\n"].concat())
}
