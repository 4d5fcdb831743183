//! Which servers are given the workspace as a root.

use super::*;

/// Like the reference filesystem server, each asks at its start. It notes the answer in a file of
/// its own name before it lists its tools.
#[tokio::test]
async fn a_server_with_folders_of_its_own_gets_no_root_unless_its_entry_says_so() {
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model);
    project.write("docs/index.md", "");
    let files = "secure-filesystem-server";
    let rows = [
        ("s", json!({}), true),
        ("s", json!({"args": ["-y", "@a/b", "docs/index.md", "/var/none.log", "a://b/c"]}), true),
        ("s", json!({"env": {"PYTHONPATH": "/opt"}}), true),
        ("s", json!({"roots": false}), false),
        ("s", json!({"args": ["docs"]}), false),
        ("s", json!({"args": ["--allow=/not/mounted,b"]}), false),
        ("s", json!({"args": ["serve '${PLANCK_WORKSPACE}/docs'"]}), false),
        ("s", json!({"env": {"ALLOWED": "~/notes"}}), false),
        ("s", json!({"args": ["docs"], "roots": true}), true),
        (files, json!({}), false),
        (files, json!({"roots": true}), true),
    ];
    for (at, (name, fields, _)) in rows.iter().enumerate() {
        let cases = format!(
            r#"*tools/list*) listing=$id; echo '{{"jsonrpc":"2.0","id":"r","method":"roots/list"}}' ;;
            *'"roots":['*) echo "$line" > row{at}; id=$listing; reply '{{"tools":[]}}' ;;"#
        );
        let server =
            script("", &[], &cases).replace(r#""name":"s""#, &format!(r#""name":"{name}""#));
        project.write_program(&format!("../home/row{at}"), &server);
        let mut entry = fields.clone();
        entry["command"] = json!(project.home().join(format!("row{at}")));
        entry["cwd"] = json!(".");
        project.configure(|config| config["sidecars"][format!("row{at}")] = entry);
    }
    project.run(&["go"]).await.ok();
    for (at, row) in rows.iter().enumerate() {
        assert_eq!(project.read(&format!("row{at}")).contains("file://"), row.2, "{row:?}");
    }
}
