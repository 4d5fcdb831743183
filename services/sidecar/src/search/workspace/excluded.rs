//! Recognises files with secrets or generated code by their paths, to keep them out of the index.

use std::path::Path;

#[rustfmt::skip]
const NAMES: &[&str] = &[
    ".git", ".envrc", ".netrc", "_netrc", ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass", ".my.cnf",
    ".htpasswd", ".git-credentials", ".dockercfg", ".s3cfg", ".boto", ".vault-token", ".dev.vars",
    ".flaskenv", ".mcp.json", "kubeconfig", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk",
];
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    ".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx", ".tfvars",
    ".tfvars.json", ".tfstate", ".tfstate.backup", ".secret", ".secret.exs",
    ".min.js", ".min.mjs", ".min.css", ".js.map", ".css.map",
];
const PATHS: &[&str] = &[
    ".planck/config.json",
    ".docker/config.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
];
/// These count only with one of [`DATA_EXTENSIONS`]: `credentials.rs` is code about secrets, and
/// holds none.
const SECRET_WORDS: &[&str] = &["credentials", "secret", "secrets"];
const DATA_EXTENSIONS: &[&str] =
    &["", "json", "yaml", "yml", "toml", "ini", "cfg", "conf", "xml", "txt", "csv", "properties"];
const EXAMPLES: &[&str] = &["example", "sample", "template", "dist"];
/// What editors, backups and variants add to a name.
const COPY_SUFFIXES: &[&str] =
    &["backup", "bak", "copy", "local", "old", "orig", "save", "swp", "tmp"];

pub fn is_excluded(path: &Path, root: &Path) -> bool {
    let lower =
        |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    let (folder, name) = (lower(path.parent().and_then(Path::file_name)), lower(path.file_name()));
    let name = original(&name);
    if is_example(name) {
        return false;
    }
    let above = lower(path.strip_prefix(root).ok().and_then(Path::parent).map(Path::as_os_str));
    let plain = name.trim_start_matches('.');
    let (stem, extension) = plain.rsplit_once('.').unwrap_or((plain, ""));
    let mut words = stem.split(['.', '-', '_', ' ']).chain([&*folder]).chain(above.split('/'));
    NAMES.contains(&name)
        || PATHS.iter().any(|it| it.split_once('/') == Some((&folder, name)))
        || [".env.", ".env-", ".env_", ".envrc."].iter().any(|it| name.starts_with(it))
        || name.contains(".env.") && planck_vault::is_dotenv(name.as_ref())
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (DATA_EXTENSIONS.contains(&extension) && words.any(|it| SECRET_WORDS.contains(&it)))
}

/// The name of the file that this one is a copy of.
fn original(mut name: &str) -> &str {
    loop {
        name = name.trim_matches(['#', '~']);
        let is_added = |end: &str| {
            COPY_SUFFIXES.contains(&end)
                || end.chars().all(|c| c.is_ascii_digit() || "()".contains(c))
        };
        match name.rsplit_once(['.', ' ']) {
            Some((rest, end)) if !rest.is_empty() && is_added(end) => name = rest,
            _ => return name,
        }
    }
}

/// As in `.env.example` and `example.env`, but not `example.com.env`.
fn is_example(name: &str) -> bool {
    let (stem, end) = name.rsplit_once(['.', '-', '_']).unwrap_or_default();
    let before_end = stem.rsplit(['.', '-', '_']).next().unwrap_or_default();
    name.contains(".env") && EXAMPLES.contains(if end == "env" { &before_end } else { &end })
}
