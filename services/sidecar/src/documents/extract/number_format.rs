//! Shows a number in a spreadsheet's format. The library garbles all but the plainest formats.

use office_oxide::xlsx::DateTimeValue;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Symbol(char),
    Literal(char),
    /// The brackets of `[h]`, with which hours go past 24.
    Elapsed,
}
use Token::{Elapsed, Literal, Symbol};

/// `None` if the format is not understood, since the bare number is then the safer answer.
pub fn show(number: f64, code: &str, is_1904: bool) -> Option<String> {
    let tokens = tokens(code).filter(|_| number.is_finite())?;
    let sections = Vec::from_iter(tokens.split(|token| *token == Symbol(';')));
    let symbols = symbols(sections[0]);
    if symbols.contains("general") {
        return None;
    }
    let (is_duration, has_time) = (sections[0].contains(&Elapsed), symbols.contains(['h', 's']));
    if is_duration || has_time && !symbols.contains(['d', 'y']) {
        return time(number, &symbols, is_duration);
    } else if symbols.contains(['d', 'm', 'y']) {
        let date = DateTimeValue::from_serial(number, is_1904).filter(|_| number >= 1.0)?;
        return Some(date.to_iso_string());
    }
    let section = *sections.get(usize::from(number < 0.0)).unwrap_or(&sections[0]);
    let text = decimal(number.abs(), section)?;
    // A format may show the sign by colour alone.
    let is_signed = sections.len() > 1 && text.contains(['-', '−', '(']);
    Some(if number < 0.0 && !is_signed { format!("-{text}") } else { text })
}

fn tokens(code: &str) -> Option<Vec<Token>> {
    let (mut tokens, mut rest) = (Vec::new(), code.chars());
    while let Some(character) = rest.next() {
        match character {
            '"' => tokens.extend(rest.by_ref().take_while(|c| *c != '"').map(Literal)),
            '\\' => tokens.push(Literal(rest.next()?)),
            // Padding.
            '_' | '*' => _ = rest.next(),
            '[' => {
                let inner = String::from_iter(rest.by_ref().take_while(|c| *c != ']'));
                if let Some(currency) = inner.strip_prefix('$') {
                    tokens.extend(currency.chars().take_while(|c| *c != '-').map(Literal));
                } else if inner.starts_with(['<', '>', '=']) {
                    return None;
                } else if inner.chars().all(|c| "hmsHMS".contains(c)) {
                    tokens.extend([Elapsed, Symbol(inner.chars().next()?.to_ascii_lowercase())]);
                }
            }
            c if c.is_ascii_alphabetic() || "0#?.,%/@;".contains(c) => {
                tokens.push(Symbol(c.to_ascii_lowercase()));
            }
            c => tokens.push(Literal(c)),
        }
    }
    Some(tokens)
}

fn symbols(tokens: &[Token]) -> String {
    tokens.iter().filter_map(|it| if let Symbol(c) = it { Some(*c) } else { None }).collect()
}

fn time(days: f64, symbols: &str, is_duration: bool) -> Option<String> {
    let places = symbols.split_once("s.").map_or(0, |(_, rest)| rest.matches('0').count().min(3));
    let per_second = 10_u64.pow(places as u32);
    let ticks =
        Some((days.abs() * 86_400.0 * per_second as f64).round()).filter(|it| *it < 1e15)? as u64;
    let seconds = ticks / per_second;
    let hours = if is_duration { seconds / 3600 } else { seconds / 3600 % 24 };
    let sign = if days < 0.0 { "-" } else { "" };
    let mut text = format!("{sign}{hours:02}:{:02}", seconds / 60 % 60);
    if symbols.contains('s') {
        text += &format!(":{:02}", seconds % 60);
    }
    Some(if places > 0 { format!("{text}.{:0places$}", ticks % per_second) } else { text })
}

fn decimal(number: f64, section: &[Token]) -> Option<String> {
    let symbols = symbols(section);
    let digits = symbols.trim_matches('%');
    let mask = digits.trim_end_matches(',');
    let (whole, fraction) = mask.split_once('.').unwrap_or((mask, ""));
    let is_of = |mask: &str, allowed: &str| mask.chars().all(|c| allowed.contains(c));
    if whole.is_empty() || !is_of(whole, "0#?,") || !is_of(fraction, "0#?") {
        return None;
    }
    let (percents, thousands) = (symbols.len() - digits.len(), digits.len() - mask.len());
    let places = fraction.len();
    let scaled = number * 10_f64.powi((places + 2 * percents) as i32 - 3 * thousands as i32);
    // Round halves up, even where floating point leaves the value just below the half.
    let units = Some((scaled * (1.0 + 2.0 * f64::EPSILON)).round()).filter(|it| *it < 1e14)?;
    let all = format!("{units:0width$}", width = places + whole.matches('0').count().max(1));
    let (integer, decimals) = all.split_at(all.len() - places);
    let kept = decimals.trim_end_matches('0').len().max(fraction.rfind('0').map_or(0, |it| it + 1));
    let mut decimals = decimals[..kept].chars();
    let (mut text, mut written) = (String::new(), 0);
    let mut slots = whole.matches(['0', '#', '?']).count();
    for token in section {
        match *token {
            Literal(c) | Symbol(c @ '%') => text.push(c),
            Symbol('.') if kept > 0 => text.push('.'),
            Symbol('0' | '#' | '?') if slots == 0 => text.extend(decimals.next()),
            // The first digit placeholder also takes any extra leading digits.
            Symbol('0' | '#' | '?') => {
                slots -= 1;
                while integer.len() - written > slots {
                    text += &integer[written..=written];
                    written += 1;
                    let left = integer.len() - written;
                    text.extend((whole.contains(',') && left > 0 && left % 3 == 0).then_some(','));
                }
            }
            _ => {}
        }
    }
    Some(text.trim().to_owned())
}
