//! Puts the arguments of a custom command into its body.

/// The second form is how the original, Elixir Planck writes `$ARGUMENTS`.
const ALL_ARGUMENTS: [&str; 2] = ["$ARGUMENTS", r#"<%= Enum.join(args, " ") %>"#];

/// How far before a `$1` to look for `awk`, so that a huge line costs no more than its length.
const MAX_AWK_BYTES: usize = 300;

/// A stretch of a command's body.
#[derive(PartialEq)]
enum Piece<'a> {
    Text(&'a str),
    All,
    /// `$0` to `$9`, with its number.
    Numbered(usize),
    /// `$ARGUMENTS[0]` to `$ARGUMENTS[9]`, which count from 0.
    Indexed(usize),
}

pub(super) fn takes_arguments(body: &str) -> bool {
    body.contains(ALL_ARGUMENTS[0])
}

/// In one pass, so that a `$1` among the arguments stays as it was typed. It stops growing just
/// past `max_bytes`. With `may_count_from_zero`, a body that has `$0` means the first argument by it.
pub(super) fn expand(
    body: &str,
    arguments: &str,
    may_count_from_zero: bool,
    max_bytes: usize,
) -> String {
    let from_zero = may_count_from_zero && split(body, 0, false).contains(&Piece::Numbered(0));
    let first = usize::from(!from_zero);
    let (pieces, words) = (pieces(body, first), words(arguments));
    let has = |number: &usize| pieces.contains(&Piece::Numbered(*number));
    // Arguments are numbered without a gap, so a lone `$5` is more likely a price.
    let expected = (first..=9).take_while(has).count();
    let takes_all = pieces.contains(&Piece::All);
    let (mut text, mut last_used) = (String::new(), 0);
    for piece in &pieces {
        match *piece {
            _ if text.len() > max_bytes => break,
            Piece::Text(plain) => text += plain,
            Piece::All => text += arguments,
            Piece::Indexed(index) => {
                text += words.get(index).unwrap_or(&"");
                last_used = last_used.max(words.len().min(index + 1));
            }
            Piece::Numbered(number) => match (number - first, words.get(number - first)) {
                (index, Some(word)) if index < expected || !takes_all => {
                    text += word;
                    last_used = last_used.max(index + 1);
                }
                // An optional argument that was left out.
                (index, None) if index < expected && !words.is_empty() => {}
                _ => text += &format!("${number}"),
            },
        }
    }
    if takes_all || last_used == words.len() { text } else { format!("{text}\n\n{arguments}") }
}

/// If a body uses `$ARGUMENTS` and has `$1` only in code blocks, those are a script's own
/// parameters, and are left alone.
fn pieces(body: &str, first: usize) -> Vec<Piece<'_>> {
    let pieces = split(body, first, false);
    let has_numbers = pieces.iter().any(|piece| matches!(piece, Piece::Numbered(_)));
    if pieces.contains(&Piece::All) && !has_numbers { pieces } else { split(body, first, true) }
}

fn split(body: &str, first: usize, numbers_in_code: bool) -> Vec<Piece<'_>> {
    let mut is_code = false;
    Vec::from_iter(body.split_inclusive('\n').flat_map(|line| {
        is_code ^= line.trim_start().starts_with("```");
        pieces_of_line(line, (numbers_in_code || !is_code).then_some(first))
    }))
}

/// `first` is the lowest number that stands for an argument, if any does.
fn pieces_of_line(line: &str, first: Option<usize>) -> Vec<Piece<'_>> {
    let number = |digit: &u8| usize::from(digit - b'0');
    let mut pieces = Vec::new();
    let mut done = 0;
    for (at, _) in line.match_indices(['$', '<', '\\']) {
        let rest = &line[at..];
        let before = &line[line.floor_char_boundary(at.saturating_sub(MAX_AWK_BYTES))..at];
        let all = ALL_ARGUMENTS.iter().find(|marker| rest.starts_with(**marker));
        let (piece, length) = match (all, rest.as_bytes()) {
            _ if at < done => continue,
            (Some(marker), bytes) => match &bytes[marker.len()..] {
                [b'[', digit @ b'0'..=b'9', b']', ..] => {
                    (Piece::Indexed(number(digit)), marker.len() + 3)
                }
                _ => (Piece::All, marker.len()),
            },
            (_, [b'\\', b'$', b'1'..=b'9' | b'A', ..]) => (Piece::Text("$"), 2),
            (_, [b'$', digit @ b'0'..=b'9', after @ ..])
                if first.is_some_and(|first| number(digit) >= first)
                    && !continues_a_price(after)
                    && !is_in_awk(before) =>
            {
                (Piece::Numbered(number(digit)), 2)
            }
            _ => continue,
        };
        pieces.extend([Piece::Text(&line[done..at]), piece]);
        done = at + length;
    }
    pieces.push(Piece::Text(&line[done..]));
    pieces
}

/// As in `$100`, `$1,500`, `$2.50` or `$5k`.
fn continues_a_price(after: &[u8]) -> bool {
    match after {
        [b'0'..=b'9', ..] | [b',' | b'.', b'0'..=b'9', ..] => true,
        [b'k' | b'K' | b'M' | b'B', rest @ ..] => {
            !rest.first().is_some_and(u8::is_ascii_alphanumeric)
        }
        _ => false,
    }
}

/// Whether the end of `line` is between single quotes after `awk`, where `$2` is a column.
fn is_in_awk(line: &str) -> bool {
    line.rsplit_once("awk ").is_some_and(|(_, after)| after.matches('\'').count() % 2 == 1)
}

/// Splits at white space, except inside quotes that start a word. Stops at ten words, one past
/// `$9`.
fn words(mut rest: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = rest.chars().next().filter(|_| words.len() < 10) {
        let quoted = matches!(first, '"' | '\'').then(|| rest[1..].split_once(first)).flatten();
        let (word, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}
