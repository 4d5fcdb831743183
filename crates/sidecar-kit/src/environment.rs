//! The variables that a child process may see.

use std::ffi::OsString;

/// Whole names only, since a family such as `CARGO_*` or `NPM_*` includes its tokens. Proxy and
/// package index addresses stay out because they often embed a password.
#[rustfmt::skip]
const ALLOWED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TMPDIR",
    "XDG_CACHE_HOME", "XDG_CONFIG_DIRS", "XDG_CONFIG_HOME", "XDG_DATA_DIRS", "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR", "XDG_STATE_HOME",
    "SSL_CERT_DIR", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_NAME",
    "CARGO_HOME", "CARGO_TARGET_DIR", "RUSTFLAGS", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN",
    "GOBIN", "GOCACHE", "GOMODCACHE", "GOPATH", "GOROOT",
    "ANDROID_HOME", "GRADLE_USER_HOME", "JAVA_HOME", "MAVEN_HOME", "SDKMAN_DIR", "DOTNET_ROOT",
    "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "PYTHONPATH", "VIRTUAL_ENV",
    "BUN_INSTALL", "DENO_DIR", "NODE_PATH", "NVM_DIR", "PNPM_HOME", "VOLTA_HOME",
    "GEM_HOME", "GEM_PATH", "RBENV_ROOT", "HEX_HOME", "MIX_HOME",
    "ASDF_DATA_DIR", "ASDF_DIR", "MISE_DATA_DIR", "HOMEBREW_PREFIX", "NIX_PATH",
    "CC", "CFLAGS", "CPATH", "CPPFLAGS", "CXX", "CXXFLAGS", "LDFLAGS", "LD_LIBRARY_PATH",
    "LIBRARY_PATH", "PKG_CONFIG_PATH", "DEVELOPER_DIR", "SDKROOT",
];

/// The variables of this process that hold no secret: identity, locale, standard folders and
/// toolchain locations. Start a child process with these alone.
pub fn inherited_environment() -> Vec<(OsString, OsString)> {
    let allowed = |name: &str| ALLOWED.contains(&name) || name.starts_with("LC_");
    std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(allowed)).collect()
}
