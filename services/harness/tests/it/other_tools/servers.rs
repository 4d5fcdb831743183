//! `.mcp.json`, and entries as editors write them.

use super::*;
use crate::sidecars::{listing, script};

async fn servers_tools(project: &Project, model: &ScriptedModel) -> Vec<String> {
    let mut tools = first_request(project, model, "go").await.tools;
    tools.retain(|tool| tool.starts_with("of_"));
    tools
}

#[tokio::test]
async fn mcp_json_is_trusted_apart_from_the_projects_settings() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    for name in ["of_config", "of_file"] {
        project.write(&format!("tools/{name}.sh"), script("", &[listing(name)], ""));
    }
    let config = json!({"sidecars": {"own": {"command": "sh", "args": ["tools/of_config.sh"]}}});
    project.write(".planck/config.json", config.to_string());
    project.planck(&["trust"]).await.ok();

    let file = "\u{feff}{\r\n // Ours.\r\n \"inputs\": [], \"servers\": {\"theirs\": \
        {\"command\": [\"sh\", \"${workspaceFolder}/tools/of_file.sh\"],},},\r\n}";
    project.write(".mcp.json", file);
    assert_eq!(servers_tools(&project, &model).await, ["of_config"]);
    assert_has(&findings(&project, 0).await, "these servers are not started: theirs.");
    // A save from the page renews the trust in config.json, and must add none.
    let change = json!({"default_team": "default"});
    project.serve().await.ok(reqwest::Method::PATCH, "/api/defaults/workspace", change).await;
    assert_eq!(servers_tools(&project, &model).await, ["of_config"]);

    for (path, text) in [
        (".mcp.json", file.replace("Ours", "Mine")),
        ("tools/of_file.sh", script("true", &[listing("of_file")], "")),
        (".mcp.json", "{\"servers\": ".to_owned()),
    ] {
        assert_has(&project.planck(&["trust"]).await.ok().stdout, "server `theirs` of .mcp.json");
        assert_eq!(servers_tools(&project, &model).await, ["of_file", "of_config"]);
        project.write(path, text);
        assert_eq!(servers_tools(&project, &model).await, ["of_config"], "{path}");
    }
    assert_has(&findings(&project, 0).await, "(its servers are left out)");
    assert_has(&project.planck(&["trust"]).await.ok().stderr, "(it is not trusted)");
}

#[tokio::test]
async fn entries_work_as_editors_write_them() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_env("SHADE", "teal");
    let record = "name=$1; shift; echo \"$* $PORT $DEBUG\" >\"$HOME/$name\"";
    project.write("../home/s.sh", script(record, &[], ""));
    let root = project.path("").canonicalize().unwrap().display().to_string();
    let cases = [
        (json!({"command": ["sh", "~/s.sh", "0"], "args": [8, true]}), "8 true".to_owned()),
        (
            json!({"command": "sh", "args": ["${userHome}/s.sh", "1"], "env": {"PORT": 80, "DEBUG": false, "X": null}}),
            "80 false".to_owned(),
        ),
        (
            json!({"type": "local", "command": ["sh", "~/s.sh", "2"], "environment": {"PORT": "{env:SHADE}"}}),
            "teal".to_owned(),
        ),
        (
            json!({"command": {"path": "sh", "args": ["~/s.sh", "3", "${env:SHADE}", "${env:NONE:-grey}"]}}),
            "teal grey".to_owned(),
        ),
        (
            json!({"command": "sh", "args": ["s.sh", "4", "${workspaceFolder}", "${CLAUDE_PROJECT_DIR:-.}"], "cwd": "~/"}),
            format!("{root} {root}"),
        ),
    ];
    project.configure(|config| {
        for (n, (entry, _)) in cases.iter().enumerate() {
            config["servers"][format!("s{n}")] = entry.clone();
        }
    });
    let sidecar = || planck_sidecar_kit::Sidecar::new("s");
    let _hosted = ["httpUrl", "serverUrl"].map(|field| {
        let hosted = project.host(field, sidecar());
        project.configure(|config| {
            let entry = config["sidecars"][field].as_object_mut().unwrap();
            let url = entry.shift_remove("url").unwrap();
            entry.insert(field.to_owned(), url);
        });
        hosted
    });
    let found = findings(&project, 0).await;
    assert_has(&found, "ok files: all load");
    for (n, (entry, expected)) in cases.iter().enumerate() {
        assert_eq!(project.written(&format!("../home/{n}")).await.trim(), expected, "{entry}");
    }
    let asking = json!({"url": "http://127.0.0.1:1", "headers": {"X-Key": "${input:key}"}});
    project.configure(|config| config["servers"] = json!({"asking": asking}));
    assert_has(&findings(&project, 0).await, "only an editor can fill in `${input:key}`");
}
