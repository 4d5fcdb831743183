//! The dependencies among issues.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::issue::{Issue, PARENT};
use super::store::{Result, cycle};

/// A set of issues. A link to an issue outside the set blocks nothing.
pub struct Graph<'a> {
    issues: HashMap<&'a str, &'a Issue>,
    /// The unfinished children of each parent.
    children: HashMap<&'a str, BTreeSet<&'a str>>,
}

impl<'a> Graph<'a> {
    /// If two issues have the same id, the later one is used.
    pub fn of(issues: impl IntoIterator<Item = &'a Issue>) -> Self {
        let issues: HashMap<_, _> = issues.into_iter().map(|issue| (issue.id(), issue)).collect();
        let mut children = HashMap::<_, BTreeSet<_>>::new();
        for child in issues.values().copied().filter(|issue| !issue.is_closed()) {
            for parent in child.parents() {
                children.entry(parent).or_default().insert(child.id());
            }
        }
        Self { issues, children }
    }

    pub fn get(&self, id: &str) -> Option<&'a Issue> {
        self.issues.get(id).copied()
    }

    /// The unfinished beads that `issue` waits for. As in Beads, a child waits for all that its
    /// parent depends on, and a parent cannot close before its children.
    pub fn blockers(&self, issue: &'a Issue) -> Vec<&'a str> {
        let mut blockers = Vec::new();
        let mut family = vec![issue];
        let mut seen = HashSet::new();
        while let Some(member) = family.pop() {
            for edge in member.edges() {
                match self.get(edge.target).filter(|target| !target.is_closed()) {
                    Some(_) if edge.blocks() && seen.insert((edge.target, true)) => {
                        blockers.push(edge.target)
                    }
                    Some(parent) if edge.kind == PARENT && seen.insert((edge.target, false)) => {
                        family.push(parent)
                    }
                    _ => {}
                }
            }
        }
        let children = self.children.get(issue.id()).into_iter().flatten();
        blockers.extend(children.filter(|child| !seen.contains(&(**child, true))));
        blockers
    }

    /// Whether `from` waits for `to`, directly or through others.
    pub fn waits_for(&self, from: &str, to: &str) -> bool {
        let mut waiting = Vec::from_iter(self.get(from));
        let mut seen = HashSet::new();
        while let Some(issue) = waiting.pop() {
            let new = self.blockers(issue).into_iter().filter(|id| seen.insert(*id));
            waiting.extend(new.filter_map(|id| self.get(id)));
        }
        seen.contains(to)
    }

    /// `starts` and all that they depend on, each after its dependencies. Refuses a cycle.
    pub fn topological_order(
        &self,
        starts: impl IntoIterator<Item = &'a Issue>,
    ) -> Result<Vec<&'a Issue>> {
        let mut order = Vec::new();
        let mut is_placed = HashMap::new();
        for start in starts {
            if is_placed.contains_key(start.id()) {
                continue;
            }
            is_placed.insert(start.id(), false);
            // An explicit stack, since a long chain would overflow the call stack.
            let mut path = vec![(start, start.edges())];
            while let Some((issue, edges)) = path.last_mut() {
                let next =
                    edges.filter(|edge| edge.must_be_acyclic()).find_map(|it| self.get(it.target));
                let Some(next) = next else {
                    is_placed.insert(issue.id(), true);
                    order.push(*issue);
                    path.pop();
                    continue;
                };
                match is_placed.get(next.id()) {
                    Some(true) => {}
                    Some(false) => {
                        let ids = path.iter().map(|(issue, _)| issue.id());
                        let ids = ids.skip_while(|id| *id != next.id()).chain([next.id()]);
                        return Err(cycle(&ids.collect::<Vec<_>>()));
                    }
                    None => {
                        is_placed.insert(next.id(), false);
                        path.push((next, next.edges()));
                    }
                }
            }
        }
        Ok(order)
    }
}
