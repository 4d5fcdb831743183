//! What a document holds besides its running text is extracted, or else named.

use super::assert_in_order;
use super::build::{
    docx_with, open_document, pdf, pptx_with, relations, showing, slide_part, text_shape,
    xlsx_with, zip,
};
use super::formats::text_of;
use crate::support::assert_has;

pub const RUBY: &str = "<w:p><w:r><w:t>船は</w:t></w:r><w:r><w:ruby><w:rubyPr/>\
    <w:rt><w:r><w:t>とうきょう</w:t></w:r></w:rt><w:rubyBase><w:r><w:t>東京</w:t></w:r></w:rubyBase>\
    </w:ruby></w:r><w:r><w:t>に着く</w:t></w:r></w:p>";
pub const RUBY_TEXT: &str = "船は東京に着く\n\n[Ruby: 東京 (とうきょう)]\n";

const DRAWING: &str = "http://schemas.openxmlformats.org/drawingml/2006";
/// April has no value, which must not move May's.
const CHART_TEXT: &str =
    "[Chart: Landings]\n\n|  | Cod |\n| --- | --- |\n| April |  |\n| May | 1200 |";
const SMART_ART: &str = "<dataModel><ptLst><pt modelId='0'/>\
    <pt modelId='2'><t><p><r><t>Pilot</t></r></p></t></pt>\
    <pt modelId='1'><t><p><r><t>Har</t></r><r><t>bour master</t></r></p></t></pt></ptLst>\
    <cxnLst><cxn srcId='0' destId='1'/><cxn srcId='1' destId='2'/></cxnLst></dataModel>";
const SMART_ART_TEXT: &str = "[SmartArt]\n- Harbour master\n  - Pilot";

fn chart() -> String {
    let point = |index, value| format!("<c:pt idx='{index}'><c:v>{value}</c:v></c:pt>");
    let (name, months, value) =
        (point(0, "Cod"), point(0, "April") + &point(1, "May"), point(1, "1200"));
    let cached = |kind, cells, count, points| {
        format!(
            "<c:{kind}Ref><c:f>S!{cells}</c:f><c:{kind}Cache><c:ptCount val='{count}'/>{points}\
             </c:{kind}Cache></c:{kind}Ref>"
        )
    };
    format!(
        "<c:chartSpace xmlns:c='{DRAWING}/chart' xmlns:a='{DRAWING}/main'><c:chart><c:title><c:tx>\
         <c:rich><a:p><a:r><a:t>Landings</a:t></a:r></a:p></c:rich></c:tx></c:title><c:plotArea>\
         <c:pieChart><c:ser><c:idx val='0'/><c:tx>{}</c:tx><c:cat>{}</c:cat><c:val>{}</c:val></c:ser>\
         </c:pieChart></c:plotArea></c:chart></c:chartSpace>",
        cached("str", "B1", 1, name),
        cached("str", "A2:A3", 2, months),
        cached("num", "B2:B3", 2, value)
    )
}

fn graphic(uri: &str, content: &str) -> String {
    format!(
        "<a:graphic xmlns:a='{DRAWING}/main'><a:graphicData uri='{uri}'>{content}</a:graphicData></a:graphic>"
    )
}

/// Of a chart at `r1` and of SmartArt at `r2`.
fn graphics() -> [String; 2] {
    let chart = format!("<c:chart xmlns:c='{DRAWING}/chart' r:id='r1'/>");
    [("chart", &*chart), ("diagram", "<dgm:relIds r:dm='r2'/>")]
        .map(|(kind, content)| graphic(&format!("{DRAWING}/{kind}"), content))
}

fn drawing(graphic: &str) -> String {
    format!(
        "<w:r><w:drawing><wp:inline xmlns:wp='{DRAWING}/wordprocessingDrawing'>\
         <wp:extent cx='3000000' cy='3000000'/>{graphic}</wp:inline></w:drawing></w:r>"
    )
}

pub fn docx_with_chart() -> Vec<u8> {
    let body = format!("<w:p>{}</w:p>", drawing(&graphics()[0]));
    docx_with(&body, &[("chart", "word/charts/chart1.xml", &chart())])
}

fn attachment() -> String {
    String::from_utf8(pdf(&[&showing("Tide table")])).unwrap()
}

#[tokio::test]
async fn ruby_keeps_its_word_in_the_sentence() {
    let field = r"<w:p><w:r><w:t>船は</w:t></w:r><w:r><w:fldChar w:fldCharType='begin'/></w:r>
        <w:r><w:instrText>EQ \* jc2 \o\ad(\s\up 9(</w:instrText></w:r>
        <w:r><w:instrText>とうきょう),東京)</w:instrText></w:r>
        <w:r><w:fldChar w:fldCharType='end'/></w:r><w:r><w:t>に着く</w:t></w:r></w:p>";
    let odt = "<document><body><text><p>船は<ruby><ruby-base>東京</ruby-base>\
               <ruby-text>とうきょう</ruby-text></ruby>に着く</p></text></body></document>";
    for content in [docx_with(RUBY, &[]), docx_with(field, &[]), open_document(odt)] {
        assert_eq!(text_of("a", content).await, RUBY_TEXT);
    }
}

#[tokio::test]
async fn a_docx_has_its_charts_and_embedded_files_in_their_places() {
    let [first, second] = graphics().map(|it| drawing(&it));
    let object = |id, program| {
        format!(
            "<w:p><w:r><w:object><o:OLEObject r:id='{id}' ProgID='{program}'/></w:object></w:r></w:p>"
        )
    };
    let body = format!(
        "<w:p><w:r><w:t>Before</w:t></w:r>{first}<w:r><w:t>After</w:t></w:r></w:p>\
         <w:tbl><w:tr><w:tc><w:p>{second}</w:p></w:tc></w:tr></w:tbl>{}{}",
        object("r3", "Acrobat"),
        object("r4", "Visio.Drawing.15")
    );
    let parts = [
        ("chart", "word/charts/chart1.xml", &*chart()),
        ("diagramData", "word/diagrams/data1.xml", SMART_ART),
        ("oleObject", "word/embeddings/a.bin", &attachment()),
        ("oleObject", "word/embeddings/b.bin", "?"),
    ];
    let expected = format!(
        "Before\n\n{CHART_TEXT}\n\nAfter\n\n| [SmartArt]<br>- Harbour master<br>- Pilot |\n| --- |\n\n\
         [Embedded file Acrobat]\n\n[Page 1]\n\nTide table\n\n[End of Acrobat]\n\n\
         [The embedded Visio.Drawing.15 is left out.]\n"
    );
    assert_eq!(text_of("a.docx", docx_with(&body, &parts)).await, expected);
}

#[tokio::test]
async fn a_docx_body_may_be_in_other_formats() {
    let html = "<html><head><title>Unseen</title></head><body><h1>Caf&eacute;</h1></body></html>";
    let archive = "MIME-Version: 1.0\r\nContent-Type: multipart/related; boundary=B\r\n\r\n--B\r\n\
        Content-Type: text/html; charset=windows-1252\r\nContent-Transfer-Encoding: quoted-printable\
        \r\n\r\n<p>Tea is =801,2=\r\n00</p>\r\n--B--\r\n";
    let parts = [
        ("aFChunk", "word/d.mht", archive),
        ("aFChunk", "word/a.html", html),
        ("aFChunk", "word/b.txt", "\u{FEFF}Opens in May"),
        ("aFChunk", "word/c.rtf", r"{\rtf1 Closed}"),
    ];
    let body = String::from_iter((1..=parts.len()).map(|id| format!("<w:altChunk r:id='r{id}'/>")));
    let expected = "Tea is €1,200\n\n# Café\n\nOpens in May\n\n[The embedded c.rtf is left out.]\n";
    assert_eq!(text_of("a.docx", docx_with(&body, &parts)).await, expected);
}

#[tokio::test]
async fn what_is_not_text_or_not_shown_is_named_first() {
    let body = "<w:p><w:r><w:t>Kept</w:t></w:r><w:del><w:r><w:delText>Gone</w:delText></w:r></w:del>\
                <w:r><w:rPr><w:vanish/></w:rPr><w:t>Unseen</w:t></w:r></w:p>";
    let parts = [("image", "word/media/a.png", "?"), ("video", "word/media/b.mp4", "?")];
    let expected = "[Left out: hidden text, images, sound or video, tracked deletions.]\n\nKept\n";
    assert_eq!(text_of("a.docx", docx_with(body, &parts)).await, expected);
}

#[tokio::test]
async fn a_sheet_has_its_header_charts_and_embedded_files() {
    let sheet = "<sheetData><row r='1'><c r='A1' t='inlineStr'><is><r><t>2</t></r>\
        <r><rPr><vertAlign val='superscript'/></rPr><t>10</t></r></is></c></row></sheetData>\
        <headerFooter><oddHeader>&amp;C&amp;BIn thousands</oddHeader>\
        <oddFooter>Page &amp;P</oddFooter></headerFooter><drawing r:id='r1'/>";
    let own = relations(&[("drawing", "xl/drawings/d.xml"), ("oleObject", "xl/embeddings/a.bin")]);
    let drawn = relations(&[("chart", "xl/charts/chart1.xml"), ("diagramData", "xl/data.xml")]);
    let parts = [
        ("xl/worksheets/_rels/sheet1.xml.rels", &*own),
        ("xl/drawings/d.xml", "<wsDr/>"),
        ("xl/drawings/_rels/d.xml.rels", &drawn),
        ("xl/charts/chart1.xml", &chart()),
        ("xl/data.xml", SMART_ART),
        ("xl/embeddings/a.bin", "?"),
    ];
    let expected = format!(
        "[Sheet 1: Wide]\n\n[Header: In thousands]\n\n|  | A |\n| --- | --- |\n| 1 | 2^10 |\n\n\
         {CHART_TEXT}\n\n{SMART_ART_TEXT}\n\n[The embedded a.bin is left out.]\n"
    );
    assert_eq!(text_of("a.xlsx", xlsx_with(sheet, &["General"], &parts)).await, expected);
}

#[tokio::test]
async fn a_deck_has_its_charts_objects_and_master() {
    let object = "<p:oleObj r:id='r3' progId='Acrobat'/>";
    let object = graphic("http://schemas.openxmlformats.org/presentationml/2006/ole", object);
    let power = "<a:tbl><a:tr><a:tc><a:txBody><a:p><a:r><a:t>2</a:t></a:r>\
                 <a:r><a:rPr baseline='30000'/><a:t>10</a:t></a:r></a:p></a:txBody></a:tc></a:tr></a:tbl>";
    let frames =
        graphics().into_iter().chain([object, graphic(&format!("{DRAWING}/table"), power)]);
    let frames =
        String::from_iter(frames.map(|it| format!("<p:graphicFrame>{it}</p:graphicFrame>")));
    let own = relations(&[
        ("chart", "ppt/charts/chart1.xml"),
        ("diagramData", "ppt/data.xml"),
        ("oleObject", "ppt/embeddings/a.bin"),
        ("slideLayout", "ppt/slideLayouts/a.xml"),
    ]);
    let notice = format!("<p:cSld><p:spTree>{}</p:spTree></p:cSld>", text_shape("Draft only"));
    let parts = [
        ("ppt/slides/_rels/slide1.xml.rels", &*own),
        ("ppt/charts/chart1.xml", &chart()),
        ("ppt/data.xml", SMART_ART),
        ("ppt/embeddings/a.bin", &attachment()),
        ("ppt/slideLayouts/a.xml", &slide_part("sldLayout", &notice)),
    ];
    let expected =
        [CHART_TEXT, SMART_ART_TEXT, "Tide table", "| 2^10 |", "[Slide master]\n\nDraft only"];
    assert_in_order(&text_of("a.pptx", pptx_with(&frames, &parts)).await, &expected);
}

#[tokio::test]
async fn open_documents_have_their_masters_headers_and_formulas() {
    let styles = "<styles><master-page name='M'><header><p>In thousands</p></header>\
        <footer display='false'><p>Off</p></footer></master-page><master-page name='S'>\
        <frame class='title'><p>Click to edit</p></frame><frame><p>Draft only</p></frame>\
        </master-page><style name='T' master-page-name='M'/></styles>";
    let formula = "<math><semantics><annotation>a over b</annotation></semantics></math>";
    let package = |body: &str| {
        zip(&[
            ("mimetype", "application/vnd.oasis.opendocument.text"),
            ("content.xml", &format!("<document><body>{body}</body></document>")),
            ("styles.xml", styles),
            ("Object 1/content.xml", formula),
        ])
    };
    let ods = package("<spreadsheet><table name='Wide' style-name='T'/></spreadsheet>");
    assert_eq!(text_of("a.ods", ods).await, "[Sheet 1: Wide]\n\n[Header: In thousands]\n");
    let odp = "<presentation><page master-page-name='S'><frame><object href='./Object 1'/></frame>\
               </page></presentation>";
    let text = text_of("a.odp", package(odp)).await;
    assert_has(&text, "[Formula: a over b]\n\n[Slide master]\n\nDraft only\n");
}
