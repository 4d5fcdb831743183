//! What people do on a forge, whichever it is.

use reqwest::Method;
use stand_ins::forge::{Check, Pull, Review, TOKEN};

use super::gitea::{Gitea, OWNER};
use super::*;

pub enum Site {
    Fake(FakeForge),
    Gitea(Box<Gitea>),
}

impl Site {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Fake(fake) if fake.world().dialect == Dialect::GitHub => "github",
            Self::Fake(_) => "gitlab",
            Self::Gitea(_) => "gitea",
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Fake(fake) => fake.url(),
            Self::Gitea(gitea) => gitea.url(),
        }
    }

    pub fn token(&self) -> String {
        match self {
            Self::Fake(_) => TOKEN.to_owned(),
            Self::Gitea(gitea) => gitea.token(OWNER).to_owned(),
        }
    }

    pub async fn open_issue(&self, author: &str, title: &str, body: &str, labels: &[&str]) -> u64 {
        match self {
            Self::Fake(fake) => fake.world().open_issue(author, title, body, labels),
            Self::Gitea(gitea) => {
                let issue =
                    gitea.post(author, "/issues", json!({"title": title, "body": body})).await;
                let number = issue["number"].as_u64().unwrap();
                if !labels.is_empty() {
                    gitea
                        .post(OWNER, &format!("/issues/{number}/labels"), json!({"labels": labels}))
                        .await;
                }
                number
            }
        }
    }

    pub async fn is_closed(&self, issue: u64) -> bool {
        match self {
            Self::Fake(fake) => fake.world().issue(issue).is_closed,
            Self::Gitea(gitea) => gitea.get(&format!("/issues/{issue}")).await["state"] == "closed",
        }
    }

    /// The repository's one pull request.
    pub async fn only_pull(&self) -> Pull {
        let pulls = match self {
            Self::Fake(fake) => fake.world().pulls.clone(),
            Self::Gitea(gitea) => {
                let text = |value: &Value| value.as_str().unwrap().to_owned();
                let pull = |it: &Value| Pull {
                    number: it["number"].as_u64().unwrap(),
                    branch: text(&it["head"]["ref"]),
                    head: text(&it["head"]["sha"]),
                    title: text(&it["title"]),
                    body: text(&it["body"]),
                    ..Pull::default()
                };
                gitea.get("/pulls?state=all").await.as_array().unwrap().iter().map(pull).collect()
            }
        };
        assert_eq!(pulls.len(), 1, "{pulls:?}");
        pulls[0].clone()
    }

    pub async fn fail(&self, commit: &str, description: &str) {
        match self {
            Self::Fake(fake) => fake.world().report(Check {
                commit: commit.into(),
                name: "tests".into(),
                description: description.into(),
                log: Some("the log's end".into()),
                ..Check::default()
            }),
            Self::Gitea(gitea) => {
                let status =
                    json!({"state": "failure", "context": "tests", "description": description});
                gitea.post(WRITER, &format!("/statuses/{commit}"), status).await;
            }
        }
    }

    /// With a comment on the first line of each of `files`.
    pub async fn request_changes(&self, number: u64, author: &str, body: &str, files: &[&str]) {
        let remark = |file| format!("A remark on {file}");
        match self {
            Self::Fake(fake) => {
                let lines = files.iter().map(|file| (file.to_string(), 1, remark(file))).collect();
                let review =
                    Review { author: author.into(), body: body.into(), lines, ..Review::default() };
                fake.world().review(number, review);
            }
            Self::Gitea(gitea) => {
                let line = |file| json!({"path": file, "new_position": 1, "body": remark(file)});
                let comments = Vec::from_iter(files.iter().map(line));
                let review =
                    json!({"event": "REQUEST_CHANGES", "body": body, "comments": comments});
                gitea.post(author, &format!("/pulls/{number}/reviews"), review).await;
            }
        }
    }

    pub async fn merge(&self, number: u64) {
        match self {
            Self::Fake(fake) => fake.world().merge(number, WRITER),
            // It refuses while it works out whether the branch can be merged.
            Self::Gitea(gitea) => {
                let path = format!("/pulls/{number}/merge");
                let merge =
                    async || gitea.send(WRITER, Method::POST, &path, json!({"Do": "merge"})).await;
                until(async || merge().await.0 == 200).await;
            }
        }
    }
}
