//! Gives new lines the file's indentation, when a model has misremembered that of the old ones.

/// How a model's indentation turns into the file's.
pub struct Indentation<'a> {
    /// The indentation of each matched line, as the model gave it and as the file has it.
    pairs: Vec<(&'a str, &'a str)>,
    /// Every rule that explains all the pairs.
    rules: Vec<Rule<'a>>,
}

enum Rule<'a> {
    /// This start of the model's lines stands for that start of the file's. One is empty.
    Shift(&'a str, &'a str),
    /// A level is this in the model's lines and that in the file's, such as four spaces and a tab.
    Scale(&'a str, &'a str),
}

impl<'a> Indentation<'a> {
    /// Takes the model's and the file's form of each line. `None` if the two are nested differently.
    pub fn of(lines: impl Iterator<Item = (&'a str, &'a str)>) -> Option<Self> {
        let lines = lines.filter(|(given, _)| !given.trim().is_empty());
        let pairs = Vec::from_iter(lines.map(|(given, real)| (indent(given), indent(real))));
        let (given, real) = pairs.iter().max_by_key(|it| it.0.len()).copied().unwrap_or_default();
        let mut rules = Vec::new();
        rules.extend(real.strip_suffix(given).map(|more| Rule::Shift("", more)));
        rules.extend(given.strip_suffix(real).map(|less| Rule::Shift(less, "")));
        rules.extend((given != real).then_some(Rule::Scale(given, real)));
        rules
            .retain(|rule| pairs.iter().all(|(it, real)| rule.apply(it).as_deref() == Some(*real)));
        (!rules.is_empty()).then_some(Self { pairs, rules })
    }

    /// `None` if the rules disagree about this line, or do not cover it.
    pub fn apply(&self, line: &str) -> Option<String> {
        let (given, text) = line.split_at(indent(line).len());
        if text.is_empty() || self.is_unchanged() {
            return Some(line.to_owned());
        }
        let mut answers = self.rules.iter().map(|rule| rule.apply(given));
        let first = answers.next()??;
        answers.all(|other| other.as_ref() == Some(&first)).then(|| first + text)
    }

    pub fn is_unchanged(&self) -> bool {
        self.pairs.iter().all(|(given, real)| given == real)
    }
}

impl Rule<'_> {
    fn apply(&self, given: &str) -> Option<String> {
        match self {
            Self::Shift(from, to) => Some(format!("{to}{}", given.strip_prefix(from)?)),
            Self::Scale(from, to) => {
                let (from_unit, to_unit) = (from.chars().next()?, to.chars().next()?);
                let is_plain = |text: &str, unit| text.chars().all(|c| c == unit);
                let length = given.len() * to.len();
                let fits = is_plain(given, from_unit) && is_plain(to, to_unit);
                (fits && length.is_multiple_of(from.len()))
                    .then(|| to_unit.to_string().repeat(length / from.len()))
            }
        }
    }
}

pub fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
