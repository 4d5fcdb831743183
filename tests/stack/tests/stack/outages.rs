//! With a service stopped, the chat goes on and the tool says why. Then it recovers by itself.

use crate::support::*;

struct Need {
    service: &'static str,
    tool: &'static str,
    arguments: Value,
    /// In the result while the service is down, and only then.
    explanation: &'static str,
    /// In the result once it is back.
    proof: &'static str,
}

fn needs(stack: &Stack) -> [Need; 8] {
    let need = |service, tool, arguments, explanation, proof| Need {
        service,
        tool,
        arguments,
        explanation,
        proof,
    };
    let (bead, fetch) =
        (json!({"title": "After an outage"}), json!({"url": stack.api_url(), "refresh": true}));
    [
        need("searxng", "search_web", json!({"query": "tides"}), "SearXNG", HIT),
        need(
            "typesense",
            "search_workspace",
            json!({"query": "harbour"}),
            "Typesense",
            "README.md",
        ),
        need("tika", "read", json!({"path": "unread.pdf"}), "Tika failed", "The ferry is late"),
        need("beads", "bd_create", bead.clone(), "Beads", "Created planck-"),
        need("dolt", "bd_create", bead, "Beads", "Created planck-"),
        need("vault", "web_fetch", fetch, "vault", "Hello from the API"),
        need("sidecar", "update_memory", json!({}), "sidecar", "Keep this memory"),
        need("workbench", "bash", json!({"command": "cat README.md"}), "workbench", "tide tables"),
    ]
}

pub async fn each_service_is_missed_and_comes_back(stack: &Stack) {
    let chat = stack.chat().await;
    for need in needs(stack) {
        let container = stack.container(need.service);
        docker(&["stop", &container]);
        if need.service == "tika" {
            // Only now, or its text would be cached.
            stack.write("unread.pdf", &pdf("The ferry is late"));
        }
        assert_has(&chat.call(need.tool, need.arguments.clone()).await, need.explanation);
        docker(&["start", &container]);
        until(async || {
            let text = chat.call(need.tool, need.arguments.clone()).await.text;
            let is_back = text.contains(need.proof) && !text.contains(need.explanation);
            if is_back { Ok(()) } else { Err(format!("{}: {text}", need.service)) }
        })
        .await;
    }
}
