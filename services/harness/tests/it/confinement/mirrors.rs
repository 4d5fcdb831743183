//! The user's package mirrors work, and their credentials stay with the proxy.

use std::path::Path;

use axum::extract::Request as Asked;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::toolchains::{WHEEL, files, with_toolchains};
use super::*;
use crate::vault::Echo;

/// Every credential here starts so.
const SECRET: &str = "dummy-mirror";
const PACKAGES: &str = r#"
mkdir -p ../served; python3 wheel.py; rm wheel.py; cd ../served
mkdir -p pip/greeting uv/greeting npm/@shop cargo/gr/ee go/shop.test/greeting/@v
mv *.whl pip/greeting; cp pip/greeting/*.whl uv/greeting
mkdir package; echo '{"name": "@shop/greeting", "version": "1.0.0"}' > package/package.json
echo 'console.log("hello from npm")' > package/index.js; tar czf npm/greeting.tgz package
echo '{"name": "@shop/greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
  {"name": "@shop/greeting", "version": "1.0.0", "dist": {"tarball": "URL/npm/greeting.tgz"}}}}' > 'npm/@shop%2fgreeting'
mkdir -p greeting-1.0.0/src; touch greeting-1.0.0/src/lib.rs
printf '[package]\nname = "greeting"\nversion = "1.0.0"\n' > greeting-1.0.0/Cargo.toml
tar czf cargo/greeting greeting-1.0.0
echo '{"dl": "URL/cargo/{crate}", "auth-required": true}' > cargo/config.json
printf '{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%.64s"}' \
  "$(sha256sum cargo/greeting)" > cargo/gr/ee/greeting
echo v1.2.3 > go/shop.test/greeting/@v/list
echo '{"Version": "v1.2.3"}' > go/shop.test/greeting/@v/v1.2.3.info
echo 'module shop.test/greeting' > go/shop.test/greeting/@v/v1.2.3.mod
"#;

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

/// One server for all, as a company has. Each folder takes only its own login.
async fn serve_packages(folder: &Path) -> Echo {
    let check = async |request: Asked, next: Next| {
        let expected = match request.uri().path().split('/').nth(1).unwrap() {
            "pip" => basic(&format!("zoe@shop:{SECRET}/pip")),
            "uv" => basic(&format!("ann:{SECRET}-uv")),
            "npm" => format!("Bearer {SECRET}-npm"),
            "cargo" => format!("{SECRET}-cargo"),
            _ => basic(&format!("kim:{SECRET}-netrc")),
        };
        match request.headers().get("authorization").is_some_and(|given| *given == expected) {
            true => Ok(next.run(request).await),
            false => Err(StatusCode::UNAUTHORIZED),
        }
    };
    let wheel = "greeting-1.0-py3-none-any.whl";
    let page = axum::routing::get(async move || {
        axum::response::Html(format!("<a href=\"{wheel}\">{wheel}</a>"))
    });
    let routes = files(folder.to_owned()).route("/pip/greeting/", page.clone());
    Echo::serving(routes.route("/uv/greeting/", page).layer(from_fn(check))).await
}

fn configure(project: &Project, host: &str) {
    let name = host.split(':').next().unwrap();
    for (file, text) in [
        (
            ".config/pip/pip.conf",
            format!(
                "\u{feff}[global]\r\nindex_url:\r\n  https://zoe%40shop:{SECRET}%2Fpip@{host}/pip\r\n"
            ),
        ),
        (
            ".config/uv/uv.toml",
            format!(
                "[[index]]\nname = 'my-shop'\nurl = 'https://{host}/uv'\ndefault = true\nauthenticate = 'always'"
            ),
        ),
        (
            ".npmrc",
            format!("@shop:registry = https://{host}/npm/\n//{host}/npm/:_authToken=${{SHOP_NPM}}"),
        ),
        (
            ".cargo/config.toml",
            format!(
                "[source.crates-io]\nreplace-with = 'my-shop'\n[registries]\nmy-shop = {{ index = 'sparse+https://{host}/cargo/' }}"
            ),
        ),
        (".cargo/credentials.toml", format!("[registries.my-shop]\ntoken = '{SECRET}-cargo'")),
        (".config/go/env", format!("GOPROXY=https://{host}/go,off\nGOSUMDB=off")),
        (".netrc", format!("machine {name}\n  login kim\n  password {SECRET}-netrc")),
    ] {
        project.write(&format!("../home/{file}"), text);
    }
}

/// As [`Stage::shell`], with this machine's own settings hidden from the package managers too.
async fn shell_on_a_bare_machine<const N: usize>(
    stage: &Stage,
    commands: [&str; N],
) -> [String; N] {
    stage.project.write("../empty", "");
    let empty = stage.project.path("../empty").display().to_string();
    let own = [
        "/etc/pip.conf",
        "/etc/xdg/pip/pip.conf",
        "/etc/uv/uv.toml",
        "/etc/npmrc",
        "/usr/etc/npmrc",
    ];
    let mut arguments = vec!["--dev-bind", "/", "/"];
    arguments.extend(
        own.into_iter()
            .filter(|it| Path::new(it).exists())
            .flat_map(|it| ["--ro-bind", &empty, it]),
    );
    let script = json!(commands.map(sh)[..]).to_string();
    arguments.extend([env!("CARGO_BIN_EXE_planck"), "run", "--json", &script]);
    let run: Run =
        eventually(stage.project.program("bwrap", &arguments).output()).await.unwrap().into();
    results(&run.ok().events())
}

#[tokio::test]
#[ignore = "needs bubblewrap, Landlock, pip, uv, npm and Go"]
async fn each_package_manager_installs_from_the_user_s_mirror() {
    // With no network of its own, Go would go straight to `localhost`.
    for (mechanism, name) in [("bubblewrap", "localhost"), ("landlock", "api.localhost")] {
        let mut stage = with_toolchains(Stage::new(mechanism).await);
        let mirror = serve_packages(&stage.project.path("../served")).await;
        stage.project = (Echo::trusted_by(stage.project)
            .with_env("SHOP_NPM", &format!("{SECRET}-npm")))
        .with_env("UV_INDEX_MY_SHOP_USERNAME", "ann")
        .with_env("UV_INDEX_MY_SHOP_PASSWORD", &format!("{SECRET}-uv"));
        stage.set("readable_paths", json!([std::env::var("PLANCK_CI_CACHE").unwrap()]));
        stage.set("unmatched_hosts", json!("deny"));
        configure(&stage.project, &mirror.named(name));
        stage.project.write("wheel.py", WHEEL);
        stage.sh(&PACKAGES.replace("URL", &format!("https://{}", mirror.named(name)))).await;
        stage.project.write(
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ngreeting = '1'",
        );
        stage.project.write("src/lib.rs", "");
        let steps = [
            // Not `-m pip`, after which pyenv would write to its own folder.
            (
                "python3 -Im pip -q --disable-pip-version-check install --root-user-action ignore -t a greeting && python3 a/greeting.py",
                "hello from a wheel",
            ),
            (
                "uv -q pip install --target b greeting && python3 b/greeting.py",
                "hello from a wheel",
            ),
            (
                "npm i -s --no-audit --no-update-notifier --prefix . @shop/greeting && node node_modules/@shop/greeting",
                "hello from npm",
            ),
            ("cargo -q fetch && ls ~/.cargo/registry/cache/*", "greeting-1.0.0.crate"),
            ("go list -m shop.test/greeting@latest", "shop.test/greeting v1.2.3"),
            // Cargo also reads the settings that it finds above the project.
            (
                "mkdir ~/app && cp -r Cargo.toml src ~/app && cd ~/app && cargo -q fetch && echo fetched",
                "fetched",
            ),
            (
                &format!(
                    "{{ env; cat ~/.npmrc ~/.netrc ~/.cargo/c* ~/.config/*/*; }} 2>&1 | grep -c {SECRET} | cat"
                ),
                "0",
            ),
        ];
        let results = shell_on_a_bare_machine(&stage, steps.map(|(command, _)| command)).await;
        for ((command, expected), result) in steps.iter().zip(results) {
            assert_eq!(result.trim(), *expected, "{mechanism}: {command}");
        }
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn a_login_only_reads_and_the_settings_follow_the_user_s() {
    let (stage, mirror) = (Stage::new("bubblewrap").await, Echo::plain().await);
    let (url, system) =
        (format!("http://{}/simple", mirror.host()), stage.project.path("../system"));
    stage.project.write(
        "../system/etc/pip.conf",
        format!("[global]\nindex-url = {}", url.replace("//", &format!("//zoe:{SECRET}-1@"))),
    );
    let system = system.canonicalize().unwrap();
    stage.set("readable_paths", json!([system]));
    let server = stage.project.serve().await;
    let ask = format!("curl -s {url} | rev; curl -s -o /dev/null -T /dev/null {url}/upload");
    let show = format!("cat ~/.config/pip/pip.conf; rev {}/etc/pip.conf", system.display());
    let [echoed, shown] = play_on(&server, [sh(&ask), sh(&show)]).await;
    let login = basic(&format!("zoe:{SECRET}-1"));
    assert_eq!(mirror.received("authorization"), [&login, ""]);
    assert!(!echoed.chars().rev().collect::<String>().contains(&login), "{echoed}");
    assert!(shown.contains(&format!("index-url = {url}\n")) && !shown.contains("ymmud"), "{shown}");

    std::fs::remove_file(system.join("etc/pip.conf")).unwrap();
    let [_, shown] = play_on(&server, [sh(&ask), sh(&show)]).await;
    assert_eq!(mirror.received("host").len(), 2);
    assert!(!shown.contains("index-url"), "{shown}");
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn on_a_forge_a_login_opens_only_the_packages() {
    let (stage, forge) = (Stage::new("bubblewrap").await, Echo::plain().await);
    let site = format!("http://{}", forge.host());
    let with_login = |path: &str| site.replace("//", &format!("//zoe:{SECRET}%20%221@")) + path;
    let variables = json!({
        "PIP_INDEX_URL": with_login("/api/v4/groups/7/-/packages/pypi/simple"),
        "GOPROXY": format!("{site}/api/packages/shop/go"),
        "CARGO_REGISTRIES_A_INDEX": with_login("/shop/index"),
        "CARGO_REGISTRIES_B_INDEX": format!("{site}/public/index"),
        "CARGO_REGISTRIES_B_TOKEN": format!("{SECRET}-2"),
    });
    stage.set("env", variables);
    let name = forge.host().split(':').next().unwrap().to_owned();
    let netrc = format!(
        "machine other login default password machine\r\n\
         machine {name} account default login zoe password \"{SECRET} \\\"1\"\r\n\
         default login ann password {SECRET}-3"
    );
    stage.project.write("../home/.netrc", netrc);
    let requests = [
        ("GET", "/api/v4/groups/7/-/packages/pypi/files/a.whl", true),
        ("GET", "/api/v4/projects/1/packages/pypi/files/a.whl", true),
        ("GET", "/api/packages/shop/go/a/@v/list", true),
        ("POST", "/shop/index/git-upload-pack", true),
        ("GET", "/api/v4/projects/1/variables", false),
        ("GET", "/api/v4/projects/1/packages/%2E./variables", false),
        ("GET", "/api/v1/user", false),
        ("POST", "/shop/index-2/git-upload-pack", false),
        ("POST", "/shop/index/git-receive-pack", false),
        ("GET", "/public/index/info/refs", false),
    ];
    let ask = |(method, path, _)| format!("curl -s --path-as-is -X {method} {site}{path}");
    stage.shell([&*requests.map(ask).join("\n")]).await;
    let login = basic(&format!("zoe:{SECRET} \"1"));
    assert_eq!(forge.received("authorization"), requests.map(|it| if it.2 { &*login } else { "" }));
}

#[tokio::test]
async fn doctor_lists_the_user_s_mirrors_and_none_that_an_agent_could_have_named() {
    let mut stage = Stage::new("auto").await;
    for (file, text) in [
        (
            "../home/.npmrc",
            format!(
                "registry=\"https://a.invalid/npm/\" ; ours\n_auth={SECRET}-1\n//b.invalid/:_authToken={SECRET}-2\n//registry.npmjs.org/:_authToken={SECRET}-3"
            ),
        ),
        ("../home/.cargo/config.toml", format!("[registries.a]\ntoken = \"{SECRET}-4")),
        (
            "../home/.pip/pip.conf",
            format!(
                "[install]\nindex-url = https://zoe:{SECRET}/5@c.invalid\nextra-index-url = https://d.invalid/?key={SECRET}-6"
            ),
        ),
        ("../home/.config/go/env", "GOPROXY=https://agent.invalid".to_owned()),
        ("dotfiles/uv.toml", "index-url = 'https://agent.invalid'".to_owned()),
        (".npmrc", "registry=https://agent.invalid".to_owned()),
        (".planck/.env", "UV_INDEX_URL=https://agent.invalid".to_owned()),
        (
            ".planck/config.json",
            json!({"env": {"PIP_INDEX_URL": "https://agent.invalid"}}).to_string(),
        ),
    ] {
        stage.project.write(file, text);
    }
    stage.link("../home/.config/uv", stage.project.path("dotfiles").to_str().unwrap());
    stage.set("writable_paths", json!(["~/.config/go"]));
    stage.set(
        "env",
        json!({
            "GOPROXY": format!("https://zoe:{SECRET}-7@e.invalid|f.invalid,direct"),
            "CARGO_REGISTRIES_C_INDEX": "ssh://git@ssh.invalid/index",
        }),
    );
    stage.project =
        (stage.project.with_env("CARGO_REGISTRIES_B_INDEX", "sparse+https://g.invalid/"))
            .with_env("CARGO_REGISTRIES_B_TOKEN", &format!("{SECRET}-8"));
    let run = stage.project.planck(&["doctor"]).await;
    let said = Vec::from_iter(run.stdout.split_whitespace()).join(" ");
    for expected in [
        "npm: https://a.invalid/npm/, from",
        "npm: https://b.invalid/, from",
        "cargo: https://g.invalid/, from CARGO_REGISTRIES_B_INDEX; the proxy holds its login",
        "go: https://e.invalid/, from GOPROXY; the proxy holds its login",
        "go: https://f.invalid/, from GOPROXY",
        "config.toml:2: this is not valid TOML",
        "commands do not get `index-url` of",
        "commands do not get `extra-index-url` of",
        "uv.toml opens no mirror, since agents can write it",
        "go/env opens no mirror",
    ] {
        assert_has(&said, expected);
    }
    for absent in [SECRET, "agent.invalid", "npmjs", "c.invalid", "d.invalid", "_C_INDEX"] {
        assert!(!said.contains(absent) && !run.stderr.contains(absent), "{absent} in {said}");
    }
    let [given] = stage.shell(["echo $GOPROXY $CARGO_REGISTRIES_B_TOKEN $PIP_INDEX_URL"]).await;
    assert_eq!(given.trim(), "https://e.invalid|https://f.invalid,direct added-by-the-proxy");
}
