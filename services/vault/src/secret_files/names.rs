//! What the name of a file or of a variable says about its content.

use std::ffi::OsStr;

const SEPARATORS: [char; 3] = ['_', '-', '.'];
const EXAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];
/// `config.env.ts` is a program.
const CODE: [&str; 9] = ["js", "mjs", "cjs", "ts", "json", "py", "rb", "php", "md"];

#[rustfmt::skip]
const PASSWORD_ENDINGS: &[&str] = &["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "PASS", "PWD"];
const PASSWORD_WORDS: &[&str] = &["PW", "PIN"];
/// Words that end like a word for a password, but mean something else.
const LOOKALIKES: &[&str] = &["BYPASS", "COMPASS", "OVERPASS", "OLDPWD"];
#[rustfmt::skip]
const KEY_ENDINGS: &[&str] = &["KEY", "KEYS", "TOKEN", "SECRETS", "CREDENTIAL", "CREDENTIALS"];
#[rustfmt::skip]
const KEY_WORDS: &[&str] = &["AUTHORIZATION", "PAT", "PEPPER", "SALT", "SIG", "SIGNATURE", "MNEMONIC"];
/// The endings of words that name a login, so that the value may be `user:password`.
#[rustfmt::skip]
const LOGIN_ENDINGS: &[&str] = &["AUTH", "AUTHENTICATION", "CRED", "CREDS", "CREDENTIAL", "CREDENTIALS", "LOGIN", "LOGINS"];
/// The last word of a setting whose value may have a colon, as in `LOGIN_REDIRECT=accounts:home`.
#[rustfmt::skip]
const PLACES_AND_RIGHTS: &[&str] = &[
    "BACKEND", "CALLBACK", "CLASS", "ENDPOINT", "HANDLER", "PAGE", "PERMISSION", "PERMISSIONS", "REDIRECT",
    "ROLE", "ROLES", "ROUTE", "SERVER", "URI", "URL", "VIEW",
];
/// Words in `SETTINGS` that can also be the last of a login's name, as in `BASIC_AUTH_USER`.
const ALSO_LOGINS: &[&str] = &["DIGEST", "HEADER", "USER"];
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
pub(super) enum NameKind {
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

/// The words of the file name, if it is that of a `.env` file or of an example of one.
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

/// Only the last word besides `env` counts, so `example.com.env` is no example.
fn is_example(words: &[String]) -> bool {
    words.iter().rfind(|word| *word != "env").is_some_and(|last| EXAMPLES.contains(&last.as_str()))
}

pub(super) fn name_kind(variable: &str) -> NameKind {
    let name = variable.to_uppercase();
    let words = Vec::from_iter(name.split(SEPARATORS));
    let has = |endings: &[&str], whole: &[&str]| {
        let mut words = words.iter().filter(|it| !LOOKALIKES.contains(it));
        words.any(|it| whole.contains(it) || endings.iter().any(|end| it.ends_with(end)))
    };
    if words.last().is_some_and(|last| SETTINGS.contains(last)) && !name.ends_with("SECRET_ID") {
        NameKind::Setting
    } else if has(PASSWORD_ENDINGS, PASSWORD_WORDS) {
        NameKind::Password
    } else if has(&[], &["PUBLIC", "PUBLISHABLE"]) && has(&["KEY"], &[]) && !has(&[], &["PRIVATE"])
    {
        NameKind::Setting
    } else if has(KEY_ENDINGS, KEY_WORDS) || last_word(&name) == "AUTH" {
        NameKind::Key
    } else {
        NameKind::Unknown
    }
}

/// `DB_PASSWORD` names a secret, where `PASSWORD_MIN_CHARS` may only be about one.
pub(super) fn ends_in_a_secret(variable: &str) -> bool {
    matches!(name_kind(last_word(variable)), NameKind::Password | NameKind::Key)
}

/// Whether the name says that it holds a login, as `SMTP_LOGIN`, `HTTP_AUTH_STAGING` and
/// `PROXY_USER` do.
pub(super) fn names_a_login(variable: &str) -> bool {
    let name = variable.to_uppercase();
    let last = last_word(&name);
    let is_login_word = |word: &str| LOGIN_ENDINGS.iter().any(|end| word.ends_with(end));
    let is_setting = PLACES_AND_RIGHTS.contains(&last)
        || SETTINGS.contains(&last) && !ALSO_LOGINS.contains(&last);
    !is_setting && name.split(SEPARATORS).any(is_login_word)
        || name.contains("PROXY") && last == "USER"
}

pub(super) fn ends_in_a_login(variable: &str) -> bool {
    let last = last_word(variable).to_uppercase();
    names_a_login(&last) || matches!(&*last, "USER" | "USERS")
}

pub(super) fn is_about_auth(variable: &str) -> bool {
    variable.split(SEPARATORS).any(|word| word.eq_ignore_ascii_case("AUTH"))
}

/// The last word that says what a variable holds: `PASSWORD` in `PASSWORD_2`, `PIN` in `PIN_CODE`,
/// and `AUTH` in `AUTH_BASIC`.
fn last_word(variable: &str) -> &str {
    let is_suffix = |word: &str| {
        word.parse::<u32>().is_ok()
            || ["CODE", "BASIC"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    variable.rsplit(SEPARATORS).find(|word| !is_suffix(word)).unwrap_or_default()
}
