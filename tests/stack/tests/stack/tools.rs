//! What agents can do in a stack that has just been installed.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

pub async fn one_prompt_uses_every_satellite(stack: &Stack) {
    stack.write("report.pdf", &pdf("The quay is 40 metres long"));
    stack.add_credential().await;
    let chat = stack.chat().await;
    let script = [
        ("search_web", json!({"query": "tides"})),
        ("search_workspace", json!({"query": "harbour"})),
        ("read", json!({"path": "report.pdf"})),
        ("bd_create", json!({"title": "Repair the quay"})),
        ("bash", json!({"command": format!("curl -fsS {}", stack.api_url())})),
        ("web_fetch", json!({"url": stack.api_url()})),
    ];
    let [web, _, document, bead, shell, page] = chat.play(script).await.map(|it| it.ok());
    assert_has(&web, HIT);
    assert_eq!(document.trim(), "[Page 1]\n\nThe quay is 40 metres long");
    assert_has(&bead, "Created planck-");
    assert_eq!(stack.get("/api/board").await[0]["title"], "Repair the quay");
    [shell, page].iter().for_each(|reply| assert_has(reply, "Hello from the API"));
    assert_eq!(stack.host.take_authorizations(), [(); 2].map(|()| format!("Bearer {CREDENTIAL}")));

    // A busy machine may not have indexed it within a search's wait.
    until(async || {
        let found = chat.call("search_workspace", json!({"query": "harbour"})).await.ok();
        let is_typesense_s = found.contains("README.md") && !found.contains("Typesense");
        if is_typesense_s { Ok(()) } else { Err(found) }
    })
    .await;
    let report = stack.manage(&["doctor"]).ok().stdout;
    let confinement = report.split_once("\nConfinement\n").unwrap().1;
    assert!(confinement.contains("a container") && !confinement.contains("warning"), "{report}");
}

pub async fn agents_have_their_tools_and_make_the_user_s_files(stack: &Stack) {
    let script = format!(
        "set -e
        echo 'int main() {{ return 0; }}' > /tmp/a.c && cc /tmp/a.c -o /tmp/a && /tmp/a
        python3 -c 'import urllib.request as r; print(r.urlopen(\"{}\").status)'
        rg -l harbour .
        mkdir -p ~/.cache && whoami > made.txt
        touch made.private && git add 'made.*' && git commit -qm Made",
        stack.api_url()
    );
    let printed = stack.chat().await.bash(&script).await.ok();
    assert_eq!(Vec::from_iter(printed.split_whitespace()), ["200", "./README.md"]);
    assert_eq!(stack.workspace.join("made.txt").metadata().unwrap().uid(), stack.uid);
    assert_eq!(stack.sh("git log -1 --format='%an %s'"), "Ann Made\n");
    assert_eq!(stack.sh("git ls-files 'made.*'"), "made.txt\n");

    let script =
        "git branch -q --track side && git branch -m side aside && git rev-parse aside@{u}";
    stack.chat().await.bash(script).await.ok();
    assert_eq!(stack.sh("git config branch.aside.remote"), ".\n");
}
