//! Repairs form XObjects that break the standard in ways that viewers forgive. The library skips a
//! form that has no `BBox`, with all the forms inside it. It also finds no font or form that is
//! listed only in the resources of the page, or of an outer form.

use std::collections::{BTreeMap, HashMap};

use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::content::UntypedIter;
use hayro_interpret::hayro_syntax::object::{Dict, Name, Object, ObjectIdentifier, Stream};
use hayro_interpret::hayro_syntax::page::Resources;
use memchr::memmem;

use super::damage::{MAX_FORM_DEPTH, has_bounds};

/// For each form that has been visited, the `/Resources` entry to give it. Empty if it needs none.
type NewResources = HashMap<ObjectIdentifier, Vec<u8>>;

/// `pdf`, opened again from `content` with a repaired copy of each such form appended. `None` if
/// there is nothing to repair.
pub fn with_repaired_forms(pdf: &Pdf, content: &[u8]) -> Option<Pdf> {
    // The copies would have to be encrypted too.
    if memmem::find(content, b"/Encrypt").is_some() {
        return None;
    }
    let mut resources = NewResources::new();
    for page in pdf.pages().iter() {
        visit(page.page_stream().unwrap_or_default(), &[page.resources()], &mut resources);
    }
    let forms = pdf.objects().into_iter().filter_map(Object::into_stream).filter(is_form);
    let copies =
        Vec::from_iter(forms.filter_map(|form| repaired_copy(&form, &resources)).flatten());
    // With no offset after `startxref`, the library scans the file for objects, and the last copy
    // of each one wins.
    let end = b"\nstartxref\n%%EOF\n";
    (!copies.is_empty()).then(|| Pdf::new([content, &copies, end].concat()).ok())?
}

fn is_form(object: &Stream) -> bool {
    object.dict().get::<Name>("Subtype").is_some_and(|kind| kind.as_str() == "Form")
}

/// Visits the forms that `content` draws. `scopes` are its resources and those around it, the
/// nearest first. Returns the `/Resources` entry that it needs, if its own lack something.
fn visit(content: &[u8], scopes: &[&Resources], found: &mut NewResources) -> Vec<u8> {
    let (mut fonts, mut objects) = (BTreeMap::new(), BTreeMap::new());
    let mut instructions = UntypedIter::new(content);
    while let Some(instruction) = instructions.next() {
        let Some(Object::Name(name)) = instruction.operands().next() else { continue };
        match &instruction.operator[..] {
            b"Tf" => fonts.extend(inherited(name, scopes.iter().map(|it| &it.fonts))),
            b"Do" => {
                objects.extend(inherited(name, scopes.iter().map(|it| &it.x_objects)));
                if let Some(form) = scopes.iter().find_map(|it| it.get_x_object(name)) {
                    visit_form(&form, scopes, found);
                }
            }
            _ => {}
        }
    }
    if fonts.is_empty() && objects.is_empty() {
        return Vec::new();
    }
    let own = scopes[0];
    let kinds = [
        ("Font", &own.fonts, fonts),
        ("XObject", &own.x_objects, objects),
        ("ExtGState", &own.ext_g_states, BTreeMap::new()),
        ("ColorSpace", &own.color_spaces, BTreeMap::new()),
        ("Properties", &own.properties, BTreeMap::new()),
    ];
    let entries = kinds.map(|(kind, listed, added)| {
        let added = Vec::from_iter(added.into_iter().flat_map(|(name, value)| [name, value]));
        let rest = listed.data().strip_prefix(b"<<").unwrap_or(b">>");
        [format!("/{kind} << ").as_bytes(), &added.concat(), rest].concat()
    });
    [&b"/Resources << "[..], &entries.concat(), b">>"].concat()
}

fn visit_form(form: &Stream, outer: &[&Resources], found: &mut NewResources) {
    if !is_form(form) || outer.len() > MAX_FORM_DEPTH || found.contains_key(&form.obj_id()) {
        return;
    }
    // A form may draw itself.
    found.insert(form.obj_id(), Vec::new());
    let own = form.dict().get("Resources").map(Resources::new);
    let scopes = [&[own.as_ref().unwrap_or(outer[0])], outer].concat();
    let resources = visit(&form.decoded_data().unwrap_or_default(), &scopes, found);
    found.insert(form.obj_id(), resources);
}

/// The key and the value of `name`, in PDF's syntax, if only a later one of `lists` has it.
fn inherited<'a>(
    name: &Name,
    mut lists: impl Iterator<Item = &'a Dict<'a>>,
) -> Option<(Vec<u8>, Vec<u8>)> {
    lists.next().filter(|own| !own.contains_key(name))?;
    let list = lists.find(|list| list.contains_key(name))?;
    let value = match list.get_ref(name) {
        Some(id) => format!("{} {} R ", id.obj_number, id.gen_number).into_bytes(),
        None => list.get::<Dict>(name)?.data().to_vec(),
    };
    let escaped = String::from_iter(name.iter().map(|byte| format!("#{byte:02X}")));
    Some((format!("/{escaped} ").into_bytes(), value))
}

fn repaired_copy(form: &Stream, resources: &NewResources) -> Option<Vec<u8>> {
    let (keys, id) = (form.dict(), form.obj_id());
    let resources = resources.get(&id).map_or(&[][..], Vec::as_slice);
    if has_bounds(keys) && resources.is_empty() {
        return None;
    }
    // Of two entries with one key, the first counts. Any box will do, since text is never clipped.
    let start = format!("\n{} {} obj\n<< /BBox [0 0 1 1] ", id.obj_number, id.gen_number);
    let (keys, data) = (keys.data().strip_prefix(b"<<")?, form.raw_data());
    let end = b"\nendstream\nendobj\n";
    Some([start.as_bytes(), resources, keys, b"\nstream\n", &data, end].concat())
}
