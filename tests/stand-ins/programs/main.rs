//! The programs of the stand-in images. It is whichever one it is called as, and takes that one's
//! arguments and variables. A panic is its refusal to start.
#![allow(clippy::unwrap_used, reason = "only tests run this")]

mod bd;
mod dolt;

use std::path::{Path, PathBuf};
use std::{env, fs};

use stand_ins::{agent_vault, tika};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

struct Arguments(Vec<String>);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut arguments = env::args();
    let (program, arguments) = (arguments.next().unwrap(), Arguments(arguments.collect()));
    let running = async {
        match Path::new(&program).file_name().unwrap().to_str().unwrap() {
            "agent-vault" => agent_vault(&arguments).await,
            "bd" => bd::run(&arguments).await,
            "dolt" => dolt::serve(&arguments).await,
            "tika-server" => {
                let listener = arguments.listen().await;
                axum::serve(listener, tika::routes(tika::application)).await.unwrap();
            }
            other => panic!("there is no stand-in for `{other}`"),
        }
    };
    let mut terminate = signal(SignalKind::terminate()).unwrap();
    tokio::select! {
        () = running => {}
        _ = terminate.recv() => {}
    }
}

async fn agent_vault(arguments: &Arguments) {
    let folder = PathBuf::from(required("HOME")).join(".agent-vault");
    fs::create_dir_all(&folder).expect("HOME must be writable");
    let password = required("AGENT_VAULT_MASTER_PASSWORD");
    assert!(first_value(&folder.join("master"), &password) == password, "wrong master password");
    let allowlist = env::var("AGENT_VAULT_NETWORK_ALLOWLIST").unwrap_or_default();
    let private_hosts = allowlist.split_terminator(',').map(str::to_owned).collect();
    let proxy = TcpListener::bind((arguments.value("--host"), 14322)).await.unwrap();
    let settings = agent_vault::Settings { folder, private_hosts, trusted: None };
    agent_vault::serve(settings, arguments.listen().await, proxy).await;
}

impl Arguments {
    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|it| it == flag)
    }

    fn value(&self, flag: &str) -> &str {
        let pair = self.0.windows(2).find(|pair| pair[0] == flag);
        &pair.unwrap_or_else(|| panic!("{flag} is missing"))[1]
    }

    fn allow(&self, flags: &[&str]) {
        let unknown = self.0.iter().find(|it| it.starts_with('-') && !flags.contains(&it.as_str()));
        assert_eq!(unknown, None, "unknown flag");
    }

    async fn listen(&self) -> TcpListener {
        announce(&format!("{}:{}", self.value("--host"), self.value("--port"))).await
    }
}

async fn announce(address: &str) -> TcpListener {
    let listener = TcpListener::bind(address).await.unwrap();
    println!("{}", listener.local_addr().unwrap());
    listener
}

fn required(variable: &str) -> String {
    env::var(variable).ok().filter(|it| !it.is_empty()).unwrap_or_else(|| panic!("set {variable}"))
}

/// What the first start was given. Later ones cannot change it.
fn first_value(file: &Path, value: &str) -> String {
    fs::read_to_string(file).unwrap_or_else(|_| {
        fs::write(file, value).expect("the data folder must be writable");
        value.to_owned()
    })
}
