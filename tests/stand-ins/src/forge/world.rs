//! What a forge holds, and what people do there.

use std::process::Command;

use tempfile::TempDir;

use super::{Dialect, Faults, Problem, REPOSITORY, not_found};

const CLOSING_WORDS: [&str; 3] = ["clos", "fix", "resolv"];

pub struct World {
    pub dialect: Dialect,
    pub url: String,
    /// The repository's name, which its owner can change.
    pub name: String,
    pub issues: Vec<Issue>,
    pub pulls: Vec<Pull>,
    pub checks: Vec<Check>,
    /// The mentions and the commands in all the texts that the token has sent.
    pub side_effects: Vec<String>,
    /// The method and the path of each request.
    pub requests: Vec<String>,
    /// Whether the token is a fine-grained one of GitHub's, which cannot read check runs.
    pub is_fine_grained: bool,
    pub(super) faults: Faults,
    pub(super) folder: TempDir,
    last_id: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Issue {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub editors: Vec<String>,
    pub is_closed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub number: u64,
    pub branch: String,
    pub base: String,
    pub head: String,
    pub title: String,
    pub body: String,
    pub is_closed: bool,
    pub merged_by: Option<String>,
    pub comments: Vec<String>,
    pub reviews: Vec<Review>,
}

#[derive(Clone, Debug, Default)]
pub struct Review {
    pub id: u64,
    pub author: String,
    /// If not, it asks for changes.
    pub approves: bool,
    pub body: String,
    /// Paths, lines and comments.
    pub lines: Vec<(String, u32, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct Check {
    pub id: u64,
    pub commit: String,
    pub name: String,
    pub passes: bool,
    pub description: String,
    /// A job of the forge's own CI has one. A status from elsewhere has none.
    pub log: Option<String>,
    /// For a job that someone else's pull request with the same commit has started: who that is.
    pub started_by: Option<String>,
}

/// Why a pull request is not opened.
pub(super) enum Refusal {
    NoBranch,
    /// GitLab opens one all the same.
    NoCommits,
    Duplicate,
}

impl World {
    pub(super) fn new(dialect: Dialect, url: String) -> Self {
        let world = Self {
            dialect,
            url,
            name: REPOSITORY.to_owned(),
            issues: Vec::new(),
            pulls: Vec::new(),
            checks: Vec::new(),
            side_effects: Vec::new(),
            requests: Vec::new(),
            is_fine_grained: false,
            faults: Box::new(|_| None),
            folder: tempfile::tempdir().unwrap(),
            last_id: 0,
        };
        std::fs::create_dir_all(world.folder.path().join(format!("{REPOSITORY}.git"))).unwrap();
        world.git(&["init", "--bare", "--initial-branch=main"]).unwrap();
        world
    }

    pub fn open_issue(&mut self, author: &str, title: &str, body: &str, labels: &[&str]) -> u64 {
        let number = self.next_number(self.issues.len());
        let (author, title, body) = (author.into(), title.into(), body.into());
        let labels = labels.iter().map(|it| it.to_string()).collect();
        self.issues.push(Issue { number, author, title, body, labels, ..Issue::default() });
        number
    }

    pub fn issue(&mut self, number: u64) -> &mut Issue {
        self.issues.iter_mut().find(|it| it.number == number).unwrap()
    }

    pub fn pull(&mut self, number: u64) -> &mut Pull {
        self.pulls.iter_mut().find(|it| it.number == number).unwrap()
    }

    pub fn review(&mut self, number: u64, review: Review) {
        let id = self.next_id();
        self.pull(number).reviews.push(Review { id, ..review });
    }

    pub fn report(&mut self, check: Check) {
        let id = self.next_id();
        self.checks.push(Check { id, ..check });
    }

    /// Squashes the pull request, and closes the issues that its texts or its commits' say.
    pub fn merge(&mut self, number: u64, by: &str) {
        let Pull { base, head, title, body, .. } = self.pull(number).clone();
        let tree = self.git(&["merge-tree", "--write-tree", &base, &head]).expect("it conflicts");
        let commit = self.git(&["commit-tree", "-p", &base, "-m", &title, &tree]).unwrap();
        let messages = self.git(&["log", "--format=%B", &format!("{base}..{head}")]).unwrap();
        self.git(&["update-ref", &format!("refs/heads/{base}"), &commit]).unwrap();
        let pull = self.pull(number);
        (pull.is_closed, pull.merged_by) = (true, Some(by.to_owned()));
        let text = format!("{title}\n{body}\n{messages}").to_lowercase();
        for pair in Vec::from_iter(text.split_whitespace()).windows(2) {
            let named = pair[1].rsplit_once('#').or_else(|| pair[1].rsplit_once("issues/"));
            let digits =
                named.and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
            if CLOSING_WORDS.iter().any(|word| pair[0].contains(word))
                && let Some(issue) = digits.and_then(|it| self.find_issue(it).ok())
            {
                issue.is_closed = true;
            }
        }
    }

    pub(super) fn find_issue(&mut self, number: &str) -> Result<&mut Issue, Problem> {
        self.issues.iter_mut().find(|it| it.number.to_string() == number).ok_or_else(not_found)
    }

    pub(super) fn find_pull(&mut self, number: &str) -> Result<&mut Pull, Problem> {
        self.pulls.iter_mut().find(|it| it.number.to_string() == number).ok_or_else(not_found)
    }

    pub(super) fn open_pull(
        &mut self,
        [branch, base, title, body]: [&str; 4],
    ) -> Result<Pull, Refusal> {
        let tip = |name: &str| self.git(&["rev-parse", "--verify", &format!("refs/heads/{name}")]);
        let (Some(head), Some(_)) = (tip(branch), tip(base)) else {
            return Err(Refusal::NoBranch);
        };
        if self.dialect == Dialect::GitHub
            && self.git(&["merge-base", "--is-ancestor", &head, base]).is_some()
        {
            return Err(Refusal::NoCommits);
        }
        if self.pulls.iter().any(|it| it.branch == branch && it.base == base && !it.is_closed) {
            return Err(Refusal::Duplicate);
        }
        let number = self.next_number(self.pulls.len());
        let (title, body) = (self.act_on(title), self.act_on(body));
        let (branch, base) = (branch.to_owned(), base.to_owned());
        let pull = Pull { number, branch, base, head, title, body, ..Pull::default() };
        self.pulls.push(pull.clone());
        Ok(pull)
    }

    /// Notes whom a text mentions and what it commands, and returns it.
    pub(super) fn act_on(&mut self, text: &str) -> String {
        let starts = |text: &&str, sign: char| {
            text.strip_prefix(sign).is_some_and(|it| it.starts_with(char::is_alphanumeric))
        };
        let words = text.split(|c: char| c.is_whitespace() || "\\([`".contains(c));
        let mentions = words.filter(|word| starts(word, '@'));
        let commands = text.split(['\n', '\r']).filter(|line| starts(line, '/'));
        self.side_effects.extend(mentions.chain(commands).map(str::to_owned));
        text.to_owned()
    }

    pub(super) fn require_commit(&self, commit: &str) -> Result<(), Problem> {
        self.git(&["cat-file", "-e", &format!("{commit}^{{commit}}")])
            .map(drop)
            .ok_or_else(not_found)
    }

    /// The latest run of each check on a commit.
    pub(super) fn latest_checks(&self, commit: &str) -> Vec<&Check> {
        let all = || self.checks.iter().filter(|it| it.commit == commit);
        all().filter(|it| !all().any(|later| later.name == it.name && later.id > it.id)).collect()
    }

    pub(super) fn log(&self, job: &str) -> Result<String, Problem> {
        let check = self.checks.iter().find(|it| it.id.to_string() == job);
        check.and_then(|it| it.log.clone()).ok_or_else(not_found)
    }

    pub(super) fn follow_branches(&mut self) {
        for place in 0..self.pulls.len() {
            let pull = &self.pulls[place];
            let name = format!("refs/heads/{}", pull.branch);
            if let Some(head) =
                self.git(&["rev-parse", "--verify", &name]).filter(|_| !pull.is_closed)
            {
                self.pulls[place].head = head;
            }
        }
    }

    /// What git prints in the forge's repository, if it succeeds.
    pub fn git(&self, arguments: &[&str]) -> Option<String> {
        let output = self.git_command(arguments).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub(super) fn git_command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.current_dir(self.folder.path().join(format!("{REPOSITORY}.git")));
        git.args(["-c", "user.name=forge", "-c", "user.email=forge@example.org"]).args(arguments);
        git
    }

    /// GitHub counts issues and pull requests together, and GitLab apart.
    fn next_number(&self, of_its_kind: usize) -> u64 {
        let together = self.issues.len() + self.pulls.len();
        1 + if self.dialect == Dialect::GitHub { together } else { of_its_kind } as u64
    }

    /// Leaves room for the ids of a review's comments.
    fn next_id(&mut self) -> u64 {
        self.last_id += 100;
        self.last_id
    }
}
