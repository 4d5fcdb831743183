//! Writes an equation of Office on one line.

use super::superscripts::parenthesized;
use super::xml::Element;

pub fn math(element: &Element) -> String {
    let all = |between: &str| {
        let terms = element.children().filter(|it| !it.name().ends_with("Pr"));
        Vec::from_iter(terms.map(math)).join(between)
    };
    let term = |name| element.child(name).map(math).unwrap_or_default();
    let sign = |name, usual: &str| {
        let own = element.child(&format!("{}Pr", element.name())).and_then(|it| it.child(name));
        own.and_then(|it| it.attribute("val")).map_or(usual.to_owned(), String::from)
    };
    let script = |mark: &str| match all("") {
        text if text.is_empty() => text,
        text => format!("{mark}{}", parenthesized(&text)),
    };
    match element.name() {
        "t" => element.text(),
        "del" => String::new(),
        "sup" => script("^"),
        "sub" | "lim" => script("_"),
        "f" if sign("type", "") == "noBar" => all("; "),
        // The brackets keep 3½ from reading as 31/2.
        "f" => format!("({}/{})", parenthesized(&term("num")), parenthesized(&term("den"))),
        "rad" => match term("deg") {
            degree if degree.is_empty() => format!("√({})", term("e")),
            degree => format!("({})^(1/{})", term("e"), parenthesized(&degree)),
        },
        "d" => sign("begChr", "(") + &all(&sign("sepChr", "|")) + &sign("endChr", ")"),
        "nary" => format!("{}{}{} {}", sign("chr", "∫"), term("sub"), term("sup"), term("e")),
        "sSup" | "sSub" | "sSubSup" => all("") + " ",
        "acc" => parenthesized(&term("e")) + &sign("chr", "\u{302}"),
        "bar" => format!("bar({})", term("e")),
        "func" => all(" "),
        "m" | "eqArr" => all("; "),
        "mr" => all(", "),
        _ => all(""),
    }
}
