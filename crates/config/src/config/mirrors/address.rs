//! Takes the login out of a mirror's address.

use percent_encoding::percent_decode_str;
use planck_vault::Injection;
use reqwest::Url;
use reqwest::header::AUTHORIZATION;

/// A user's name with no password is a token if it has this many bytes.
const SHORTEST_TOKEN: usize = 16;
const UNCLEAR: &str = "it may hold a credential that cannot be moved to the proxy. Write it as \
    https://user:password@host/path, with no query, and with special characters percent-encoded";

#[derive(Clone)]
pub(super) struct Login {
    pub injection: Injection,
    pub value: String,
    /// The part to mask. It is empty for a user's name alone.
    pub secret: String,
}

impl Login {
    pub fn basic(user: &str, password: &str) -> Self {
        let is_token = password.is_empty() && user.len() >= SHORTEST_TOKEN;
        Self {
            injection: Injection::Basic { username: user.to_owned() },
            value: password.to_owned(),
            secret: if is_token { user } else { password }.to_owned(),
        }
    }

    pub fn token(prefix: &str, token: &str) -> Self {
        let injection = Injection::Header { name: AUTHORIZATION, prefix: prefix.to_owned() };
        let secret = token.rsplit(' ').next().unwrap_or(token).to_owned();
        Self { injection, value: token.to_owned(), secret }
    }
}

/// One word of a setting, such as `sparse+https://ann:password@host/index/` or `direct`.
pub(super) struct Address {
    /// The word without its login. All else is as written, since lock files repeat it.
    pub text: String,
    /// None if the word is no web address.
    pub url: Option<Url>,
    pub login: Option<Login>,
}

impl Address {
    /// An error does not quote the word.
    pub fn parse(word: &str) -> Result<Self, &'static str> {
        let start = ["http://", "https://"].iter().filter_map(|scheme| word.find(scheme)).min();
        let (before, written) = word.split_at(start.unwrap_or(word.len()));
        let (scheme, rest) = written.split_at(written.find("//").map_or(0, |at| at + 2));
        let authority = rest.split('/').next().unwrap_or_default();
        let (login, place) = rest.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let text = format!("{before}{scheme}{place}");
        // An npm scope may follow a slash, and SSH has a user but no secret. Any other `@` ends a
        // login that was not understood.
        if text.replace("/@", "").replace("ssh://git@", "").contains(['@', '?', '#']) {
            return Err(UNCLEAR);
        }
        let url = start.map(|_| Url::parse(&format!("{scheme}{place}")));
        let login = login.strip_suffix('@').map(|login| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let [user, password] = [user, password].map(percent_decode_str);
            Login::basic(&user.decode_utf8_lossy(), &password.decode_utf8_lossy())
        });
        Ok(Self { text, url: url.transpose().map_err(|_| "it is not a valid address")?, login })
    }
}
