//! Values keep their meaning when a document becomes text.

use super::build::{
    docx, open_document, pdf, pdf_with_forms, pptx, showing, xlsx, xlsx_with_formats,
};
use super::formats::text_of;
use crate::support::assert_has;

#[tokio::test]
async fn merged_cells_leave_the_others_in_their_columns() {
    let cell = |properties: &str, text: &str| {
        format!("<w:tc><w:tcPr>{properties}</w:tcPr><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>")
    };
    let rows = [
        cell("<w:gridSpan w:val='2'/><w:vMerge w:val='restart'/>", "Tea") + &cell("", "1"),
        cell("<w:gridSpan w:val='2'/><w:vMerge/>", "") + &cell("", "2"),
        "<w:trPr><w:gridBefore w:val='2'/></w:trPr>".to_owned() + &cell("", "3"),
    ];
    let table = format!("<w:tbl><w:tr>{}</w:tr></w:tbl>", rows.join("</w:tr><w:tr>"));
    let expected = "| Tea |  | 1 |\n| --- | --- | --- |\n|  |  | 2 |\n|  |  | 3 |\n";
    assert_has(&text_of("a.docx", docx(&table)).await, expected);
}

#[tokio::test]
async fn a_table_in_a_cell_adds_no_columns() {
    let text = |text| format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>");
    let table = |a, b| format!("<w:tbl><w:tr><w:tc>{a}</w:tc><w:tc>{b}</w:tc></w:tr></w:tbl>");
    let outer = table(table(text("1"), text("2")), text("3"));
    assert_has(&text_of("a.docx", docx(&outer)).await, "| 1 \\| 2 | 3 |\n| --- | --- |\n");
}

#[tokio::test]
async fn a_number_is_shown_in_its_format_or_bare() {
    let afternoon = 14.5 / 24.0;
    let cases = [
        (1.5, "[h]", "36:00"),
        (afternoon, "h.mm", "14:30"),
        (afternoon, r"hh\:mm", "14:30"),
        (afternoon, r#"h"時"mm"分""#, "14:30"),
        (afternoon, "[$-409]h:mm AM/PM;@", "14:30"),
        (83.45 / 86_400.0, "mm:ss.00", "00:01:23.45"),
        (46_082.0, "mmm-yy", "2026-03-01"),
        (123_456_789.0, "000-00-0000", "123-45-6789"),
        (5_551_234_567.0, "(000) 000-0000", "(555) 123-4567"),
        (7.0, r#""INV-"0000"#, "INV-0007"),
        (2.5, "00", "03"),
        (1.005, "0.00", "1.01"),
        (0.05, "#.0#", "0.05"),
        (0.256, "0%", "26%"),
        (12.0, r#"0 "days""#, "12 days"),
        (1_234_567.0, r#"0.0,,"M""#, "1.2M"),
        (-1234.5, "[$€-407] #,##0.00", "-€ 1,234.50"),
        (-1234.5, r#"_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_)"#, "$(1,234.50)"),
        (-3.0, "0;[Red]0", "-3"),
        (1.5, "# ?/?", "1.5"),
        (12_345.678, "0.00E+00", "12345.678"),
        (5_551_234.0, "[>9999999](###) ###-####;###-####", "5551234"),
        (4.0, ";;;", "4"),
    ];
    let rows = String::from_iter(cases.iter().zip(1..).map(|((value, ..), row)| {
        format!("<row r='{row}'><c r='A{row}' s='{row}'><v>{value}</v></c></row>")
    }));
    let codes = [&["General"][..], &cases.map(|(_, code, _)| code)].concat();
    let text = text_of("a.xlsx", xlsx_with_formats(&rows, &codes)).await;
    for ((.., shown), row) in cases.iter().zip(1..) {
        assert_has(&text, &format!("| {row} | {shown} |"));
    }
}

#[tokio::test]
async fn formulas_are_shown_when_all_their_results_are_zero() {
    let sheet = |second: u8| {
        xlsx(&format!(
            "<row r='1'><c r='A1'><f>1-1</f><v>0</v></c><c r='B1'><f>3+4</f><v>{second}</v></c></row>"
        ))
    };
    assert_has(&text_of("a.xlsx", sheet(0)).await, "| =3+4 [saved result: 0] |");
    assert_has(&text_of("a.xlsx", sheet(7)).await, "| 1 | 0 | 7 |");
}

#[tokio::test]
async fn a_superscript_stays_apart_from_its_number() {
    let style = |name: &str, position: &str| {
        format!("<style name='{name}'><text-properties text-position='{position} 58%'/></style>")
    };
    let styles = style("U", "super") + &style("D", "-33%");
    let line = "2{1}{0} 2{n+1} 1{st} H[2}O 101[2}".replace('}', "</span>");
    let line = line.replace('{', "<span style-name='U'>").replace('[', "<span style-name='D'>");
    let odt = format!(
        "<document><automatic-styles>{styles}</automatic-styles>\
         <body><text><p>{line}</p></text></body></document>"
    );
    assert_eq!(text_of("a.odt", open_document(&odt)).await, "2^10 2^(n+1) 1st H2O 101_2\n");

    let page =
        "BT /F 12 Tf 50 700 Td (2) Tj /F 7 Tf 6.7 4 Td (10) Tj /F 12 Tf 7.8 -4 Td ( m) Tj ET";
    assert_eq!(text_of("a.pdf", pdf(&[page])).await, "[Page 1]\n\n2^10 m\n");
    let runs = "2</a:t></a:r><a:r><a:rPr baseline='30000'/><a:t>10</a:t></a:r><a:r><a:t> m";
    assert_eq!(text_of("a.pptx", pptx(runs)).await, "[Slide 1]\n\n2<sup>10</sup> m\n");
    let row = "<row r='1'><c r='A1' t='s'><v>0</v></c></row>";
    assert_has(&text_of("a.xlsx", xlsx(row)).await, "| 1 | 2^10 |");
}

#[tokio::test]
async fn an_equation_keeps_its_structure() {
    let equation = "{3}<m:f><m:num>{1}</m:num><m:den>{2}</m:den></m:f>{&lt;}<m:rad><m:deg/><m:e>{99}</m:e>\
                    </m:rad>{+}<m:sSup><m:e>{2}</m:e><m:sup>{n+1}</m:sup></m:sSup>";
    let equation = equation.replace('{', "<m:r><m:t>").replace('}', "</m:t></m:r>");
    let space = "xmlns:m='http://schemas.openxmlformats.org/officeDocument/2006/math'";
    let body = format!("<w:p><m:oMath {space}>{equation}</m:oMath></w:p>");
    assert_has(&text_of("a.docx", docx(&body)).await, "3(1/2)<√(99)+2^(n+1)");
}

#[tokio::test]
async fn a_scan_with_a_stamp_is_named_but_a_page_with_a_logo_is_not() {
    let stamp = showing("Scanned with CamScanner");
    let [scan, logo] = [600, 60].map(|size| format!("q {size} 0 0 {size} 0 0 cm /I Do Q {stamp}"));
    assert_has(&text_of("a.pdf", pdf(&[&scan, &logo])).await, "only OCR can read: page 1.]");
}

#[tokio::test]
async fn hebrew_in_a_pdf_is_in_reading_order() {
    let form = "BT /F 12 Tf 50 700 Td (CB 12.5% CBA) Tj 0 -14 Td (see BA now) Tj ET".to_owned();
    let text = text_of("a.pdf", pdf_with_forms(&["/X0 Do"], &[form])).await;
    assert_eq!(text, "[Page 1]\n\nאבג 12.5% בג\nsee אב now\n");
}

#[tokio::test]
async fn a_slide_names_a_missing_object_and_drops_placeholders() {
    let odp = "<document><body><presentation><page><frame><object href='./Object 1'/></frame><notes>\
               <p>Smile</p><p><page-number>&lt;number&gt;</page-number></p></notes></page>\
               </presentation></body></document>";
    let expected = "[Slide 1]\n\n[The embedded Object 1 is left out.]\n\n> **Notes:**\n> Smile\n";
    assert_eq!(text_of("a.odp", open_document(odp)).await, expected);
}
