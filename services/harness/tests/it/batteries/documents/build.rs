//! Makes small documents.

const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const ASCII_MAP: &str = "1 begincodespacerange <0000> <FFFF> endcodespacerange\n\
                         1 beginbfrange <0020> <007E> <0020> endbfrange\n";

/// Its pages have these contents. They may use the font `/F`, the Shift JIS font `/J`, the image
/// `/I`, and `forms` as `/X0`, `/X1` and so on. In a form, `/F` is a font that shows `a` as `z`,
/// and `A` to `C` as the first Hebrew letters.
///
/// `/W` takes UTF-16 and gives its widths as a range, `/N` has a narrow `m`, and `/U` does not say
/// which characters its glyphs are.
pub fn pdf_with_forms(pages: &[&str], forms: &[String]) -> Vec<u8> {
    let stream = |keys: &str, data: &str| {
        format!("<< {keys} /Length {} >>\nstream\n{data}\nendstream", data.len())
    };
    let first_page = 7 + forms.len();
    let kids: String = (0..pages.len()).map(|n| format!("{} 0 R ", first_page + 2 * n)).collect();
    let named: String = (0..forms.len()).map(|n| format!("/X{n} {} 0 R ", 7 + n)).collect();
    let helvetica = "/Type /Font /Subtype /Type1 /BaseFont /Helvetica";
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!(
            "<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 600 800] \
             /Resources << /XObject 6 0 R /Font << /F 3 0 R \
             /J << /Subtype /Type0 /Encoding /90ms-RKSJ-H /DescendantFonts [<< /DW 1000 >>] >> \
             /W << /Subtype /Type0 /BaseFont /Wide /Encoding /Identity-H /ToUnicode 5 0 R \
             /DescendantFonts [<< /FontDescriptor << >> /DW 0 /W [32 126 600] >>] >> \
             /N << /Subtype /TrueType /BaseFont /Narrow /Encoding /WinAnsiEncoding \
             /FirstChar 109 /LastChar 109 /Widths [400] >> \
             /U << /Subtype /Type0 /Encoding /Identity-H /DescendantFonts [<< /DW 500 >>] >> >> >> >>",
            pages.len()
        ),
        format!("<< {helvetica} /Encoding /WinAnsiEncoding >>"),
        format!(
            "<< {helvetica} /Encoding << /Differences [65 /afii57664 /afii57665 /afii57666 97 /z] >> >>"
        ),
        // No reader of text looks at an image's pixels, so they double as the character map of `/W`.
        stream("/Subtype /Image /Width 1 /Height 1 /BitsPerComponent 8", ASCII_MAP),
        format!("<< /I 5 0 R {named}>>"),
    ];
    let resources = format!("/Font << /F 4 0 R >> /XObject << {named}>>");
    let form = format!("/Subtype /Form /BBox [0 0 600 800] /Resources << {resources} >>");
    objects.extend(forms.iter().map(|content| stream(&form, content)));
    for content in pages {
        objects
            .push(format!("<< /Type /Page /Parent 2 0 R /Contents {} 0 R >>", objects.len() + 2));
        objects.push(stream("", content));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let (size, start) = (objects.len() + 1, file.len());
    let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n");
    format!("{file}xref\n0 {size}\n{table}{trailer}").into_bytes()
}

pub fn pdf(pages: &[&str]) -> Vec<u8> {
    pdf_with_forms(pages, &[])
}

/// The content of a page with one line.
pub fn showing(text: &str) -> String {
    format!("BT /F 12 Tf 50 700 Td ({text}) Tj ET")
}

/// Its parts are stored as they are.
pub fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    zip_of_bytes(&Vec::from_iter(parts.iter().map(|(name, text)| (*name, text.as_bytes()))))
}

fn zip_of_bytes(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut file, mut directory) = (Vec::new(), Vec::new());
    for (name, data) in parts {
        let size = (data.len() as u32).to_le_bytes();
        let (sum, length) = (crc(data).to_le_bytes(), (name.len() as u32).to_le_bytes());
        let fields =
            [&[20, 0, 0, 0, 0, 0, 0, 0, 0x21, 0][..], &sum, &size, &size, &length].concat();
        let (offset, name) = ((file.len() as u32).to_le_bytes(), name.as_bytes());
        directory.extend([&b"PK\x01\x02\x14\0"[..], &fields, &[0; 10], &offset, name].concat());
        file.extend([&b"PK\x03\x04"[..], &fields, name, data].concat());
    }
    let count = (parts.len() as u16).to_le_bytes();
    let [size, start] = [directory.len(), file.len()].map(|number| (number as u32).to_le_bytes());
    [&file[..], &directory, b"PK\x05\x06\0\0\0\0", &count, &count, &size, &start, &[0, 0]].concat()
}

fn crc(data: &[u8]) -> u32 {
    let shift = |sum: u32, _| (sum >> 1) ^ (0xEDB8_8320 * (sum & 1));
    !data.iter().fold(!0, |sum, byte| (0..8).fold(sum ^ u32::from(*byte), shift))
}

pub fn open_document(content: &str) -> Vec<u8> {
    zip(&[("mimetype", "application/vnd.oasis.opendocument.text"), ("content.xml", content)])
}

pub fn ods(rows: &str) -> Vec<u8> {
    let table = format!("<table:table table:name='Wide'>{rows}</table:table>");
    open_document(&format!(
        "<office:document-content><office:body><office:spreadsheet>{table}\
         </office:spreadsheet></office:body></office:document-content>"
    ))
}

/// The relations of a part, each a type and a part. Their ids are `r1`, `r2` and so on.
pub fn relations(all: &[(&str, &str)]) -> String {
    let all = String::from_iter(all.iter().zip(1..).map(|((kind, target), id)| {
        format!("<Relationship Id='r{id}' Type='{RELATIONS}/{kind}' Target='/{target}'/>")
    }));
    let space = "xmlns='http://schemas.openxmlformats.org/package/2006/relationships'";
    format!("<Relationships {space}>{all}</Relationships>")
}

/// A package whose first part is the main one, and refers to the next ones as these `kinds`.
fn office(parts: &[(&str, &str)], kinds: &[&str]) -> Vec<u8> {
    let parts = parts.iter().map(|(name, text)| (*name, text.as_bytes()));
    office_of_bytes(&Vec::from_iter(parts), kinds)
}

fn office_of_bytes(parts: &[(&str, &[u8])], kinds: &[&str]) -> Vec<u8> {
    let types = "<Types xmlns='http://schemas.openxmlformats.org/package/2006/content-types'>\
                 <Default Extension='xml' ContentType='application/xml'/>\
                 <Override PartName='/word/document.xml' ContentType='application/vnd.\
                 openxmlformats-officedocument.wordprocessingml.document.main+xml'/></Types>";
    let inner = Vec::from_iter(kinds.iter().zip(&parts[1..]).map(|(kind, part)| (*kind, part.0)));
    let (outer, inner) = (relations(&[("officeDocument", parts[0].0)]), relations(&inner));
    let inner_name = parts[0].0.replace('/', "/_rels/") + ".rels";
    let frame = [("[Content_Types].xml", types), ("_rels/.rels", &outer), (&inner_name, &inner)];
    zip_of_bytes(&[&frame.map(|(name, text)| (name, text.as_bytes())), parts].concat())
}

/// A part of a DOCX.
pub fn word_part(root: &str, content: &str) -> String {
    let space = "xmlns:w='http://schemas.openxmlformats.org/wordprocessingml/2006/main'";
    format!("<w:{root} {space} xmlns:r='{RELATIONS}'>{content}</w:{root}>")
}

/// It has the footnote 7.
pub fn docx(body: &str) -> Vec<u8> {
    let note = "<w:footnote w:id='7'><w:p><w:r><w:t>A note.</w:t></w:r></w:p></w:footnote>";
    docx_with(body, &[("footnotes", "word/footnotes.xml", &word_part("footnotes", note))])
}

/// Each of `parts` is a type of relation, a name and a content. Their ids are from `r1` on.
pub fn docx_with(body: &str, parts: &[(&str, &str, &str)]) -> Vec<u8> {
    let document = word_part("document", &format!("<w:body>{body}</w:body>"));
    let (kinds, mut parts): (Vec<_>, Vec<_>) = parts.iter().map(|it| (it.0, (it.1, it.2))).unzip();
    parts.insert(0, ("word/document.xml", &document));
    office(&parts, &kinds)
}

/// A DOCX whose body is one embedded file.
pub fn docx_embedding(name: &str, content: &[u8]) -> Vec<u8> {
    let object = "<w:object><o:OLEObject Type='Embed' r:id='r1'/></w:object>";
    let document =
        word_part("document", &format!("<w:body><w:p><w:r>{object}</w:r></w:p></w:body>"));
    let name = format!("word/embeddings/{name}");
    office_of_bytes(&[("word/document.xml", document.as_bytes()), (&name, content)], &["oleObject"])
}

/// Its styles from 1 on are a postal code, a duration, and a day with a time.
pub fn xlsx(rows: &str) -> Vec<u8> {
    xlsx_with_formats(rows, &["General", "00000", "[Red][h]:mm", "d-mmm h:mm"])
}

/// Its first shared string is 2¹⁰.
pub fn xlsx_with_formats(rows: &str, codes: &[&str]) -> Vec<u8> {
    xlsx_with(&format!("<sheetData>{rows}</sheetData>"), codes, &[])
}

pub fn xlsx_with(sheet: &str, codes: &[&str], more: &[(&str, &str)]) -> Vec<u8> {
    let space = "xmlns='http://schemas.openxmlformats.org/spreadsheetml/2006/main'";
    let sheets = "<sheets><sheet name='Wide' sheetId='1' r:id='r1'/></sheets>";
    let book = format!("<workbook {space} xmlns:r='{RELATIONS}'>{sheets}</workbook>");
    let sheet = format!("<worksheet {space} xmlns:r='{RELATIONS}'>{sheet}</worksheet>");
    let codes = codes.iter().zip(164..);
    let (formats, uses): (String, String) = codes
        .map(|(code, id)| {
            (
                format!("<numFmt numFmtId='{id}' formatCode='{code}'/>"),
                format!("<xf numFmtId='{id}'/>"),
            )
        })
        .unzip();
    let styles = format!("<numFmts>{formats}</numFmts><cellXfs>{uses}</cellXfs>");
    let styles = format!("<styleSheet {space}>{styles}</styleSheet>");
    let power = "<r><t>2</t></r><r><rPr><vertAlign val='superscript'/></rPr><t>10</t></r>";
    let strings = format!("<sst {space}><si>{power}</si></sst>");
    let parts = [
        ("xl/workbook.xml", &*book),
        ("xl/worksheets/sheet1.xml", &sheet),
        ("xl/styles.xml", &styles),
        ("xl/sharedStrings.xml", &strings),
    ];
    office(&[&parts, more].concat(), &["worksheet"])
}

pub fn pptx(text: &str) -> Vec<u8> {
    pptx_with(&text_shape(text), &[])
}

pub fn text_shape(text: &str) -> String {
    format!("<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>")
}

/// A part of a PPTX.
pub fn slide_part(root: &str, content: &str) -> String {
    format!(
        "<p:{root} xmlns:p='http://schemas.openxmlformats.org/presentationml/2006/main' \
         xmlns:a='http://schemas.openxmlformats.org/drawingml/2006/main' \
         xmlns:r='{RELATIONS}'>{content}</p:{root}>"
    )
}

pub fn pptx_with(shapes: &str, more: &[(&str, &str)]) -> Vec<u8> {
    let deck = slide_part("presentation", "<p:sldIdLst><p:sldId id='256' r:id='r1'/></p:sldIdLst>");
    let slide = slide_part("sld", &format!("<p:cSld><p:spTree>{shapes}</p:spTree></p:cSld>"));
    let parts = [("ppt/presentation.xml", &*deck), ("ppt/slides/slide1.xml", &slide)];
    office(&[&parts, more].concat(), &["slide"])
}

/// `package`, whose directory now says that its `part` unpacks to 3 GiB.
pub fn swollen(mut package: Vec<u8>, part: &str) -> Vec<u8> {
    let name = package.windows(part.len()).rposition(|it| it == part.as_bytes()).unwrap();
    package[name - 22..name - 18].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    package
}
