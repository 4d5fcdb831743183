//! What can be reached from where.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::process::Command;

use crate::support::*;

const PORTS: [(&str, u16); 7] = [
    ("beads", 8377),
    ("dolt", 3306),
    ("harness", 4000),
    ("searxng", 8080),
    ("tika", 9998),
    ("typesense", 8108),
    ("vault", 14321),
];

/// Each server of the stack, by its name and by each of its addresses.
fn servers(stack: &Stack) -> Vec<String> {
    let of_service = |(service, port): (&str, u16)| {
        let container = stack.inspect(service);
        let networks = container["NetworkSettings"]["Networks"].as_object().unwrap().values();
        let hosts = networks.map(|network| network["IPAddress"].as_str().unwrap()).chain([service]);
        Vec::from_iter(hosts.map(|host| format!("{host}:{port}")))
    };
    PORTS.into_iter().flat_map(of_service).collect()
}

/// A server on every address of the host, and the addresses that it might have for `service`.
fn server_on_the_host(stack: &Stack, service: &str) -> (TcpListener, Vec<String>) {
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    let (container, port) = (stack.inspect(service), listener.local_addr().unwrap().port());
    let networks = container["NetworkSettings"]["Networks"].as_object().unwrap().values();
    let gateways = networks.filter_map(|it| it["Gateway"].as_str().filter(|it| !it.is_empty()));
    let host = stack.host.address.to_string();
    (listener, gateways.chain([&*host]).map(|address| format!("{address}:{port}")).collect())
}

/// A script that prints those of `targets` that accept a connection.
fn probe(targets: &[String]) -> String {
    let attempt =
        "timeout 5 bash -c \"exec 3<>/dev/tcp/${target/://}\" 2>/dev/null && echo $target";
    format!("for target in {}; do {attempt} & done; wait", targets.join(" "))
}

pub async fn the_workbench_reaches_the_vault_alone(stack: &Stack) {
    let (_listener, host) = server_on_the_host(stack, "workbench");
    let chat = stack.chat().await;
    let reached = chat.bash(&probe(&[servers(stack), host].concat())).await.ok();
    let networks = &stack.inspect("vault")["NetworkSettings"]["Networks"];
    let vault = networks[format!("{}_workbench", stack.project)]["IPAddress"].as_str().unwrap();
    assert_eq!(
        BTreeSet::from_iter(reached.lines()),
        ["vault:14321", &format!("{vault}:14321")].into()
    );

    // The sidecar has no port, and its socket is not here.
    let sockets = chat
        .bash("find / /stack/* /tmp /run -xdev -type s -printf '%h\\n' 2>/dev/null | sort -u")
        .await;
    assert_eq!(sockets.ok().trim(), "/stack/workbench");
}

pub async fn the_vault_opens_neither_the_stack_nor_itself(stack: &Stack) {
    let chat = stack.chat().await;
    let status = "curl -s -m 20 -o /dev/null -w '%{http_code}\\n'";
    let urls = servers(stack).into_iter().filter(|it| it.starts_with(char::is_numeric));
    let urls = Vec::from_iter(urls.map(|address| format!("http://{address}/")));
    let script = format!(
        "for url in {}; do {status} --noproxy '' -x $http_proxy $url; done",
        urls.join(" ")
    );
    let answers = chat.bash(&script).await.ok();
    assert_eq!(Vec::from_iter(answers.lines()), vec!["502"; urls.len()], "{urls:?}");

    let stranger = json!({"email": "agent@example.test", "password": "dummy-password"});
    let script = format!(
        "login=${{http_proxy#http://}}; login=${{login%@*}}
        ask() {{ {status} --noproxy '*' -H 'Content-Type: application/json' \"$@\"; }}
        ask http://vault:14321/v1/auth/register -d '{stranger}'
        ask -H \"Authorization: Bearer ${{login%:*}}\" \"http://vault:14321/v1/credentials?vault=${{login#*:}}&reveal=true\""
    );
    assert_eq!(chat.bash(&script).await.ok().trim(), "403\n403");
}

/// The vault's and SearXNG's are in use elsewhere. The harness shows that the probe can succeed.
pub fn only_three_services_have_a_way_out(stack: &Stack) {
    std::thread::scope(|scope| {
        for service in ["beads", "dolt", "harness", "sidecar", "tika", "typesense"] {
            scope.spawn(move || {
                let (_listener, host) = server_on_the_host(stack, service);
                let mut bash = Command::new("docker");
                bash.args(["exec", &stack.container(service), "bash", "-c", &probe(&host)]);
                let reached = Run::of(&mut bash).ok().stdout;
                assert_eq!(
                    reached.is_empty(),
                    service != "harness",
                    "{service} reached {reached:?}"
                );
            });
        }
    });
}
