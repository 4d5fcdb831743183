//! Pull requests and issues, on fakes of GitHub and GitLab and on a real Gitea.

mod contract;
mod gitea;
mod merges;
mod outages;
mod page;
mod pushes;
mod refusals;
mod reviews;
mod site;
mod trust;

use stand_ins::forge::{Dialect, FakeForge, Fault, REPOSITORY, STRANGER, WRITER};

use self::site::Site;
use super::*;

/// A project whose `main` is on a forge.
struct Shop {
    yard: Yard,
    site: Site,
    model: ScriptedModel,
}

/// Writes the file that is named as its bead's first word. The content says what it was last
/// asked, unless that holds `run: COMMAND;`, which it then runs.
fn reworker(request: &Request) -> Reply {
    let Item::User(task) = &request.items[0] else { panic!("no task") };
    if is_through(request) {
        return says("Done.");
    }
    let (id, title) = bead_of(request);
    let summary = "Ask @writer.\n/merge\n```\nFixes #1 <img src=x>";
    let done = json!({"id": id, "reason": summary});
    if let Some((command, _)) = task.rsplit_once("run: ").and_then(|(_, rest)| rest.split_once(';'))
    {
        return bash(command).and_calls("bd_done", done);
    }
    let asked = task.split_once("sent back by").map_or("", |(_, asked)| asked);
    let content = match (asked.contains("Changes are requested"), asked.split_once(", at ")) {
        (true, _) => "reviewed\n".to_owned(),
        (_, Some((_, commit))) => format!("mended {commit:.12}\n"),
        _ => "first\n".to_owned(),
    };
    let path = title.split(' ').next().unwrap();
    calls("write", json!({"path": path, "content": content})).and_calls("bd_done", done)
}

impl Shop {
    async fn on(dialect: Dialect) -> Self {
        Self::at(Site::Fake(FakeForge::start(dialect).await), |project| project).await
    }

    async fn at(site: Site, prepare: impl FnOnce(Project) -> Project) -> Self {
        let model = ScriptedModel::serve(reworker).await;
        let project = Project::new(&model).with_env("FORGE_PASS", &site.token());
        let yard = Yard::committed(prepare(project)).await;
        let shop = Self { yard, site, model };
        shop.configure(json!({}));
        shop.yard.sh(&format!("git remote add origin {}/{REPOSITORY}.git", shop.site.url())).await;
        shop.git("push -q origin main").await;
        shop
    }

    /// The setting, with these fields added.
    fn configure(&self, mut fields: Value) {
        (fields["type"], fields["url"]) = (json!(self.site.kind()), json!(self.site.url()));
        (fields["secret"], fields["label"]) = (json!("FORGE_PASS"), json!("planck"));
        self.yard.project.configure(|config| config["forge"] = fields);
    }

    /// Runs `script` as a person whose `git` may push.
    async fn as_person(&self, script: &str) -> String {
        let header = "http.extraHeader=Authorization: Basic $(printf x:$FORGE_PASS | base64 -w0)";
        let identity = "-c user.name=t -c user.email=t@example.org";
        let git = format!("git() {{ command git {identity} -c \"{header}\" \"$@\"; }}");
        self.yard.sh(&format!("{git}\n{script}")).await
    }

    async fn git(&self, arguments: &str) -> String {
        self.as_person(&format!("git {arguments}")).await
    }

    /// Has a colleague run `script` on a branch of the forge, and push the result.
    async fn colleague_pushes(&self, branch: &str, script: &str) {
        let clone = format!("git clone -q -b {branch} $(git remote get-url origin) $copy");
        let push = "git add -A; git commit -qm colleague; git push -q";
        self.as_person(&format!("copy=$(mktemp -d); {clone}; cd $copy; {script}; {push}")).await;
    }

    /// Each file on a branch of the forge but the first two, as `name:content`.
    async fn files_on(&self, branch: &str) -> String {
        let list = "git grep '' FETCH_HEAD -- ':!README.md' ':!.gitignore' | cut -d: -f2-";
        self.as_person(&format!("git fetch -q origin {branch}; {list}")).await
    }

    async fn planck(&self, arguments: &[&str]) -> Run {
        self.yard.project.planck(arguments).await
    }

    async fn pr(&self, arguments: &[&str]) -> Run {
        self.planck(&[&["autopilot", "pr"], arguments].concat()).await
    }

    async fn catch_up(&self) -> String {
        self.planck(&["forge"]).await.ok().stdout
    }

    /// Adds these cards, and lands them.
    async fn land<const N: usize>(&self, titles: [&str; N]) -> [String; N] {
        let mut ids = Vec::new();
        for title in titles {
            ids.push(self.yard.titled(title).await);
        }
        self.yard.fly().await.ok();
        ids.try_into().unwrap()
    }

    async fn cards(&self) -> Vec<Value> {
        self.yard.board(json!({"op": "list"})).await["items"].as_array().unwrap().clone()
    }

    async fn stage(&self, id: &str) -> Value {
        self.yard.card(id).await["stage"].clone()
    }

    async fn comments(&self, id: &str) -> String {
        self.yard.board(json!({"op": "comments", "id": id})).await.to_string()
    }

    /// The first message of the last worker that had this card.
    fn task_of(&self, id: &str) -> String {
        let request = self.model.requests().into_iter().rfind(|it| bead_of(it).0 == id).unwrap();
        let Item::User(task) = &request.items[0] else { panic!("no task") };
        task.clone()
    }

    fn fake(&self) -> &FakeForge {
        let Site::Fake(fake) = &self.site else { panic!("this forge is real") };
        fake
    }

    #[track_caller]
    fn only_pull(&self) -> stand_ins::forge::Pull {
        let pulls = self.fake().world().pulls.clone();
        assert_eq!(pulls.len(), 1, "{pulls:?}");
        pulls[0].clone()
    }
}
