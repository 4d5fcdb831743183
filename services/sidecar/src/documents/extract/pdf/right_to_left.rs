//! Hebrew and Arabic, which a PDF draws from the left like any other text.

pub fn is_letter(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8FF}' | '\u{FB1D}'..='\u{FDCF}' | '\u{FDF0}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}')
        && !c.is_numeric()
}

/// `drawn` is in order from left to right.
pub fn in_reading_order(drawn: &str) -> String {
    let mut text = Vec::from_iter(drawn.chars());
    let is_other_letter = |c: &char| c.is_alphabetic() && !is_letter(*c);
    if drawn.matches(is_letter).count() > drawn.chars().filter(is_other_letter).count() {
        reverse_letters(trimmed(&mut text, |c| !c.is_whitespace()));
    } else {
        text.split_mut(is_other_letter)
            .for_each(|quote| reverse_letters(trimmed(quote, is_letter)));
    }
    String::from_iter(text)
}

/// Numbers and words of other scripts keep their direction.
fn reverse_letters(text: &mut [char]) {
    text.reverse();
    let reverse_back =
        |it: &mut [char]| trimmed(it, |c| c.is_alphanumeric() || "%$€₪".contains(c)).reverse();
    for other in text.split_mut(|c| is_letter(*c)) {
        match other.iter().any(|c| c.is_alphabetic()) {
            true => reverse_back(other),
            false => other.split_mut(|c| *c == ' ').for_each(reverse_back),
        }
    }
}

fn trimmed(text: &mut [char], is_kept: fn(char) -> bool) -> &mut [char] {
    let start = text.iter().position(|c| is_kept(*c)).unwrap_or(0);
    let end = text.iter().rposition(|c| is_kept(*c)).map_or(0, |last| last + 1);
    &mut text[start..end]
}
