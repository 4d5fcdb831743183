//! Where programs are installed, and the variables that point them at the workbench's own home.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use planck_config::{folders_in, safe_path};

use crate::layout::{Access, Layout};

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys", "/nix/store",
    "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew", "/var/lib/dpkg", "/var/cache/fontconfig",
    "/etc/resolv.conf",
];
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".rustup", ".pyenv", ".nvm", ".volta", ".asdf", ".tool-versions", ".rbenv", ".rvm", ".sdkman",
    ".ghcup", ".opam", ".dotnet/sdk", ".nix-profile", ".cache/ms-playwright", ".local/pipx",
    ".local/share/pipx", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/fnm",
    ".local/share/mise/installs", "miniconda3", "miniforge3", "anaconda3",
];
/// Variables that hold a folder, or a list of folders.
#[rustfmt::skip]
const INSTALLATIONS: &[&str] = &[
    "RUSTUP_HOME", "GOROOT", "JAVA_HOME", "MAVEN_HOME", "ANDROID_HOME", "SDKMAN_DIR", "DOTNET_ROOT",
    "CONDA_PREFIX", "PYENV_ROOT", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH", "NVM_DIR", "VOLTA_HOME",
    "GEM_PATH", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "HOMEBREW_PREFIX",
    "CPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH", "SSL_CERT_DIR",
];
/// What a program in a `bin` folder loads from beside it.
const BESIDE_PROGRAMS: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// If one of these variables is unset, its tool uses a folder in the home or the project.
#[rustfmt::skip]
const CACHES: &[&str] = &[
    "CARGO_HOME", "CARGO_TARGET_DIR", "GOBIN", "GOCACHE", "GOMODCACHE", "GOPATH", "GRADLE_USER_HOME",
    "BUN_INSTALL", "DENO_DIR", "PNPM_HOME", "GEM_HOME", "HEX_HOME", "MIX_HOME", "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME",
];
const MAX_LINKED_PROGRAMS: usize = 100;
const OWN_PROGRAMS: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];

pub(crate) fn in_home(home: &Path) -> impl Iterator<Item = PathBuf> {
    IN_HOME.iter().map(move |name| home.join(name))
}

pub(crate) fn elsewhere(home: &Path, root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = folders_in("PATH");
    // Installers such as Poetry's put only a link on the path.
    let safe = safe_path(root);
    let entries = env::split_paths(&safe)
        .filter(|folder| folder.starts_with(home))
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let links = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .take(MAX_LINKED_PROGRAMS);
    let targets =
        links.filter_map(|link| Some(link.path().with_file_name(link.path().read_link().ok()?)));
    let installed = targets.filter(|target| target.is_file()).map(|target| match target.parent() {
        Some(folder) if folder.ends_with("bin") => folder.to_owned(),
        _ => target,
    });
    let with_libraries =
        [installed.collect(), folders.clone()].concat().into_iter().flat_map(|programs| {
            let beside = BESIDE_PROGRAMS.map(|name| programs.with_file_name(name));
            let is_prefix = programs.ends_with("bin");
            beside.into_iter().filter(move |_| is_prefix).chain([programs])
        });
    let named = INSTALLATIONS.iter().flat_map(|name| folders_in(name));
    let found = named.chain(with_libraries).filter(|path| path.parent().is_some());
    SYSTEM.iter().map(PathBuf::from).chain(found)
}

/// The whole environment of a confined workbench.
pub(crate) fn environment(
    layout: &Layout,
    home: &Path,
    scratch: &Path,
) -> Vec<(OsString, OsString)> {
    let mut variables = planck_sidecar_kit::inherited_environment();
    variables.retain(|(name, value)| {
        !CACHES.iter().any(|cache| name == cache) || layout.access(value.as_ref()) == Access::Write
    });
    let programs = folders_in("PATH").into_iter().chain(OWN_PROGRAMS.map(|name| home.join(name)));
    variables.extend(env::join_paths(programs).map(|path| ("PATH".into(), path)));
    variables.extend([("HOME".into(), home.into()), ("TMPDIR".into(), scratch.into())]);
    variables
}

/// Files that give Python the user's own packages, while `pip install --user` goes to `own_home`.
pub(crate) fn python_paths(home: &Path, own_home: &Path) -> Vec<(PathBuf, String)> {
    let versions = fs::read_dir(home.join(".local/lib")).into_iter().flatten().flatten();
    let packages = versions.map(|version| version.path().join("site-packages"));
    let file = |users: PathBuf| {
        let own = own_home.join(users.strip_prefix(home).ok()?);
        Some((own.join("user.pth"), users.to_str()?.to_owned()))
    };
    packages.filter(|folder| folder.is_dir()).filter_map(file).collect()
}
