//! What the engine says of the containers.

use crate::support::*;

pub fn all_are_bounded_and_one_port_is_published(stack: &Stack) {
    let services = stack.services();
    assert_eq!(
        services.join(" "),
        "beads check-1 check-2 check-3 check-4 dolt harness searxng sidecar tika typesense vault \
         workbench worker-1 worker-2 worker-3 worker-4"
    );
    let mut published = Vec::new();
    for service in &services {
        let container = stack.inspect(service);
        let limits = &container["HostConfig"];
        assert_eq!(container["State"]["Health"]["Status"], "healthy", "{service}");
        assert_eq!(container["RestartCount"], 0, "{service}");
        assert_eq!(limits["RestartPolicy"]["Name"], "unless-stopped", "{service}");
        assert_eq!(limits["LogConfig"]["Config"]["max-size"], "10m", "{service}");
        assert_eq!(limits["ReadonlyRootfs"], true, "{service}");
        assert!(limits["Memory"].as_u64().unwrap() > 0, "{service}");
        let ports = limits["PortBindings"].as_object().into_iter().flatten();
        published.extend(ports.map(|(_, bindings)| bindings.clone()));

        let status = docker(&["exec", &stack.container(service), "cat", "/proc/self/status"]);
        let uid = if service == "tika" { 35002 } else { stack.uid };
        for line in [&format!("Uid:\t{uid}\t"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"] {
            assert!(status.contains(line), "{service} lacks {line:?}:\n{status}");
        }
    }
    assert_eq!(published, [json!([{"HostIp": "127.0.0.1", "HostPort": stack.port.to_string()}])]);
}

pub fn a_release_of_beads_with_another_sum_is_refused(stack: &Stack) {
    let sum = format!("BEADS_SHA256={}", "0".repeat(64));
    let Run { code, stdout, stderr } = stack.compose(&["build", "--build-arg", &sum, "beads"]);
    assert_ne!(code, Some(0));
    assert_has(&(stdout + &stderr), "beads.tar.gz: FAILED");
}
