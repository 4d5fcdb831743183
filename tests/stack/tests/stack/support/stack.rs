//! A user's machine: a home, a workspace and a checkout, and the stack that is installed from it.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

use super::host::Host;
use super::images::{OVERRIDES, REPOSITORY};
use super::{API_HOST, Run, Value, docker, json};

/// Whom root acts as. No image knows this user.
const STRANGER: u32 = 4242;
const CONTAINER_SERVICE: &str = "{{.Label \"com.docker.compose.service\"}}";

/// Dropping it removes its containers, networks, volumes and images.
pub struct Stack {
    /// `PLANCK_HOME`.
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub checkout: PathBuf,
    pub port: u16,
    pub project: String,
    pub uid: u32,
    pub host: Host,
    /// The user's home folder, which holds the other three.
    folder: TempDir,
}

impl Stack {
    /// Nothing is installed yet. The workspace is a repository with one commit.
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("planck-test-").tempdir().unwrap();
        let [home, workspace, checkout] =
            ["planck-stack", "my café", "planck"].map(|name| folder.path().join(name));
        let project = folder.path().file_name().unwrap().to_str().unwrap().to_lowercase();
        let port = free_port();
        let own = rustix::process::getuid();
        let uid = if own.is_root() { STRANGER } else { own.as_raw() };
        let stack =
            Self { home, workspace, checkout, port, project, uid, host: Host::start(), folder };
        stack.copy_checkout();
        stack.copy_plugins();
        stack.write("../.gitconfig", "[user]\nname = Ann\nemail = ann@example.test\n");
        stack.sh("git config --global core.excludesFile '~/ignored'; echo '*.private' > ~/ignored");
        stack.write("README.md", "The harbour's tide tables.\n");
        stack.sh("git init -q && git add . && git commit -qm Start");
        stack
    }

    /// Its SearXNG asks the host's search engine alone.
    fn copy_checkout(&self) {
        fs::create_dir(&self.checkout).unwrap();
        let copy = "git ls-files -z --cached --others --exclude-standard \
            | tar -c --null --ignore-failed-read -T - | tar -xC \"$0\"";
        Run::of(Command::new("sh").args(["-c", copy]).arg(&self.checkout).current_dir(REPOSITORY))
            .ok();
        let engines = json!([{
            "name": "test", "shortcut": "tt", "engine": "json_engine", "categories": "general",
            // A name that only the proxy knows.
            "search_url": "http://engine.example.test/engine?q={query}", "enable_http": true, "timeout": 20,
            "results_query": "hits", "url_query": "url", "title_query": "title", "content_query": "text",
        }]);
        let file = self.checkout.join("config/searxng/settings.yml");
        let alone =
            format!("use_default_settings: {{engines: {{keep_only: []}}}}\nengines: {engines}");
        let settings =
            fs::read_to_string(&file).unwrap().replace("use_default_settings: true", &alone);
        fs::write(file, settings).unwrap();
    }

    /// The user may not be able to read them where they are.
    fn copy_plugins(&self) {
        let Some(plugins) = std::env::var_os("PLANCK_TEST_DOCKER_PLUGINS") else { return };
        let own = self.folder.path().join(".docker/cli-plugins");
        fs::create_dir_all(&own).unwrap();
        for plugin in fs::read_dir(plugins).unwrap().map(Result::unwrap) {
            fs::copy(plugin.path(), own.join(plugin.file_name())).unwrap();
        }
    }

    /// Writes a file as the user. A relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if self.uid == STRANGER {
            // Only what the test has made, so that a wrong owner elsewhere still shows.
            let mut chown = Command::new("chown");
            chown.arg(format!("{STRANGER}:{STRANGER}"));
            if self.home.join("releases").exists() {
                chown.args(path.ancestors().take_while(|it| it.starts_with(self.folder.path())));
            } else {
                chown.arg("-hR").arg(self.folder.path());
            }
            Run::of(&mut chown).ok();
        }
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.workspace.join(path);
        let bytes = fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// It runs in the user's home folder, with little in its environment.
    pub fn as_user(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(if self.uid == STRANGER { "setpriv" } else { program });
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        if self.uid == STRANGER {
            let docker_group = fs::metadata("/var/run/docker.sock").unwrap().gid();
            command.args(["--reuid", "--regid"].map(|flag| format!("{flag}={STRANGER}")));
            command.arg(format!("--groups={docker_group}")).arg(program);
        }
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("HOME", self.folder.path()).env("PLANCK_HOME", &self.home);
        command.env("COMPOSE_PROJECT_NAME", &self.project);
        command
    }

    /// Runs a script as the user, in the workspace.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Run::of(self.as_user("sh", &["-ec", script]).current_dir(&self.workspace)).ok().stdout
    }

    /// Writes the settings that point the stack at the stand-ins and at the host's servers.
    pub fn configure(&self) {
        let Host { address, site_port, .. } = self.host;
        let mut settings = OVERRIDES.clone();
        if settings.remove("BEADS_RELEASE_FILE").is_some() {
            settings
                .insert("BEADS_RELEASE_URL".into(), format!("http://{address}:{site_port}/beads"));
        }
        settings.insert("SEARXNG_PROXY".into(), format!("http://host.docker.internal:{site_port}"));
        settings.insert("AGENT_VAULT_NETWORK_ALLOWLIST".into(), address.to_string());
        let lines = settings.iter().map(|(name, value)| format!("{name}={value}\n"));
        self.write(self.home.join(".env"), &String::from_iter(lines));
        fs::set_permissions(self.home.join(".env"), PermissionsExt::from_mode(0o600)).unwrap();

        let authority = self.folder.path().join("authority.pem");
        self.write(&authority, &self.host.authority);
        let vault = json!({
            "environment": {"SSL_CERT_FILE": "/authority.pem"},
            "extra_hosts": [format!("{API_HOST}:host-gateway")],
            "volumes": [format!("{}:/authority.pem:ro", authority.display())],
        });
        let overrides = json!({"services": {"vault": vault}});
        self.write(self.home.join("compose.override.yaml"), &overrides.to_string());
    }

    /// Once it is installed, makes the model on the host its default.
    pub fn add_model(&self) {
        let base_url = format!("http://localhost:{}", self.host.model_port);
        let config = json!({
            "default_model": "scripted", "embeddings": "off", "reflector": false,
            "providers": {"host": {"type": "openai", "base_url": base_url, "has_api_key": false}},
            "models": [{"id": "scripted", "model": "scripted", "provider": "host", "context_window": 1_000_000}],
        });
        self.write(self.home.join("data/harness/.planck/config.json"), &config.to_string());
    }

    /// The checkout's `install_docker.sh`.
    pub fn installer(&self, arguments: &[&str]) -> Run {
        let script = self.checkout.join("install_docker.sh");
        Run::of(self.as_user("sh", &[script.to_str().unwrap()]).args(arguments))
    }

    /// From nothing to a healthy stack.
    pub fn install(&self) -> Run {
        self.configure();
        let (workspace, port) = (self.workspace.to_str().unwrap(), self.port.to_string());
        let run = self.installer(&["--workspace", workspace, "--port", &port]).ok();
        self.add_model();
        run
    }

    /// The `planck-stack` command that the installer leaves.
    pub fn manage(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.as_user(self.home.join("planck-stack").to_str().unwrap(), arguments))
    }

    pub fn compose(&self, arguments: &[&str]) -> Run {
        self.manage(&[&["compose"], arguments].concat())
    }

    /// A plain value in the env file.
    pub fn variable(&self, name: &str) -> String {
        let file = self.read(self.home.join(".env"));
        let value = file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or_else(|| panic!("{name} is not set")).to_owned()
    }

    /// Those that have a container, running or not.
    pub fn services(&self) -> Vec<String> {
        let listed =
            docker(&["ps", "--all", "--filter", &self.label(), "--format", CONTAINER_SERVICE]);
        let mut services = Vec::from_iter(listed.lines().map(str::to_owned));
        services.sort();
        services
    }

    pub fn container(&self, service: &str) -> String {
        format!("{}-{service}-1", self.project)
    }

    pub fn inspect(&self, service: &str) -> Value {
        let printed = docker(&["inspect", "--format", "{{json .}}", &self.container(service)]);
        serde_json::from_str(&printed).unwrap()
    }

    fn label(&self) -> String {
        format!("label=com.docker.compose.project={}", self.project)
    }

    /// Does not panic, which would end the run while a failed test is being cleaned up.
    fn for_each(&self, list: &[&str], act: &[&str]) {
        let listed = Command::new("docker").args(list).args(["--filter", &self.label()]).output();
        for name in String::from_utf8_lossy(&listed.map_or(Vec::new(), |it| it.stdout)).lines() {
            let Ok(output) = Command::new("docker").args(act).arg(name).output() else { continue };
            if act[0] == "logs" {
                eprintln!(
                    "--- {name}\n{}",
                    String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
                );
            }
        }
    }
}

/// Below those that the system hands out, since minutes can pass before it is used.
pub fn free_port() -> u16 {
    static TRIED: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 400) as u16 * 50;
    let mut ports = std::iter::repeat_with(|| first + TRIED.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("0.0.0.0", *port)).is_ok()).unwrap()
}

impl Drop for Stack {
    fn drop(&mut self) {
        let containers = ["ps", "--all", "--format", "{{.Names}}"];
        if std::thread::panicking() {
            self.for_each(&containers, &["logs", "--tail", "15"]);
        }
        self.for_each(&containers, &["rm", "--force", "--volumes"]);
        self.for_each(&["network", "ls", "--quiet"], &["network", "rm"]);
        self.for_each(&["volume", "ls", "--quiet"], &["volume", "rm"]);
        self.for_each(&["images", "--format", "{{.Repository}}:{{.Tag}}"], &["rmi"]);
    }
}
