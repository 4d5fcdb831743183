//! Counts the items of a list with levels, and writes labels such as `2.1`, `(b)` and `Article IV`.

use super::extras::Extras;

pub const MAX_LEVELS: usize = 10;
/// Larger numbers are shown in digits, since letters or Roman numerals would be absurdly long.
const MAX_SPELLED: usize = 4000;

/// Formats that count through a fixed sequence of characters.
const SEQUENCES: &[(&str, &str)] = &[
    ("decimalEnclosedCircle", "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"),
    ("decimalEnclosedCircleChinese", "①②③④⑤⑥⑦⑧⑨⑩"),
    ("ideographTraditional", "甲乙丙丁戊己庚辛壬癸"),
    ("ideographZodiac", "子丑寅卯辰巳午未申酉戌亥"),
    (
        "aiueoFullWidth",
        "アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモヤユヨラリルレロワヲン",
    ),
    (
        "irohaFullWidth",
        "イロハニホヘトチリヌルヲワカヨタレソツネナラムウヰノオクヤマケフコエテアサキユメミシヱヒモセス",
    ),
    ("ganada", "가나다라마바사아자차카타파하"),
    ("chosung", "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ"),
    ("russianLower", "абвгдежзиклмнопрстуфхцчшщыэюя"),
    ("russianUpper", "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ"),
];
const CARDINALS: &str = "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve Thirteen \
                         Fourteen Fifteen Sixteen Seventeen Eighteen Nineteen Twenty";
const ORDINALS: &str = "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth Eleventh \
                        Twelfth Thirteenth Fourteenth Fifteenth Sixteenth Seventeenth Eighteenth \
                        Nineteenth Twentieth";

#[derive(Clone, Default)]
pub struct Level {
    pub start: usize,
    /// By Word's name for it, such as `lowerRoman`. Empty for a level that is not defined.
    pub format: String,
    /// Such as `%1.%2`, where `%1` is the first level's number. The tenth level's is `%0`.
    pub pattern: String,
    /// How many of the outermost levels make this one start again.
    pub restarted_by: usize,
    /// Whether all numbers of its label are in digits.
    pub is_legal: bool,
}

pub type Levels = [Level; MAX_LEVELS];

/// The last number at each level.
#[derive(Default)]
pub struct Counter([Option<usize>; MAX_LEVELS]);

impl Counter {
    /// Counts an item at `depth`, from 0. `restart` is the item's explicit number, if it has one.
    pub fn count(&mut self, levels: &Levels, depth: usize, restart: Option<usize>) {
        for (index, (number, level)) in self.0.iter_mut().zip(levels).enumerate() {
            if index == depth {
                let next = number.map_or(level.start, |last| last.saturating_add(1));
                *number = Some(restart.unwrap_or(next));
            } else if index < depth {
                // A level that was skipped counts as begun.
                number.get_or_insert(level.start);
            } else if depth < level.restarted_by {
                *number = None;
            }
        }
    }

    /// The label of the item that was counted last. `None` for a bullet.
    pub fn label(&self, levels: &Levels, depth: usize, extras: &mut Extras) -> Option<String> {
        let own = &levels[depth];
        if matches!(own.format.as_str(), "" | "bullet") {
            return None;
        }
        let mut pieces = own.pattern.split('%');
        let mut label = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let Some(digit) = piece.chars().next().and_then(|c| c.to_digit(10)) else {
                label += &format!("%{piece}");
                continue;
            };
            let index = (digit as usize + MAX_LEVELS - 1) % MAX_LEVELS;
            let (level, number) = (&levels[index], self.0[index].unwrap_or(levels[index].start));
            let is_digits = own.is_legal && level.format != "decimalZero";
            let format = if is_digits { "decimal" } else { &level.format };
            label += &numeral(number, format).unwrap_or_else(|| {
                extras.leave_out(format!("the list numerals \"{format}\" (digits stand in)"));
                number.to_string()
            });
            label += &piece[1..];
        }
        Some(label.trim().to_owned())
    }
}

fn numeral(number: usize, format: &str) -> Option<String> {
    let word = |words: &str| words.split(' ').nth(number - 1).map(String::from);
    match format {
        "" | "none" | "bullet" => Some(String::new()),
        "decimal" | "decimalHalfWidth" => Some(number.to_string()),
        "decimalZero" => Some(format!("{number:02}")),
        "decimalFullWidth" | "decimalFullWidth2" => {
            number.to_string().chars().map(|c| char::from_u32(c as u32 + 0xFEE0)).collect()
        }
        "numberInDash" => Some(format!("- {number} -")),
        _ if !(1..MAX_SPELLED).contains(&number) => None,
        // After z come aa and bb.
        "lowerLetter" => Some(letter(number - 1).repeat(number.div_ceil(26))),
        "upperLetter" => numeral(number, "lowerLetter").map(|it| it.to_uppercase()),
        // OpenDocument's, where after z come aa and ab.
        "lowerAlphabetic" if number <= 26 => Some(letter(number - 1)),
        "lowerAlphabetic" => Some(numeral((number - 1) / 26, format)? + &letter(number - 1)),
        "upperAlphabetic" => numeral(number, "lowerAlphabetic").map(|it| it.to_uppercase()),
        "upperRoman" => Some(roman(number)),
        "lowerRoman" => Some(roman(number).to_lowercase()),
        "ordinal" => Some(match (number % 10, number / 10 % 10) {
            (_, 1) | (0 | 4.., _) => format!("{number}th"),
            (last, _) => format!("{number}{}", ["st", "nd", "rd"][last - 1]),
        }),
        "cardinalText" => word(CARDINALS),
        "ordinalText" => word(ORDINALS),
        "japaneseCounting"
        | "chineseCounting"
        | "chineseCountingThousand"
        | "taiwaneseCounting"
        | "taiwaneseCountingThousand" => han(number),
        _ => {
            let (_, signs) = SEQUENCES.iter().find(|(name, _)| *name == format)?;
            signs.chars().nth(number - 1).map(String::from)
        }
    }
}

fn letter(index: usize) -> String {
    char::from(b'a' + (index % 26) as u8).to_string()
}

fn roman(mut number: usize) -> String {
    let signs = ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"];
    let mut text = String::new();
    for (sign, value) in signs.iter().zip([1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1]) {
        text += &sign.repeat(number / value);
        number %= value;
    }
    text
}

/// Han numerals up to 99. Above that, Chinese and Japanese differ.
fn han(number: usize) -> Option<String> {
    let digits = ["", "一", "二", "三", "四", "五", "六", "七", "八", "九"];
    match (number / 10, digits[number % 10]) {
        (0, ones) => Some(ones.to_owned()),
        (1, ones) => Some(format!("十{ones}")),
        (tens, ones) => Some(format!("{}十{ones}", digits.get(tens)?)),
    }
}
