//! The `env` setting.

use super::*;

const SECRET: &str = "dummy-shop-token-0123456789";

#[tokio::test]
async fn commands_and_jobs_get_it_but_for_what_the_proxy_needs_or_is_secret() {
    let mut stage = Stage::new("auto").await;
    stage.project = stage.project.with_env("SHADE", "teal").with_env("SHOP_TOKEN", SECRET);
    stage.set("env", json!({
        "MODE": "é $HOME ${SHADE}", "PORT": 80, "PATH": "${PATH}:/more", "LEAK": "x${SHOP_TOKEN}",
        "https_proxy": "mine", "No_Proxy": "mine", "HOME": "mine", "PLANCK_BEAD": "mine",
        "A=B": "mine", "LIST": ["mine"], "UNSET": "mine${MISSING}",
    }));
    let job = json!(["bash", {"command": "echo $PORT > job; sleep 600", "background": true}]);
    let [shown, _, of_job, all] = stage
        .play([
            sh("echo \"$MODE|$PORT|${PATH##*:}|$LEAK\""),
            job,
            sh("until [ -s job ]; do sleep 0.01; done; cat job"),
            sh("env | grep -c '=mine'"),
        ])
        .await;
    assert_eq!([shown.trim(), of_job.trim()], ["é $HOME teal|80|/more|", "80"]);
    assert!(all.starts_with("0\n"), "{all}");
    let said = stage.project.run(&["go"]).await.ok().stderr;
    for notice in [
        "`https_proxy` of `env` is left out: the proxy or the sandbox depends on it",
        "`A=B` of `env` is left out",
        "`LIST` of `env` is left out: its value must be text",
        "MISSING is not set",
        "commands do not get `LEAK`: it holds the secret SHOP_TOKEN",
    ] {
        assert_has(&said, notice);
    }
}

#[tokio::test]
async fn a_project_s_waits_for_trust() {
    let stage = Stage::new("auto").await;
    stage.set("env", json!({"MODE": "user", "GONE": "user"}));
    let own = json!({"env": {"MODE": "project", "GONE": null}});
    stage.project.write(".planck/config.json", own.to_string());
    assert_eq!(stage.shell(["echo $MODE $GONE"]).await[0].trim(), "user user");
    assert_has(&stage.project.planck(&["trust"]).await.ok().stdout, "the variable `MODE`");
    assert_eq!(stage.shell(["echo $MODE $GONE"]).await[0].trim(), "project");
}
