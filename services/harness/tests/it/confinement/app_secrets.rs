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
const COMMIT: &str = "git -c user.name=Ann -c user.email=ann@example.test commit -qm first";

pub async fn plant(stage: &Stage) {
    stage.project.write(".gitignore", ".env*\n!.env.example\ndeploy/\n");
    stage.project.write(".env", DOTENV);
    stage.project.write(DEEP, DATABASE);
    let remote = "https://ann:dummy-pl4nted-git@git.example.test/shop.git";
    stage.sh(&format!("git init -q; git remote add origin {remote}")).await;
}

/// To the provider, or into Planck's store and indexes. Undo's copies of files are unmasked.
pub async fn assert_nothing_leaked(stage: &Stage) {
    let garbled = MARK.replace('4', "5");
    for body in stage.model.requests().iter().map(|request| request.body.to_string()) {
        assert!(!body.contains(MARK) && !body.contains(&garbled), "{body}");
    }
    let skipped = "--exclude-dir=checkpoints --exclude-dir=undone";
    let search = format!("grep -rl {skipped} {MARK} ../home/.planck || true");
    assert_eq!(stage.sh(&search).await, "");
}

async fn planted(mechanism: &str) -> Stage {
    let stage = Stage::new(mechanism).await;
    plant(&stage).await;
    stage
}

/// As `read` shows it.
pub fn numbered(text: &str) -> String {
    (1..)
        .zip(text.split_inclusive('\n'))
        .map(|(number, line)| format!("{number}\t{line}"))
        .collect()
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
    stage.sh(&format!("git add web/.env.example; {COMMIT}")).await;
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
    assert_has(&top, &numbered(SHOWN));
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
    stage
        .shell(["rm .gitignore; git add -f .env; mkdir node_modules; mv apps node_modules/"])
        .await;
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
    assert_has(
        &play_on(&server, [read(".env")]).await[0],
        &numbered(&SHOWN.replace("3000", "4000")),
    );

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
    assert_has(&top, &numbered(&masked));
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
    // Now that it is tracked, and in a new process.
    assert_has(&stage.shell(["cat .env"]).await[0], "[secret:STRIPE_SECRET_KEY]");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_repository_that_an_agent_makes_gets_no_placeholder() {
    let stage = Stage::new("bubblewrap").await;
    stage.project.write("../home/.config/git/ignore", "*.private");
    for name in [".env", "a [b]/.env.local", "api/.env.live", "notes.private"] {
        stage.project.write(name, DOTENV);
    }
    ["main.py", "api/main.py"].iter().for_each(|name| stage.project.write(name, "pass\n"));
    let commit = format!("git init -q; git add -A -- . :!.planck; {COMMIT}; git ls-files");
    let [inner, outer] = stage.shell([&format!("cd api; {commit}; rm -rf .git"), &commit]).await;
    assert_eq!([inner.trim(), outer.trim()], ["main.py", "api/main.py\nmain.py"]);
    stage.sh("git checkout .").await;
    assert_eq!(stage.project.read(".env"), DOTENV);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn their_git_ignores_a_renamed_folder_s_file_and_no_folder_named_config() {
    let stage = Stage::new("bubblewrap").await;
    stage.project.write("api/.env", DOTENV);
    stage.project.write(".gitignore", "api/.env\n.planck\n");
    let remote = "git remote add origin https://ann:dummy-pl4nted-git@example.test/a";
    stage.sh(&format!("git init -q; {remote}; mkdir config; touch config/routes.rb")).await;
    let [added] = stage.shell(["mv api backend; git add -A; git ls-files"]).await;
    assert_eq!(added.trim(), ".gitignore\nconfig/routes.rb");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_user_s_second_file_with_the_same_secrets_is_covered_too() {
    let stage = Stage::new("bubblewrap").await;
    stage.project.write(".gitignore", ".env\nsecrets/\n");
    [".env", "secrets/prod.env"].iter().for_each(|name| stage.project.write(name, DOTENV));
    stage.sh("git init -q").await;
    assert_has(&stage.shell(["cat secrets/prod.env"]).await[0], SHOWN);
}

#[tokio::test]
async fn a_call_that_names_a_new_file_by_its_ending_starts_a_search() {
    let stage = Stage::new("off").await;
    let unnamed = "mkdir -p a/b; n=env; echo A_TOKEN=made-$$-up-here > a/b/prod.$n";
    let [_, named] = stage.shell([unnamed, "cat a/b/prod.env"]).await;
    assert_has(&named, "A_TOKEN=[secret:A_TOKEN]");
}

#[tokio::test]
async fn a_copy_that_is_committed_as_an_example_reveals_nothing() {
    let stage = planted("off").await;
    stage.shell([&format!("cp .env .env.example; git add .env.example; {COMMIT}")]).await;
    let [both] = stage.shell(["cat .env .env.example"]).await;
    assert_eq!(both.matches("=[secret:STRIPE_SECRET_KEY]").count(), 2, "{both}");
    assert_nothing_leaked(&stage).await;
}

#[tokio::test]
async fn a_value_of_an_example_that_came_first_stays_visible() {
    let stage = Stage::new("off").await;
    let text = "DB_PASSWORD=for-development";
    [".env", ".env.example"].iter().for_each(|name| stage.project.write(name, text));
    stage.sh(&format!("git init -q; git add .env.example; {COMMIT}")).await;
    assert_has(&stage.shell(["cat .env; git rm -q .env.example"]).await[0], text);
    assert_has(&stage.shell(["cat .env"]).await[0], text);
}

#[tokio::test]
async fn passwords_are_found_without_a_scheme_or_a_word_of_their_own() {
    let stage = Stage::new("off").await;
    let secrets = "DSN=shop:pl4nted-1@tcp(localhost:3306)/shop\nDBPASS=pl4nted-2\nROOTPWD=pl4nted-3\n\
        PIN_CODE=1234\nPASSWORD_2=12\nBASIC_AUTH=ann:pl4nted-4\nDB_PASSWORD_LIVE=pl4nted-5\n\
        AUTH_BASIC=user:pass\nHTTP_AUTH_STAGING=ann:pl4nted-6\nPROXY_USER=ann:pl4nted-7\n\
        EXTRA_HEADER=X-Api-Key: pl4nted-8\n";
    stage.project.write(".env", secrets);
    let [shown] = stage.shell(["cat .env"]).await;
    assert_has(&shown, "DSN=shop:[secret:DSN]@tcp(localhost:3306)/shop");
    assert_eq!(shown.matches("[secret:").count(), secrets.lines().count(), "{shown}");
}

#[tokio::test]
async fn settings_that_are_only_about_secrets_are_shown() {
    let stage = Stage::new("off").await;
    let settings = "PASSWORD_HASH_ROUNDS=10\nPASSWORD_MIN_CHARS=12\nPASSWORD_RESET_PAGE=/reset\n\
        AUTH_STRATEGY=database\nAUTH_REDIRECT=/dashboard\nAUTH_SERVER=localhost:8080\n\
        TOKEN_SERVER=localhost:8080\nCONTRACT_ADDRESS=0x1a2B3c4D5e6F7a8B9c0D1e2F3a4B5c6D7e8F9a0B\n\
        CACHE_BYPASS=always\nCOMPASS=north\nCONTACT=mailto:ann@example.test\nBASE=node:22@sha256:0a1b";
    stage.project.write(".env", settings);
    assert_eq!(stage.shell(["cat .env"]).await[0].trim(), settings);
}

#[tokio::test]
async fn a_plain_password_is_masked_after_its_name_however_that_is_printed() {
    let stage = Stage::new("off").await;
    stage.project.write(".env", "DB_PASSWORD=\"bluewhalemoon\"\n");
    let print = r#"set -a; . ./.env; env | grep ^DB_; p=$DB_PASSWORD
        echo "{'DB_PASSWORD': '$p'} {\"DB_PASSWORD\":\"$p\"} [DB_PASSWORD => $p]""#;
    let [printed] = stage.shell([print]).await;
    assert_eq!(printed.matches("[secret:DB_PASSWORD]").count(), 4, "{printed}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_build_s_copy_is_masked_and_can_be_removed() {
    let stage = Stage::new("bubblewrap").await;
    stage.project.write(".gitignore", ".env\n.next/\n");
    for name in [".next/standalone/.env", "api/.env", "web/.env"] {
        stage.project.write(name, DOTENV);
    }
    stage.sh("git init -q").await;
    let [copy, removed, originals] =
        stage.shell(["cat .next/*/.env", "rm -rf .next && echo gone", "cat */.env"]).await;
    assert_has(&copy, "=[secret:STRIPE_SECRET_KEY]");
    assert_eq!(removed.trim(), "gone");
    assert_has(&originals, &SHOWN.repeat(2));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn an_agent_s_own_file_can_be_removed_until_the_user_changes_it() {
    let stage = planted("bubblewrap").await;
    stage
        .shell(["for it in a b; do mkdir $it; echo APP_KEY=$it-made-$$-up > $it/.env; done"])
        .await;
    stage.sh("echo MAIL_TOKEN=dummy-pl4nted-mail >> b/.env").await;
    let [removed, changed] = stage.shell(["rm -r a && echo gone", "cat b/.env"]).await;
    assert_eq!(removed.trim(), "gone");
    assert_has(&changed, "MAIL_TOKEN=planck-placeholder-for-MAIL_TOKEN");
}

#[tokio::test]
async fn the_first_prompt_is_masked_with_the_values_of_nested_files() {
    let stage = planted("off").await;
    stage.project.run(&["Why is dummy-pl4nted-db refused?"]).await.ok();
    assert_nothing_leaked(&stage).await;
}

#[tokio::test]
async fn code_that_reads_its_environment_starts_no_search() {
    let stage = Stage::new("off").await;
    let unnamed = "mkdir -p a/b; n=env; echo A_TOKEN=made-$$-up-here > a/b/.$n";
    let [_, code, named] =
        stage.shell([unnamed, "cat a/b/.e* # import.meta.env", "cat a/b/.env"]).await;
    assert_has(&code, "A_TOKEN=made-");
    assert_has(&named, "A_TOKEN=[secret:A_TOKEN]");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_command_that_the_user_s_change_ends_is_told_why() {
    let stage = planted("bubblewrap").await;
    for (change, file) in [("git config a.b 1", ".git/config"), ("sed -i s/3/4/ .env", ".env")] {
        let interfere = async {
            stage.project.written("started").await;
            stage.sh(&format!("rm started; {change}")).await
        };
        let ([ended], _) = tokio::join!(stage.shell(["echo 1 > started; sleep 600"]), interfere);
        assert_has(&ended, &format!("{file} has changed"));
        assert_has(&ended, "run it again");
    }
}
