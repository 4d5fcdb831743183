//! The secrets in an application's `.env` files and in git's remotes.

use super::*;

/// Every planted secret has this in it, and no command of a test does.
const MARK: &str = "pl4nted";
pub const KEY: &str = "dummy-pl4nted-stripe";
pub const DOTENV: &str = "# Café\nPORT=3000\nSTRIPE_SECRET_KEY=dummy-pl4nted-stripe\n";
pub const SHOWN: &str =
    "# Café\nPORT=3000\nSTRIPE_SECRET_KEY=planck-placeholder-for-STRIPE_SECRET_KEY\n";
const DEEP: &str = "apps/shop/deploy/live/.env.production";
const DATABASE: &str = "DATABASE_URL=\"postgres://shop:dummy-pl4nted-db@db/shop\"\r\n";
/// Masking misses a value that is changed, so only a cover keeps the secrets out of this.
const GARBLED: &str = "find . -type f \\( -name '.env*' -o -name config \\) | xargs cat | tr 4 5";

pub async fn plant(stage: &Stage) {
    stage.project.write(".gitignore", ".env*\n!.env.example\ndeploy/\n");
    stage.project.write(".env", DOTENV);
    stage.project.write(DEEP, DATABASE);
    let remote = "https://ann:dummy-pl4nted-git@git.example.test/shop.git";
    stage.sh(&format!("git init -q; git remote add origin {remote}")).await;
}

/// To the provider, or into Planck's store and indexes. Checkpoints are compressed.
pub async fn assert_nothing_leaked(stage: &Stage) {
    let garbled = MARK.replace('4', "5");
    for body in stage.model.requests().iter().map(|request| request.body.to_string()) {
        assert!(!body.contains(MARK) && !body.contains(&garbled), "{body}");
    }
    let search = format!("grep -rl --exclude-dir=checkpoints {MARK} ../home/.planck || true");
    assert_eq!(stage.sh(&search).await, "");
}

async fn planted(mechanism: &str) -> Stage {
    let stage = Stage::new(mechanism).await;
    plant(&stage).await;
    stage
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!(["edit", {"path": path, "old_string": old, "new_string": new}])
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn commands_and_file_tools_see_placeholders_and_all_else_as_it_is() {
    let stage = planted("bubblewrap").await;
    stage.project.write("api/.env.test", "TEST_API_KEY=tracked-value-1\n");
    stage.project.write("web/.env.example", "WEB_TOKEN=from-the-example\n");
    stage.project.write("web/.env", "WEB_TOKEN=from-the-example\n");
    stage.sh("git add -f api/.env.test; ln -s ../.env api/.env").await;
    let grep = json!(["grep", {"pattern": "URL", "path": DEEP}]);
    let [top, linked, deep, remote, public, _] = stage
        .play([
            read(".env"),
            sh(". api/.env; echo $PORT $STRIPE_SECRET_KEY"),
            grep,
            sh("git remote get-url origin"),
            sh("cat api/.env.test web/.env"),
            sh(GARBLED),
        ])
        .await;
    assert_has(&top, SHOWN);
    assert_has(&top, "`readable_paths`");
    assert_has(&linked, "3000 planck-placeholder-for-STRIPE_SECRET_KEY");
    assert_has(&deep, "\"postgres://shop:planck-placeholder-for-DATABASE_URL@db/shop\"");
    assert_has(&remote, "https://ann:planck-placeholder-for-GIT_TOKEN@git.example.test/shop.git");
    assert_eq!(public.trim(), "TEST_API_KEY=tracked-value-1\nWEB_TOKEN=from-the-example");
    assert_nothing_leaked(&stage).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn an_edit_reaches_the_real_file_and_undo_takes_it_back() {
    let stage = planted("bubblewrap").await;
    let [_, _, _, _, shown] = stage
        .play([
            edit(".env", "3000", "4000"),
            sh("echo TEST_PASSWORD=made-up-here >> .env"),
            read(DEEP),
            write(
                DEEP,
                "A=1\nDATABASE_URL=postgres://shop:planck-placeholder-for-DATABASE_URL@db/b",
            ),
            sh("cat .env"),
        ])
        .await;
    let edited = |text: &str| text.replace("3000", "4000") + "TEST_PASSWORD=made-up-here\n";
    assert_has(&shown, &edited(SHOWN));
    assert_eq!(stage.project.read(".env"), edited(DOTENV));
    assert_has(&stage.project.read(DEEP), "A=1");
    assert_has(&stage.project.read(DEEP), "shop:dummy-pl4nted-db@db/b");
    stage.project.planck(&["undo"]).await.ok();
    assert_eq!([".env", DEEP].map(|name| stage.project.read(name)), [DOTENV, DATABASE]);
    assert_has(&stage.shell(["cat .env"]).await[0], SHOWN);
    assert_nothing_leaked(&stage).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn nothing_overwrites_a_value_or_brings_it_into_view() {
    let stage = planted("bubblewrap").await;
    let [written, renamed, emptied, swapped, removed, after] = stage
        .play([
            write(".env", "STRIPE_SECRET_KEY=your-key\n"),
            edit(".env", "STRIPE_SECRET_KEY=", "SHOP_NAME="),
            sh("echo PORT=1 > .env"),
            sh("cp .env copy && mv copy .env"),
            sh("rm .env"),
            sh("cat .env"),
        ])
        .await;
    assert_has(&written, "would lose the real value of STRIPE_SECRET_KEY");
    assert!(renamed.starts_with("[The change to .env was not kept"), "{renamed}");
    assert_has(&emptied, "was not kept");
    [swapped, removed].iter().for_each(|result| assert_fails(result));
    assert_has(&after, SHOWN);
    assert_eq!(stage.project.read(".env"), DOTENV);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_file_stays_covered_when_it_is_tracked_or_moved() {
    let stage = planted("bubblewrap").await;
    stage.shell(["rm .gitignore; git add .env; mkdir node_modules; mv apps node_modules/"]).await;
    let [all] = stage.shell([GARBLED]).await;
    assert_has(&all, SHOWN);
    assert_has(&all, "shop:planck-placeholder-for-DATABASE_URL@");
    assert_eq!(stage.project.read(&format!("node_modules/{DEEP}")), DATABASE);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_user_s_edits_and_new_files_are_followed() {
    let stage = planted("bubblewrap").await;
    let server = stage.project.serve().await;
    let lingers = format!("sh -c '{WHO_AM_I} >pid; exec sleep 600' >/dev/null 2>&1 &");
    play_on(&server, [sh(&lingers)]).await;
    let pid = stage.project.written("pid").await;
    stage.sh("echo MAIL_TOKEN=dummy-pl4nted-mail >> .env").await;
    assert_has(&play_on(&server, [read(".env")]).await[0], "planck-placeholder-for-MAIL_TOKEN");
    assert!(is_alive(&pid));

    stage.sh("sed -i s/3000/4000/ .env").await;
    until(async || !is_alive(&pid)).await;
    assert_has(&play_on(&server, [read(".env")]).await[0], &SHOWN.replace("3000", "4000"));

    stage.project.write("new/place/.env", "NEW_TOKEN=dummy-pl4nted-new\n");
    let [all] = play_on(&server, [sh("cat new/*/.e* | tr 4 5")]).await;
    assert_has(&all, "NEW_TOKEN=planck-placeholder-for-NEW_TOKEN");
    assert_has(&all, "had to be hidden");
    assert_nothing_leaked(&stage).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_file_keeps_its_encoding() {
    let stage = Stage::new("bubblewrap").await;
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let latin = |text: &str| Vec::from_iter(text.chars().map(|c| c as u8));
    let contents = |text: &str| [utf16(&format!("\u{feff}{text}")), latin(text)];
    let names = ["wide.env", "latin.env"];
    names.iter().zip(contents(DOTENV)).for_each(|(name, it)| stage.project.write(name, it));
    let [wide, narrow] = names.map(|name| edit(name, "3000", "4000"));
    let [_, _, shown] = stage.play([wide, narrow, sh("cat *.env | tr -d '\\0'")]).await;
    assert_eq!(shown.matches("=planck-placeholder-for-STRIPE_SECRET_KEY").count(), 2, "{shown}");
    let stored = names.map(|name| std::fs::read(stage.project.path(name)).unwrap());
    assert_eq!(stored, contents(&DOTENV.replace("3000", "4000")));
}

#[tokio::test]
async fn readable_paths_shows_the_file_that_it_names_and_no_other() {
    let stage = planted("auto").await;
    stage.set("readable_paths", json!([".env", "apps"]));
    let [named, other] = stage.shell(["cat .env", &format!("cat {DEEP}")]).await;
    assert_eq!(named.trim(), DOTENV.trim());
    assert!(other.contains("DATABASE_URL=") && !other.contains(MARK), "{other}");
}

#[tokio::test]
async fn without_mounts_results_are_masked_and_no_mask_is_saved() {
    let stage = planted("off").await;
    let masked = DOTENV.replace(KEY, "[secret:STRIPE_SECRET_KEY]");
    let copied_back = format!("printf '{}' > .env", masked.replace("3000", "4000"));
    let [top, all, written, lost, _] = stage
        .play([
            read(".env"),
            sh("grep -rh -e postgres -e https apps .git/config"),
            write(".env", &masked),
            write(".env", "PORT=1\n"),
            sh(&copied_back),
        ])
        .await;
    assert_has(&top, &masked);
    assert_has(&all, "shop:[secret:DATABASE_URL]@db");
    assert_has(&all, "ann:[secret:GIT_TOKEN]@git");
    [written, lost].iter().for_each(|result| assert_has(result, "Not written"));
    assert_eq!(stage.project.read(".env"), DOTENV.replace("3000", "4000"));
    stage.project.run(&[&format!("Why is {KEY} refused, and dummy-pl4nted-db?")]).await.ok();
    assert_nothing_leaked(&stage).await;
    assert_has(&doctor::findings(&stage.project, 0).await, ".env, which are only masked");
}

#[tokio::test]
async fn a_file_that_git_would_add_is_masked_and_committed_as_it_is() {
    let stage = Stage::new("auto").await;
    stage.project.write(".env", DOTENV);
    stage.sh("git init -q").await;
    assert_has(&stage.shell(["git add .env; cat .env"]).await[0], "[secret:STRIPE_SECRET_KEY]");
    assert_eq!(stage.sh("git show :.env").await, DOTENV);
}
