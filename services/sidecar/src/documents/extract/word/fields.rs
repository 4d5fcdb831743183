//! The fields that Word draws from their instruction, and saves no result for.

use quick_xml::escape::escape;

use crate::documents::extract::extras::Extras;

/// The content of a run that stands for the field. Empty for one that shows nothing.
pub fn shown(instruction: &str, extras: &mut Extras) -> String {
    let (name, rest) = instruction.trim().split_once(' ').unwrap_or((instruction.trim(), ""));
    let text = match name.to_ascii_uppercase().as_str() {
        "EQ" => match ruby(rest.trim()) {
            Some((base, reading)) => {
                extras.add_ruby(base, reading);
                base.to_owned()
            }
            None => format!("[Equation in Word's field code: {}]", rest.trim()),
        },
        "SYMBOL" => return symbol(rest).unwrap_or_default(),
        "MACROBUTTON" | "GOTOBUTTON" => rest.trim().split_once(' ').unwrap_or_default().1.into(),
        "AUTONUM" | "AUTONUMLGL" | "AUTONUMOUT" | "LISTNUM" => "[number left out] ".to_owned(),
        _ => return String::new(),
    };
    text_element(&text)
}

pub fn text_element(text: &str) -> String {
    format!("<w:t xml:space=\"preserve\">{}</w:t>", escape(text))
}

/// The word and its reading, from `\* jc2 \o\ad(\s\up 9(reading),word)`.
fn ruby(code: &str) -> Option<(&str, &str)> {
    let (_, raised) = code.split_once(r"\o")?.1.split_once(r"(\s\")?;
    let pair = raised.split_once('(')?.1.strip_suffix(')')?;
    // Which separator it is depends on the author's locale.
    let (reading, base) = pair.split_once("),").or_else(|| pair.split_once(");"))?;
    (!base.contains('\\')).then_some((base, reading))
}

/// From `183 \f "Symbol"`.
fn symbol(code: &str) -> Option<String> {
    let number = code.split_whitespace().next()?;
    let hexadecimal = || u32::from_str_radix(number.strip_prefix("0x")?, 16).ok();
    let number = number.parse().ok().or_else(hexadecimal)?;
    let font = code.split('"').nth(1).unwrap_or_default();
    // The characters of a font of symbols are in the private use area.
    let number = if number < 0x100 { 0xF000 + number } else { number };
    Some(format!("<w:sym w:font=\"{}\" w:char=\"{number:04X}\"/>", escape(font)))
}
