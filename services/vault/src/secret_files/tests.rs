use super::*;

const RANDOM: &str = "dummy7Kq2Zx9Lm4Rt8Vb3Nc6Wp1";

/// Each line has its secrets between `<` and `>`.
#[track_caller]
fn assert_finds(format: Format, marked: &str) {
    let marked = marked.replace("RANDOM", RANDOM);
    let file = SecretText::new(format, marked.replace(['<', '>'], ""));
    let mut found = file.text.clone();
    for secret in file.secrets.iter().rev() {
        found.insert(secret.location.value.end, '>');
        found.insert(secret.location.value.start, '<');
    }
    assert_eq!(found, marked);
    assert_eq!(file.merge(&file.with_placeholders()).as_deref(), Ok(file.text()));
}

fn dotenv(text: &str) -> SecretText {
    SecretText::new(Format::Dotenv, text.to_owned())
}

#[test]
fn only_secret_values_are_found() {
    let lines = [
        "\u{feff}API_KEY=<dummy-key-1> # café",
        "PORT=3000",
        "DEBUG=true",
        "  export DB_PASSWORD = \"<é \\\" # x>\"  # quoted",
        "SMTP_PASS='<1234>'",
        "JWT_SECRET: <dummy>",
        "# OLD_TOKEN=<dummy-token-1>",
        "# Token: ask Ann. The last was <RANDOM>",
        "PRIVATE_KEY=\"<-----BEGIN KEY-----\nYWJj=\n-----END KEY----->\"",
        "SIGNER=<-----BEGIN PRIVATE KEY-----\nYWJj\n-----END PRIVATE KEY----->",
        "OPEN_SECRET=\"<never closed>",
        "NAME=\"Ann\"",
        "DATABASE_URL=postgres://app:<p@ss/w#rd>@db:5432/app?sslmode=require",
        "LOCAL_URL=postgres://postgres:postgres@localhost/app",
        "BROKERS=amqp://a:<one1>@x/v,amqp://:<two2>@y",
        "SCOPED_URL=http://localhost:4873/@scope/name",
        "SENTRY_DSN=https://<RANDOM>@o1.example.test/2",
        "HOOK=https://hooks.example.test/services/T01/<RANDOM>?channel=a&token=<dummy-token-2>",
        "AUTH_URL=https://example.test/login",
        "STORE=Server=db;User Id=sa;Password=<dummy!>;Encrypt=true",
        "ACCOUNT=<{\"user\": \"a\", \"password\": \"b\"}>",
        "STRIPE=<sk_RANDOM>",
        "CLIENT_ID=RANDOM",
        "STRIPE_PUBLISHABLE_KEY=pk_RANDOM",
        "VAULT_SECRET_ID=<dummy-1234>",
        "HANDLER=AbstractSingletonProxyFactoryBean",
        "SORT_KEY=name",
        "TOKEN_TTL=86400000",
        "MAX_TOKENS=4096",
        "TLS_KEY=./certs/server",
        "REDIS_PASSWORD=",
        "OTHER_PASSWORD=${DB_PASSWORD}",
        "MYSQL_DSN=shop:<Dummy7@Pw>@tcp(localhost:3306)/shop",
        "CONTACT=mailto:ann@example.test",
        "BASE=node:22@sha256:0a1b",
        "DBPASS=<dummy>",
        "ROOTPWD=<dummy>",
        "CACHE_BYPASS=always",
        "PIN_CODE=<1234>",
        "PASSWORD_2=<12>",
        "DB_PASSWORD_LIVE=<dummy>",
        "BASIC_AUTH=<ann:dummy-1>",
        "PASSWORD_RESET_PAGE=/reset",
        "TOKEN_SERVER=localhost:8080",
        "this line means nothing",
    ];
    assert_finds(Format::Dotenv, &lines.join("\n"));
    assert_finds(Format::Dotenv, &(lines.join("\n") + "\n").replace('\n', "\r\n"));
}

#[test]
fn a_login_or_an_authorization_header_is_a_secret() {
    let lines = [
        "AUTH_BASIC=<user:pass>",
        "BASIC_AUTH=ann:<1>",
        "AUTH_BASIC_STAGING=\"ann:<dummy pw>\"",
        "AUTH_BASIC_2=<YW5uOmR1bW15>",
        "BASIC_AUTH_USERS=ann:<$apr1$dummy,bob:dummy>",
        "BASIC_AUTH_USER=ann:<dummy>",
        "SMTP_LOGIN=ann@example.test:<1234>",
        "PROXY_CREDS=ann:<dummy>",
        "HTPASSWD=<ann:dummy>",
        "AUTH_HEADER=Basic <YW5uOmR1bW15>",
        "API_HEADER=Authorization: Bearer <dummy-token-1>",
        "HTTP_AUTH_STAGING=ann:<dummy>",
        "SMTP_LOGIN_LIVE=ann:<dummy>",
        "BASIC_AUTH_USER=ann:<1234>",
        "HTTPAUTH=ann:<dummy>",
        "AUTH_DIGEST=ann:<dummy>",
        "PROXY_USER=corp\\ann:<dummy>",
        "AUTH_HEADER=Token <dummy-token-1>",
        "EXTRA_HEADER=X-Api-Key: <dummy-token-1>",
        "AUTH_HEADER=Authorization: Bearer ${TOKEN}",
        "AUTH_PROXY=localhost:8080",
        "AUTH_BASIC=true",
        "AUTH_BASIC_REALM=Restricted",
        "AUTH_SERVER=localhost:8080",
        "AUTH_SCOPES=read:user",
        "AUTH_CALLBACK=https://example.test/back",
        "AUTH_HEADER=Bearer ${TOKEN}",
        "LOGIN_REDIRECT=accounts:home",
        "DOCKER_USER=app:staff",
        "PLAN=Basic membership",
        "AUTH_DSN=shop:<dummyPw77x>@tcp(db:3306)/shop",
        "DB_CREDS=ann:<dummyPw88y>@db.test",
        "AUTH_URL=localhost:3000/api/auth",
        "AUTH_DATABASE_URL=file:./dev.db",
        "AUTH_PERMISSIONS=read:user",
        "HEADER_TEXT=\"Try our Basic membership\"",
    ];
    assert_finds(Format::Dotenv, &lines.join("\n"));
}

#[test]
fn tokens_are_found_in_gits_files() {
    let config = "[remote \"origin\"]\n\turl = https://x-access-token:<dummy-1>@example.test/a.git
        pushurl = https://<dummy-token-0123456789>@example.test/a.git
        [url \"https://<RANDOM>:x-oauth-basic@example.test/\"]\ninsteadOf = ssh://git@example.test/
        [remote \"b\"]\nurl = https://ann@example.test/b.git
        [http]\nextraheader = \"AUTHORIZATION: basic <ZHVtbXk=>\"\nextraHeader = X-Trace: on
        [credential]\nhelper = \"!f() { echo password=<dummy-2>; }; f\"
        [user]\nsigningkey = 0A1B2C3D4E5F6A7B8C9D0E1F\n";
    assert_finds(Format::GitConfig, config);
}

#[test]
fn no_cut_of_a_file_makes_it_panic() {
    let text = "\u{feff}é='é\nA_KEY=\"é\\\"\u{a0}\r#\u{a0}PASS=`://é:é@/é?pw=é\0 token = é: \"\n[secret:PASS]=$";
    for (start, _) in text.char_indices() {
        for (end, _) in text[start..].char_indices() {
            for format in [Format::Dotenv, Format::GitConfig] {
                let file = SecretText::new(format, text[start..start + end].to_owned());
                let _ = (file.merge(text), file.repair(text), Masks::default().with([&file]));
            }
        }
    }
}

#[test]
fn an_edit_is_merged_unless_it_would_lose_or_show_a_value() {
    let file = dotenv("A_KEY=dummy-key-1\n# A_KEY=dummy-key-2\nB_SECRET='dummy #tail'\n");
    let shown = file.with_placeholders();
    let swapped = String::from_iter(shown.split_inclusive('\n').rev()) + "PORT=1\n";
    let expected = "B_SECRET='dummy #tail'\n# A_KEY=dummy-key-2\nA_KEY=dummy-key-1\nPORT=1\n";
    assert_eq!(file.merge(&swapped).as_deref(), Ok(expected));
    for (edited, why) in [
        (shown.replace("# A_KEY=planck-placeholder-for-A_KEY-2", ""), "would lose"),
        (shown.replace("planck-placeholder-for-B_SECRET", "your-secret"), "would lose"),
        (shown.replace('\'', ""), "not in its own place"),
        (format!("{shown}TITLE=planck-placeholder-for-A_KEY"), "not in its own place"),
        (format!("{shown}C_KEY=planck-placeholder-for-C_KEY"), "has no secret C_KEY"),
    ] {
        assert!(file.merge(&edited).is_err_and(|it| it.contains(why)), "{edited}");
    }
}

#[test]
fn a_word_is_masked_only_where_it_is_the_password() {
    let file =
        dotenv("DB_PASSWORD=sunshine\nURL=redis://:1234@db\nA_KEY=dummy-key-1\nB_KEY=dummy-key-1");
    let masks = Masks::default().with([&file]).unwrap();
    let prose = "sunshine on port 1234, DB_PASSWORD=sunshine2";
    assert_eq!(masks.mask(prose), prose);
    let masked = masks.mask(file.text());
    assert_eq!(
        masked,
        "DB_PASSWORD=[secret:DB_PASSWORD]\nURL=redis://:[secret:URL]@db\nA_KEY=[secret:A_KEY]\nB_KEY=[secret:A_KEY]"
    );
    assert_eq!(file.repair(&masked).as_deref(), Some(file.text()));
}
