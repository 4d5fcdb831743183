//! Builds cards on the forge's base branch, checks them, and pushes them.
//!
//! A branch only ever gains commits. A new one has a commit for each card. After that, each push
//! adds one commit with what has changed, on top of whatever other people have pushed.

use planck_config::{Error, random_hex};
use planck_forge::text::plain;
use planck_protocol::board::{CommitRange, PullRequestState, Stage, plain_id};

use super::Failure;
use super::connection::Connection;
use super::ledger::{PushedCard, TrackedPull, Version, landing};
use super::mirror::Commit;
use crate::board::Bead;

/// Only the first files of a card are kept, to tell which card a comment or a log is about.
const MAX_FILES: usize = 500;
/// The options of `git diff-tree` that find the pointers of Git LFS.
const LFS_POINTERS: [&str; 2] = ["--diff-filter=AM", "-G^oid sha256:[0-9a-f]{64}$"];
/// These decide what the forge's CI runs, with the repository's secrets.
const CI_SETTINGS: [&str; 7] =
    [".github/", ".gitlab-ci.yml", ".gitlab/", ".gitea/", ".forgejo/", ".woodpecker", ".circleci/"];

/// A branch of the forge, whose last commit the user's repository has.
pub(super) struct Base {
    pub name: String,
    pub commit: String,
}

/// Checked work, in the mirror.
struct Build {
    cards: Vec<Bead>,
    commits: Vec<Commit>,
    /// It has no `head` and no `description` yet.
    version: Version,
}

impl Connection {
    /// With no `name`, the branch that new pull requests go into.
    pub(super) async fn fetch_base(&self, name: Option<&str>) -> Result<Base, Failure> {
        let name = match name.or(self.settings.base.as_deref()) {
            Some(name) => name.to_owned(),
            None => self.client.repository().await?.default_branch,
        };
        let missing = || format!("the forge has no branch `{name}`; push it, or set `forge.base`");
        let commit = self.mirror.fetch(&name).await?.ok_or_else(|| Error::Config(missing()))?;
        self.mirror.send(&self.autopilot.runner, &commit).await?;
        Ok(Base { name, commit })
    }

    /// Pushes these cards to a new branch, and returns its name. None if they change nothing.
    pub(super) async fn push_new(
        &mut self,
        ids: &[String],
        base: &Base,
    ) -> Result<Option<String>, Failure> {
        let Build { cards, commits, mut version } = self.build(ids, base).await?;
        let Some(first) = cards.first().filter(|_| !commits.is_empty()) else { return Ok(None) };
        version.head.clone_from(&base.commit);
        for Commit { hash, parents, tree, author, message } in commits {
            // A title may come from an issue, and the forge acts on a commit's message.
            let safe = plain(&self.clean(&message));
            version.head = match safe == message && parents == [&*version.head] {
                true => hash,
                false => self.mirror.commit(&tree, &[&version.head], &author, &safe).await?,
            };
        }
        version.description = Some(self.describe(&cards, false));
        let branch = format!("planck/{}-{}", plain_id(&first.id), random_hex::<3>());
        // They leave any closed pull request that they were in.
        for earlier in self.ledger.pulls.values_mut().flat_map(|pull| &mut pull.versions) {
            earlier.cards.retain(|card| !ids.contains(&card.id));
        }
        *self.ledger.pull(&branch) = TrackedPull { base: base.name.clone(), ..Default::default() };
        self.push(&branch, version).await.map(|()| Some(branch))
    }

    /// Makes an open pull request hold these cards, as they are now. Says whether that changed a
    /// file. `is_asked` is false if only the setting says to push.
    pub(super) async fn push_update(
        &mut self,
        branch: &str,
        ids: &[String],
        is_asked: bool,
    ) -> Result<bool, Failure> {
        let pull = self.ledger.pull(branch).clone();
        let (Some(link), Some(last)) = (&pull.link, pull.versions.last()) else { return Ok(false) };
        let base = self.fetch_base(Some(&pull.base)).await?;
        let Build { cards, commits, mut version } = self.build(ids, &base).await?;
        let is_new =
            |card: &&Bead| !last.cards.iter().any(|it| it.id == card.id && it.is_current(card));
        let reworked: Vec<_> = cards.iter().filter(is_new).collect();
        if !is_asked {
            refuse_unread_ci_settings(&reworked, &version)?;
        }
        // The checks may have taken long.
        if self.client.pull(link.number).await?.state != PullRequestState::Open {
            return Err(Failure::Unfit("it was closed or merged meanwhile".to_owned()));
        }
        let gone = || Failure::Unfit(format!("its branch {branch} is gone; close it"));
        let head = self.mirror.fetch(branch).await?.ok_or_else(gone)?;
        let head_tree = self.mirror.tree_of(&head).await?;
        let Some(Commit { author, .. }) = commits.last() else {
            return Err(Failure::Unfit(format!(
                "its cards now change nothing in {}; close it",
                base.name
            )));
        };
        let last_tree = self.as_on_branch(last, &head, &base, author).await?;
        let mut tree = version.own_tree.clone();
        if head_tree != last_tree {
            let files;
            (tree, files) =
                self.mirror.merge_trees(&last_tree, [&head_tree, &tree], author).await?;
            if !files.is_empty() {
                return Err(Failure::Unfit(format!(
                    "the work conflicts in {} with commits that others have pushed to {branch}. \
                     Revert those, or close the pull request and name its cards for a new one",
                    files.join(", ")
                )));
            }
        }
        version.description = Some(self.describe(&cards, tree != version.own_tree));
        let mut parents = vec![&*head];
        if !self.mirror.is_ancestor(&base.commit, &head).await? {
            parents.push(&base.commit);
        }
        version.head = match tree == head_tree && parents.len() == 1 {
            true => head.clone(),
            false => {
                let message = plain(&self.clean(&update_message(&reworked, last, ids)));
                self.mirror.commit(&tree, &parents, author, &message).await?
            }
        };
        self.push(branch, version).await.map(|()| tree != head_tree)
    }

    /// The tree of the `last` push, with as much of the base branch as others have merged into
    /// `head` since. What `head` has beyond that is their own.
    async fn as_on_branch(
        &self,
        last: &Version,
        head: &str,
        base: &Base,
        author: &[String; 3],
    ) -> Result<String, Failure> {
        let merged_in = self.mirror.run(&["merge-base", head, &base.commit]).await?;
        if merged_in == last.base {
            return Ok(last.own_tree.clone());
        }
        let (from, to) =
            (self.mirror.tree_of(&last.base).await?, self.mirror.tree_of(&merged_in).await?);
        // Markers here make the next merge conflict too, unless both sides have the same solution.
        Ok(self.mirror.merge_trees(&from, [&last.own_tree, &to], author).await?.0)
    }

    async fn push(&mut self, branch: &str, version: Version) -> Result<(), Failure> {
        self.ledger.pull(branch).unconfirmed = Some(version.clone());
        self.save()?;
        if let Err(why) = self.mirror.push(&version.head, branch).await {
            // A rule of the forge has refused it, so it has certainly not arrived.
            if why.contains("[remote rejected]") {
                self.ledger.pull(branch).unconfirmed = None;
                self.save()?;
                return Err(Failure::Unfit(self.clean(&why)));
            }
            return Err(self.clean(&why).into());
        }
        let pull = self.ledger.pull(branch);
        pull.versions.extend(pull.unconfirmed.take());
        (pull.is_failing, pull.setback) = (false, None);
        Ok(self.save()?)
    }

    async fn build(&self, ids: &[String], base: &Base) -> Result<Build, Failure> {
        let built = self.autopilot.build_checked(ids, &base.commit).await;
        let built = built.map_err(|error| Failure::Unfit(error.to_string()))?;
        if let Some(id) = ids.iter().find(|id| built.taken.iter().all(|card| card.id != **id)) {
            return Err(Failure::Unfit(format!(
                "{id} is merged, so its work cannot be built again"
            )));
        }
        self.mirror.receive(&self.autopilot.runner, &base.commit, &built.commit).await?;
        let commits = self.mirror.commits(&base.commit, &built.commit).await?;
        let pushed = |card: &Bead| PushedCard {
            id: card.id.clone(),
            landing: landing(card),
            change: (card.work.base.clone().zip(card.work.commit.clone()))
                .map(|(base, commit)| CommitRange { base, commit }),
            files: Vec::new(),
        };
        let mut cards: Vec<_> = built.taken.iter().map(pushed).collect();
        let mut parent = &base.commit;
        for commit in &commits {
            let id = commit.message.lines().skip(1).find_map(|line| line.strip_prefix("Bead: "));
            let card = cards.iter_mut().find(|card| Some(&*card.id) == id);
            let Some(card) = card.filter(|_| commit.parents == [&**parent]) else {
                return Err(Failure::Unfit(format!("the commit {} is no card's", commit.hash)));
            };
            if let [file, ..] = &self.mirror.changed_files(&commit.hash, &LFS_POINTERS).await?[..] {
                return Err(Failure::Unfit(format!(
                    "{} changes {file}, which is in Git LFS, and Planck cannot push that. Run \
                     `planck autopilot merge {0}`, and push it yourself",
                    card.id
                )));
            }
            card.files.extend(self.mirror.changed_files(&commit.hash, &[]).await?);
            // CI's settings are kept whatever their place in the list.
            card.files.sort_by_key(|file| !is_ci_setting(file));
            card.files.truncate(MAX_FILES);
            parent = &commit.hash;
        }
        let own_tree = self.mirror.tree_of(parent).await?;
        let version = Version { base: base.commit.clone(), own_tree, cards, ..Version::default() };
        Ok(Build { cards: built.taken, commits, version })
    }
}

fn is_ci_setting(file: &str) -> bool {
    CI_SETTINGS.iter().any(|start| file.starts_with(start))
}

fn refuse_unread_ci_settings(reworked: &[&Bead], version: &Version) -> Result<(), Failure> {
    let is_unread = |id| reworked.iter().any(|it| it.id == id && it.stage != Some(Stage::Accepted));
    for card in version.cards.iter().filter(|card| is_unread(card.id.clone())) {
        if let Some(file) = card.files.iter().find(|file| is_ci_setting(file)) {
            return Err(Failure::Unfit(format!("{} changes {file}, so accept it first", card.id)));
        }
    }
    Ok(())
}

fn update_message(reworked: &[&Bead], last: &Version, ids: &[String]) -> String {
    let dropped = last.cards.iter().filter(|card| !ids.contains(&card.id));
    let reworked = reworked.iter().map(|card| format!("Rework {}: {}", card.id, card.title));
    let lines = Vec::from_iter(reworked.chain(dropped.map(|it| format!("Take out {}", it.id))));
    match &lines[..] {
        [only] => only.clone(),
        _ => format!("Update {} cards\n\n{}", lines.len(), lines.join("\n")),
    }
}
