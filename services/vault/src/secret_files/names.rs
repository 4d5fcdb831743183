//! What the name of a file or of a variable says about its content.

use std::ffi::OsStr;

const SEPARATORS: [char; 3] = ['_', '-', '.'];
const EXAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];
/// `config.env.ts` is a program.
const CODE: [&str; 9] = ["js", "mjs", "cjs", "ts", "json", "py", "rb", "php", "md"];

#[rustfmt::skip]
const PASSWORD_ENDINGS: &[&str] = &["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "PASS", "PWD"];
const PASSWORD_WORDS: &[&str] = &["PW", "PIN"];
/// These only end like a word for a password.
const LOOKALIKES: &[&str] = &["BYPASS", "COMPASS", "OVERPASS", "OLDPWD"];
#[rustfmt::skip]
const KEY_ENDINGS: &[&str] = &["KEY", "KEYS", "TOKEN", "SECRETS", "CREDENTIAL", "CREDENTIALS"];
#[rustfmt::skip]
const KEY_WORDS: &[&str] = &["AUTHORIZATION", "PAT", "PEPPER", "SALT", "SIG", "SIGNATURE", "MNEMONIC"];
/// The last word of a setting, such as `TOKEN_FILE`, or of a public name, such as `CLIENT_ID`.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "ADDRESS", "ALGORITHM", "ARN", "AUDIENCE", "BUCKET", "COMMIT", "DIGEST", "DIR", "DOMAIN", "DRIVER", "EMAIL",
    "ENABLED", "EXPIRATION", "EXPIRES", "EXPIRY", "FILE", "HEADER", "HOST", "ID", "IMAGE", "IN",
    "ISSUER", "LENGTH", "LIFETIME", "LIMIT", "METHOD", "MODE", "MODEL", "NAME", "PATH", "PORT",
    "PREFIX", "PROVIDER", "REGION", "SCOPE", "SCOPES", "SHA", "TIMEOUT", "TTL", "TYPE", "USER",
    "USERNAME", "VERSION",
];

/// What a variable's name says that it holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// A secret that a person may have chosen, so that even a short one counts.
    Password,
    Key,
    Setting,
    Unknown,
}

/// Whether this is the name of a `.env` file or of an editor's copy of one, and not of an example.
pub fn is_dotenv(name: &OsStr) -> bool {
    dotenv_words(name).is_some_and(|words| !is_example(&words))
}

/// As in `.env.example` and `sample.env`.
pub fn is_dotenv_example(name: &OsStr) -> bool {
    dotenv_words(name).is_some_and(|words| is_example(&words))
}

/// The words of the name, if it is of that family.
fn dotenv_words(name: &OsStr) -> Option<Vec<String>> {
    let name = name.to_string_lossy();
    let name = name.trim_matches(['#', '~']);
    let is_code = || CODE.iter().any(|it| name.rsplit('.').next() == Some(it));
    let is_one = name.starts_with(".env")
        || name.ends_with(".env")
        || name.contains(".env.") && !is_code()
        || [".dev.vars", ".flaskenv"].contains(&name);
    is_one.then(|| name.split(['.', '-', '_']).map(str::to_owned).collect())
}

/// Not `example.com.env`.
fn is_example(words: &[String]) -> bool {
    words.iter().rfind(|word| *word != "env").is_some_and(|last| EXAMPLES.contains(&last.as_str()))
}

pub(super) fn meaning(variable: &str) -> Meaning {
    let name = variable.to_uppercase();
    let words = Vec::from_iter(name.split(SEPARATORS));
    let has = |endings: &[&str], whole: &[&str]| {
        let mut words = words.iter().filter(|it| !LOOKALIKES.contains(it));
        words.any(|it| whole.contains(it) || endings.iter().any(|end| it.ends_with(end)))
    };
    if words.last().is_some_and(|last| SETTINGS.contains(last)) && !name.ends_with("SECRET_ID") {
        Meaning::Setting
    } else if has(PASSWORD_ENDINGS, PASSWORD_WORDS) {
        Meaning::Password
    } else if has(&[], &["PUBLIC", "PUBLISHABLE"]) && has(&["KEY"], &[]) && !has(&[], &["PRIVATE"])
    {
        Meaning::Setting
    } else if has(KEY_ENDINGS, KEY_WORDS) || last_word(&name) == "AUTH" {
        Meaning::Key
    } else {
        Meaning::Unknown
    }
}

/// `DB_PASSWORD` names a secret, where `PASSWORD_MIN_CHARS` may only be about one.
pub(super) fn ends_in_a_secret(variable: &str) -> bool {
    matches!(meaning(last_word(variable)), Meaning::Password | Meaning::Key)
}

/// Of `PASSWORD_2` that is `PASSWORD`, and of `PIN_CODE` it is `PIN`.
fn last_word(variable: &str) -> &str {
    let counts = |word: &&str| word.parse::<u32>().is_err() && !word.eq_ignore_ascii_case("CODE");
    variable.rsplit(SEPARATORS).find(counts).unwrap_or_default()
}
