//! Turns the call that a model wrote into the call that it meant, before the reply is stored. So
//! events, permissions, approvals and tools see only the resolved call, and a restart resolves
//! nothing again.
//!
//! Nothing here grants a tool, chooses between two meanings, or drops a field that has one. Each
//! error is a clause that tells the model what was unclear.

mod as_text;
mod fields;
mod habits;
mod names;
mod patches;
mod reshape;
mod schema;
mod shell;

use planck_ai::{Reply, ToolSpec};
use serde_json::Value;

pub(crate) use self::as_text::is_call_as_text;
use self::fields::{Fields, fold};
use self::habits::Habit;
use self::schema::Fitter;
use crate::unlisted;

pub(crate) fn calls(reply: &mut Reply, tools: &[&ToolSpec]) {
    for call in reply.calls_mut() {
        let Ok(Value::Object(arguments)) = call.arguments() else { continue };
        match resolve(tools, &call.name, arguments.clone()) {
            Ok((name, arguments)) => call.resolve(name, arguments),
            Err(reason) => call.refuse(reason),
        }
    }
}

/// The name that it gives may be of a tool that the agent lacks. Dispatch refuses that.
fn resolve(
    tools: &[&ToolSpec],
    written: &str,
    mut fields: Fields,
) -> Result<(String, Fields), String> {
    let name = names::bare(written);
    let tool = match names::own(tools, name)? {
        Some(tool) if tool.name == unlisted::USE => {
            let (inner, arguments) = unlisted::unwrap_call(fields)?;
            return resolve(tools, &inner, arguments);
        }
        Some(tool) => tool,
        None if patches::is_tool(name) => return patches::of_tool(fields),
        None => {
            let meant = names::foreign(name, &mut fields)?;
            match tools.iter().find(|tool| Some(&*tool.name) == meant && Habit::of(tool).is_some())
            {
                Some(tool) => tool,
                None => return Ok((written.to_owned(), fields)),
            }
        }
    };
    let habit = Habit::of(tool);
    let fitter = Fitter { root: &tool.parameters, habit };
    let mut fields = fitter.rename(fitter.unwrap(fields, name), &tool.parameters)?;
    if let Some(habit) = habit {
        if let Some(call) = patches::inside(habit.tool, &fields) {
            return call;
        }
        (habit.reshape)(&mut fields, &fold(name))?;
    }
    Ok((tool.name.clone(), fitter.object(fields, &tool.parameters, 0)?))
}
