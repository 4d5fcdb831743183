//! Tells which values, or which parts of them, are secret.

use std::ops::Range;

use super::names::{
    NameKind, ends_in_a_login, ends_in_a_secret, is_about_auth, name_kind, names_a_login,
};
use super::{Location, is_word_char};

/// Switches, and the passwords that development servers and examples come with.
#[rustfmt::skip]
const WELL_KNOWN: &[&str] = &[
    "true", "false", "yes", "no", "on", "off", "0", "1", "null", "nil", "none", "enabled", "disabled",
    "admin", "changeme", "change-me", "dev", "example", "guest", "minioadmin", "mysql", "pass",
    "password", "postgres", "root", "secret", "test",
];
/// `SORT_KEY=name` is no secret.
const SHORTEST_KEY: usize = 8;
const SHORTEST_RANDOM_RUN: usize = 20;
/// A user name this long, in a URL with no password, is a token.
const SHORTEST_TOKEN_AS_USER: usize = 20;
const LONGEST_COUNT: usize = 4;
/// `mailto:ann@example.test` is no login.
const NOT_USERS: [&str; 6] = ["jdbc", "mailto", "npm", "sip", "sips", "xmpp"];
/// What comes before the token in an `Authorization` header.
const SCHEMES: [&str; 4] = ["ApiKey", "Basic", "Bearer", "Token"];
const KEY_FILES: [&str; 5] = [".json", ".key", ".p12", ".p8", ".pem"];

/// The secrets in the value of a variable: all of it, some parts, or none.
pub(super) fn in_variable(text: &str, name: &str, whole: Location) -> Vec<Location> {
    let (range, name_kind) = (whole.value.clone(), name_kind(name));
    let value = &text[range.clone()];
    let scheme = value.split_once("://").map(|(scheme, _)| scheme);
    let is_url = scheme.is_some_and(|it| it.chars().all(|c| is_word_char(c) || "+:.".contains(c)));
    if !is_url && is_secret_by_name(name, value) || value.contains("PRIVATE KEY") {
        return vec![whole];
    }
    let mut parts = logins(text, range.clone());
    parts.extend(parameters(text, range.clone()));
    if is_url {
        parts.extend(tokens_in_path(text, range));
    } else if parts.is_empty() && name_kind != NameKind::Setting && looks_secret(value) {
        parts.push(whole);
    } else if parts.is_empty() {
        let last = |secret: &str| Location {
            value: range.end - secret.len()..range.end,
            context: range.start,
        };
        let ending = token_of_header(name, value).or_else(|| password_of_login(name, value));
        parts.extend(login_without_scheme(text, range.clone()).or(ending.map(last)));
    }
    parts
}

/// The secrets in a comment, or in a line that assigns nothing.
pub(super) fn in_free_text(text: &str, range: Range<usize>) -> Vec<Location> {
    let mut locations = logins(text, range.clone());
    locations.extend(parameters(text, range.clone()));
    for word in pieces(text, range, |c| c.is_whitespace() || "\"'`,()".contains(c)) {
        if !text[word.clone()].contains("://") && has_random_run(&text[word.clone()]) {
            locations.push(Location { context: word.start, value: word });
        }
    }
    locations
}

/// The secrets in git's configuration: in URLs (also those in section names), in `extraheader`, and
/// in settings such as `password`.
pub(super) fn in_git_config(text: &str) -> Vec<Location> {
    let mut locations = logins(text, 0..text.len());
    for line in pieces(text, 0..text.len(), |c| c == '\n') {
        let Some((name, value)) = text[line.clone()].split_once('=') else { continue };
        let start = line.start + name.len() + 1;
        let (name, value) = (name.trim().to_lowercase(), value.trim_end().trim_end_matches('"'));
        let end = start + value.len();
        let last_word = value.rsplit([' ', '\t', '"', ':']).next().unwrap_or_default();
        let is_secret = match name.as_str() {
            "extraheader" => {
                let header = value.split(':').next().unwrap_or_default().trim_matches([' ', '"']);
                matches!(name_kind(header), NameKind::Password | NameKind::Key)
                    || looks_secret(value)
            }
            _ => ["token", "password", "pass"].iter().any(|it| name.ends_with(it)),
        };
        if is_secret && !is_well_known(last_word) {
            locations.push(Location { value: end - last_word.len()..end, context: line.start });
        }
        locations.extend(parameters(text, start..end));
    }
    locations
}

/// The passwords in URLs, and the tokens that stand there as user names.
fn logins(text: &str, range: Range<usize>) -> Vec<Location> {
    let mut locations = Vec::new();
    for (at, _) in text[range.clone()].match_indices("://") {
        let (context, start) = (range.start + at, range.start + at + 3);
        let rest = &text[start..range.end];
        let url = rest.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
        let url = url.split("://").next().unwrap_or_default();
        let Some((user, password)) = login(url) else { continue };
        let is_token = user.len() >= SHORTEST_TOKEN_AS_USER
            && matches!(password, "" | "x-oauth-basic")
            && !user.contains(['@', '%', '$']);
        if is_token || has_random_run(user) {
            locations.push(Location { value: start..start + user.len(), context });
        }
        if !is_well_known(password) && password != "x-oauth-basic" {
            let start = start + user.len() + 1;
            locations.push(Location { value: start..start + password.len(), context });
        }
    }
    locations
}

/// The password in a value such as `shop:password@tcp(db:3306)/shop`.
fn login_without_scheme(text: &str, range: Range<usize>) -> Option<Location> {
    let address = text[range.clone()].split(char::is_whitespace).next()?;
    let (user, password) = login(address)?;
    let is_login = user.chars().all(|c| is_word_char(c) || c == '.')
        && !NOT_USERS.contains(&user)
        && !address.contains("@sha256:");
    let start = range.start + user.len() + 1;
    (is_login && !is_well_known(password))
        .then(|| Location { value: start..start + password.len(), context: range.start })
}

/// The user and the password in a URL without its scheme. People leave `@` and `/` in a password
/// unescaped.
fn login(url: &str) -> Option<(&str, &str)> {
    let first = url.find('@')?;
    let host_end = url[first..].find(['/', '?']).map_or(url.len(), |length| first + length);
    // If what follows the `@` has no dot and no port, it may still be part of the password.
    let is_host = url[first..host_end].contains(['.', ':']);
    let login = &url[..url[..if is_host { host_end } else { url.len() }].rfind('@')?];
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let is_port = password.split_once(['/', '?']).is_some_and(|(it, _)| it.parse::<u16>().is_ok());
    (!user.contains(['/', '?']) && !is_port).then_some((user, password))
}

/// Secret parameters, as in `?token=...` and `Server=db;Password=...`.
fn parameters(text: &str, range: Range<usize>) -> Vec<Location> {
    let pairs = pieces(text, range, |c| c.is_whitespace() || "?&;\"".contains(c));
    let secrets = pairs.filter_map(|pair| {
        let (name, value) = text[pair.clone()].split_once('=')?;
        let is_secret = name.chars().all(is_word_char) && is_secret_by_name(name, value);
        is_secret.then(|| Location { value: pair.end - value.len()..pair.end, context: pair.start })
    });
    secrets.collect()
}

/// Tokens in a URL's path, as in the address of a webhook.
fn tokens_in_path(text: &str, url: Range<usize>) -> Vec<Location> {
    let mut parts = pieces(text, url.clone(), |c| c == '/');
    let path = parts.nth(1).map_or(url.end, |host| host.end)..url.end;
    let tokens = pieces(text, path, |c| !is_word_char(c));
    let tokens = tokens.filter(|token| has_random_run(&text[token.clone()]));
    tokens.map(|value| Location { context: value.start, value }).collect()
}

fn is_secret_by_name(name: &str, value: &str) -> bool {
    let is_file = is_path(value) && value[1..].contains(['/', '.'])
        || KEY_FILES.iter().any(|extension| value.ends_with(extension));
    let is_long_enough = match name_kind(name) {
        NameKind::Password => true,
        NameKind::Key => value.len() >= SHORTEST_KEY,
        NameKind::Setting | NameKind::Unknown => false,
    };
    is_long_enough
        && !is_file
        && !is_well_known(value)
        && (ends_in_a_secret(name) || !looks_like_a_setting(value))
}

/// The password in `AUTH_BASIC=ann:password`. `AUTH_SERVER=localhost:8080` has none.
fn password_of_login<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let (user, password) = value.split_once(':')?;
    let is_login = names_a_login(name)
        // `ann:1234` could also be a host and its port.
        && (ends_in_a_login(name) || !looks_like_a_setting(value))
        && !password.starts_with(' ')
        && user.chars().all(|c| c.is_alphanumeric() || "_-.@+\\".contains(c));
    (is_login && !password.is_empty() && !is_variable_reference(password)).then_some(password)
}

/// The token in `AUTH_HEADER=Basic YW5uOnB3`, or in a whole header such as `X-Api-Key: token`.
fn token_of_header<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let (start, token) = value.rsplit_once([' ', ':'])?;
    let is_scheme = |word: &str| SCHEMES.iter().any(|it| word.eq_ignore_ascii_case(it));
    let is_header = is_about_auth(name) || name.to_uppercase().contains("HEADER");
    let has_secret_name = value
        .split_once(':')
        .is_some_and(|(header, _)| header.chars().all(is_word_char) && ends_in_a_secret(header));
    let is_secret = is_header && (has_secret_name || is_scheme(start.rsplit(':').next()?.trim()));
    (is_secret && token.len() >= SHORTEST_KEY && !is_well_known(token)).then_some(token)
}

fn is_path(value: &str) -> bool {
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && value.chars().all(|c| is_word_char(c) || "/.~ ".contains(c))
        && !has_random_run(&value.replace('/', ""))
}

/// A short number, a path, or a host and its port.
fn looks_like_a_setting(value: &str) -> bool {
    let is_count = value.len() <= LONGEST_COUNT && value.chars().all(|c| c.is_ascii_digit());
    let is_server = value.split_once(':').is_some_and(|(host, port)| {
        host.chars().all(|c| is_word_char(c) || c == '.') && port.parse::<u16>().is_ok()
    });
    is_count || is_path(value) || is_server && !has_random_run(value)
}

/// Whether the value is no secret: empty, a usual default, or a reference to another variable.
fn is_well_known(value: &str) -> bool {
    value.is_empty()
        || WELL_KNOWN.iter().any(|known| value.eq_ignore_ascii_case(known))
        || is_variable_reference(value)
}

/// `$NAME`, `${NAME}` or `$(command)`, but not `${NAME:-default}`, whose default may be a secret.
fn is_variable_reference(value: &str) -> bool {
    value.strip_prefix('$').is_some_and(|rest| {
        rest.chars().all(|c| c.is_ascii_uppercase() || c == '_')
            || rest.starts_with(['{', '(']) && rest.ends_with(['}', ')']) && !rest.contains(":-")
    })
}

/// A generated key, or JSON with a field such as `"password"`.
fn looks_secret(value: &str) -> bool {
    let is_secret_field = |part: &str| {
        let name = part.trim_end_matches('\\').rsplit('"').next().unwrap_or_default();
        matches!(name_kind(name), NameKind::Password | NameKind::Key)
    };
    has_random_run(value) || value.rsplit("\":").skip(1).any(is_secret_field)
}

/// Whether it has a long run of letters and digits that changes between them, or between cases,
/// more often than words do.
pub(super) fn has_random_run(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+').any(|run| {
        let kind = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
        let starts_a_word = |a: u8, b: u8| a.is_ascii_uppercase() && b.is_ascii_lowercase();
        let pairs = run.bytes().zip(run.bytes().skip(1));
        let changes = pairs.filter(|(a, b)| kind(*a) != kind(*b) && !starts_a_word(*a, *b));
        run.len() >= SHORTEST_RANDOM_RUN && changes.count() * 4 >= run.len().min(40)
    })
}

/// The non-empty parts of `range` between separators.
fn pieces(
    text: &str,
    range: Range<usize>,
    is_separator: impl Fn(char) -> bool + Copy,
) -> impl Iterator<Item = Range<usize>> {
    let mut next = range.start;
    text[range].split_inclusive(is_separator).filter_map(move |piece| {
        let (start, length) = (next, piece.trim_end_matches(is_separator).len());
        next += piece.len();
        (length > 0).then_some(start..start + length)
    })
}
