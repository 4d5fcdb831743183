//! After any order of landings, decisions, merges and kills, the branches hold exactly the beads
//! that the cards say.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use super::*;

const SEEDS: [u64; 2] = [1, 2];
const STEPS: usize = 16;
const BEADS: usize = 6;

struct Trial {
    yard: Yard,
    random: fastrand::Rng,
    /// Each bead's id and title, which is also the name of the file that it writes.
    beads: Vec<(String, String)>,
    /// The pairs of a bead's title and the title of one that it depends on.
    links: Vec<(String, String)>,
    /// What has been done, for the message of a failure.
    steps: Vec<String>,
}

impl Trial {
    async fn add_bead(&mut self) {
        let title = format!("part{}", self.steps.len());
        let after = self.random.choice(&self.beads).filter(|_| self.random.bool()).cloned();
        let ids: Vec<_> = after.iter().map(|(id, _)| id).collect();
        let id = self.yard.checked(&title, "", &ids).await;
        self.steps.push(format!("add {title} after {ids:?}"));
        self.links.extend(after.map(|(_, earlier)| (title.clone(), earlier)));
        self.beads.push((id, title));
    }

    /// Runs a command, and one time in three kills it partway. Its refusals are not the point here.
    async fn run(&mut self, args: &[&str]) {
        let kill_after = (self.random.u8(..3) == 0).then(|| self.random.u64(50..900));
        self.steps.push(format!("{args:?}, killed after {kill_after:?} ms"));
        let mut command = self.yard.project.command(args);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        if let Some(delay) = kill_after.map(Duration::from_millis)
            && tokio::time::timeout(delay, child.wait()).await.is_err()
        {
            child.kill().await.unwrap();
        }
        eventually(child.wait()).await.unwrap();
    }

    async fn step(&mut self) {
        let place = self.random.usize(..self.beads.len());
        let id = &self.beads[place].0.clone();
        match self.random.u8(..12) {
            0..=2 => self.run(&["run", "--autopilot"]).await,
            3 => self.run(&["review", "accept", id]).await,
            4 | 5 => self.run(&["review", "reject", id]).await,
            6 | 7 => self.run(&["review", "rework", id, "Again"]).await,
            8 => self.run(&["board", "edit", id, "--status", "open"]).await,
            9 => self.run(&["review", "land", id]).await,
            10 => self.run(&["autopilot", "merge", id]).await,
            _ => {
                self.steps.push(format!("delete {id}"));
                self.yard.board(json!({"op": "delete", "id": id})).await;
                let (_, title) = self.beads.remove(place);
                self.links.retain(|(_, earlier)| *earlier != title);
                self.add_bead().await;
            }
        }
    }

    async fn files(&self, branch: &str) -> BTreeSet<String> {
        let names = self.yard.sh(&format!("git ls-tree --name-only {branch}")).await;
        names.lines().filter(|name| name.starts_with("part")).map(str::to_owned).collect()
    }

    /// Returns the beads that wait for a merge.
    async fn assert_agreement(&self) -> BTreeSet<String> {
        self.yard.project.planck(&["autopilot"]).await.ok();
        let (mine, landed) = (self.files("main").await, self.files(BRANCH).await);
        let (mut waiting, mut undecided) = (BTreeSet::new(), BTreeSet::new());
        let steps = self.steps.join("\n");
        for (id, title) in &self.beads {
            let card = self.yard.card(id).await;
            match card["stage"].as_str() {
                // A bead that was merged and then reopened has nothing left to change.
                _ if card["work"]["commit"].is_null() && mine.contains(title) => {}
                Some("merged") => assert!(mine.contains(title), "{card}\n{steps}"),
                Some("landed" | "accepted") => drop(waiting.insert(title.clone())),
                // A killed run may have landed it, and not closed it yet.
                Some("working" | "verifying") => drop(undecided.insert(title.clone())),
                Some("kept" | "rejected") => {
                    assert!(!mine.contains(title), "{card}\n{steps}");
                    self.yard.sh(&format!("git cat-file -e autopilot/{id}:{title}")).await;
                }
                _ => {}
            }
        }
        assert_eq!(&(&landed - &mine) - &undecided, waiting, "{steps}");
        for (title, earlier) in self.links.iter().filter(|(title, _)| waiting.contains(title)) {
            assert!(landed.contains(earlier) || mine.contains(earlier), "{title}\n{steps}");
        }
        waiting
    }
}

async fn try_order(seed: u64) {
    let model = ScriptedModel::serve(diligent).await;
    let (yard, random) = (Yard::in_git(&model).await, fastrand::Rng::with_seed(seed));
    let mut trial = Trial { yard, random, beads: vec![], links: vec![], steps: vec![] };
    for _ in 0..BEADS {
        trial.add_bead().await;
    }
    trial.yard.fly().await.ok();
    for _ in 0..STEPS {
        trial.step().await;
        trial.assert_agreement().await;
    }
    trial.yard.fly().await;
    let expected = &trial.assert_agreement().await | &trial.files("main").await;
    trial.yard.merge(&[]).await;
    assert_eq!(trial.files("main").await, expected, "{}", trial.steps.join("\n"));
    assert_eq!(trial.assert_agreement().await, BTreeSet::new());
    assert_eq!(trial.yard.sh("git status --porcelain").await, "");
}

/// `PLANCK_TEST_SEED` tries another order.
#[tokio::test]
async fn the_branches_hold_what_the_cards_say_after_any_order_of_events() {
    let chosen = std::env::var("PLANCK_TEST_SEED").map(|seed| vec![seed.parse().unwrap()]);
    for seed in chosen.unwrap_or(SEEDS.to_vec()) {
        println!("seed {seed}");
        try_order(seed).await;
    }
}
