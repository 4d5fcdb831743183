//! Who is on a team.

use serde_json::{Value, json};

use super::ledger::Ledger;
use super::{Coordinator, tools};
use crate::history::History;
use crate::record::{Body, Change, Words};
use crate::text::listed;
use crate::{AgentSpec, EventKind, Record};

const MAX_AGENTS: usize = 64;
const MAX_NAME_CHARS: usize = 64;

pub(super) fn found(
    members: &[AgentSpec],
    default_model: Option<&str>,
) -> Result<Vec<Record>, String> {
    let leads = members.iter().filter(|member| member.is_lead()).count();
    if leads != 1 {
        return Err(format!(
            "a team needs exactly one member of type `orchestrator`, and has {leads}"
        ));
    }
    let (mut ledger, mut records) = (Ledger::default(), Vec::new());
    for spec in members {
        let agent = ledger.vacancy(spec)?;
        let default =
            default_model.filter(|_| spec.is_lead()).map(|id| Change::DefaultModel(id.to_owned()));
        for change in [Change::Joined(spec.clone())].into_iter().chain(default) {
            let record = Record { agent: agent.clone(), body: Body::Team(change) };
            ledger.apply(&record);
            records.push(record);
        }
    }
    Ok(records)
}

impl Ledger {
    /// An id for `spec`, if it can join.
    fn vacancy(&self, spec: &AgentSpec) -> Result<String, String> {
        let name = &spec.name;
        for (field, value) in [("type", &spec.role), ("name", name)] {
            if value.trim().is_empty()
                || value.chars().count() > MAX_NAME_CHARS
                || value.contains(char::is_control)
            {
                return Err(format!(
                    "an agent's `{field}` must be one line of 1 to {MAX_NAME_CHARS} characters"
                ));
            }
        }
        if self.present().count() >= MAX_AGENTS {
            return Err(format!("a team has at most {MAX_AGENTS} agents"));
        }
        if self.named(name).is_some() || name == Words::HARNESS {
            return Err(format!("the name `{name}` is taken; give each agent a `name` of its own"));
        }
        let random = getrandom::u64().map_err(|error| format!("no random numbers: {error}"))?;
        Ok(format!("{:012x}", random >> 16))
    }

    fn named(&self, name: &str) -> Option<&String> {
        let name = name.trim().to_lowercase();
        self.present()
            .find(|(id, m)| **id == name || m.spec.name.trim().to_lowercase() == name)
            .map(|(id, _)| id)
    }
}

impl Coordinator {
    /// The agent, other than `asker`, with this id or name, or the only one of this type.
    pub(super) fn teammate(&self, asker: &str, wanted: &str) -> Result<String, String> {
        let mut of_type = self.ledger.present().filter(|(_, member)| member.spec.role == wanted);
        let only_of_type = of_type.next().filter(|_| of_type.next().is_none()).map(|(id, _)| id);
        match self.ledger.named(wanted).or(only_of_type) {
            Some(id) if id == asker => Err("That is you. Name another agent.".to_owned()),
            Some(id) => Ok(id.clone()),
            None => {
                let others = self.ledger.present().filter(|(id, _)| *id != asker);
                let names = listed(others.map(|(_, member)| member.spec.name.as_str()));
                Err(format!("There is no agent `{wanted}`. Your teammates: {names}."))
            }
        }
    }

    pub(super) fn spawn_worker(&mut self, by: &str, spec: AgentSpec) -> Result<String, String> {
        if spec.is_lead() {
            return Err("The team already has its orchestrator. Choose another `type`.".to_owned());
        }
        let grantable = self.ledger.members[by].spec.grantable();
        let refused = spec
            .tools
            .iter()
            .filter(|t| !grantable.contains(t) && !tools::DELEGATION.contains(&t.as_str()));
        let refused: Vec<_> = refused.map(String::as_str).collect();
        if !refused.is_empty() {
            let allowed = listed(grantable.iter().map(String::as_str));
            return Err(format!(
                "You may not grant {}. You may grant: {allowed}.",
                listed(refused)
            ));
        }
        self.resources.model(&self.ledger.model_choice(&spec))?;
        let id = self.ledger.vacancy(&spec)?;
        let (name, role) = (spec.name.clone(), spec.role.clone());
        self.change(&id, Change::Joined(spec));
        self.seat(&id, History::default());
        self.emit(&id, EventKind::WorkerSpawned { name: name.clone(), role });
        Ok(json!({"id": id, "name": name}).to_string())
    }

    pub(super) fn destroy_worker(&mut self, by: &str, wanted: &str) -> Result<String, String> {
        let id = self.teammate(by, wanted)?;
        let name = self.ledger.name(&id).to_owned();
        self.dismiss(&id, "was removed from the team");
        self.change(&id, Change::Left);
        self.emit(&id, EventKind::WorkerExit { name: name.clone() });
        // One that is in a turn keeps its seat until it has closed its calls.
        if self.ledger.members[&id].turn.is_none() {
            self.seats.remove(&id);
        }
        Ok(format!("{name} has left the team."))
    }

    pub(super) fn interrupt_worker(&mut self, by: &str, wanted: &str) -> Result<String, String> {
        let id = self.teammate(by, wanted)?;
        let state =
            if self.ledger.members[&id].turn.is_some() { "was interrupted" } else { "was idle" };
        self.dismiss(&id, "was interrupted");
        // Replies that it has not read would wake it again at once.
        self.change(&id, Change::Hushed);
        Ok(format!("{} {state}.", self.ledger.name(&id)))
    }

    pub(super) fn describe_team(&self, verbose: bool) -> String {
        let members = self.ledger.present().map(|(id, member)| {
            let AgentSpec { name, role, description, tools, .. } = &member.spec;
            let status = self.ledger.status(id);
            let mut row = json!({"id": id, "name": name, "type": role, "description": description, "status": status});
            if verbose {
                let model = self.resources.model(&self.ledger.model_choice(&member.spec));
                row["model"] = model.map_or(Value::Null, |entry| entry.id.into());
                row["tools"] = json!(tools);
            }
            row
        });
        Value::from_iter(members).to_string()
    }
}
