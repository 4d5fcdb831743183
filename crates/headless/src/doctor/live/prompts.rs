//! What the live check says to a model.

use planck_ai::{Content, Image, Message, Reply, ToolResult, ToolSpec, Usage};
use serde_json::{Map, json};

pub(super) const TOOL: &str = "open_box";
/// Only the tool's result has it.
pub(super) const WORD: &str = "pineapple";
pub(super) const COLOURS: [&str; 2] = ["yellow", "blue"];
/// A PNG of 128 by 128 pixels, with a half in each of those colours.
const PICTURE: &str = "\
    iVBORw0KGgoAAAANSUhEUgAAAIAAAACACAIAAABMXPacAAAA80lEQVR42u3RAQkAAAwDoPUvvdf4QLCBaTMt6TYB\
    AgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQI\
    ECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBA\
    gAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAABAgQIECBAgAAB\
    AgQIECBAgAABAgQIEPDBAd4IpZJgg5xqAAAAAElFTkSuQmCC";
/// Some models cache no prompt of under 4,096 tokens.
const PADDING_TOKENS: u64 = 5_200;
/// Common words, so that each is one token to any model, and about four bytes.
const PADDING: &str = "the old dog and the red cat sat in the sun all day and ate one big fish\n";

pub(super) struct Prompts {
    pub system: String,
    pub tools: [ToolSpec; 1],
}

impl Prompts {
    pub fn for_window(window: u64) -> Self {
        let lines = PADDING_TOKENS.min(window / 4) as usize * 4 / PADDING.len();
        let system = format!(
            "This is a test of the connection. The lines between the tags only make the prompt \
             long enough to be cached.\n<padding>\n{}</padding>\nUse your tool when asked, and \
             answer in a few words.",
            PADDING.repeat(lines)
        );
        let number = json!({"type": "integer", "description": "The number of the box"});
        let schema =
            json!({"type": "object", "properties": {"number": number}, "required": ["number"]});
        Self {
            system,
            tools: [ToolSpec::new(TOOL, "Opens a box, and gives what is in it.", schema)],
        }
    }

    /// It takes some thought, since a model may skip reasoning for an easy task.
    pub fn task() -> Message {
        Message::user(format!(
            "Work out the smallest prime above 200 whose digits add up to 10. Call {TOOL} once, \
             with that number. Then tell me the word in the box, or the colours of the picture in it."
        ))
    }

    /// Two worked examples and a task just like them, for a model that finds the first too hard.
    pub fn easy_task() -> Vec<Message> {
        let order = |number: u32| Message::user(format!("Open box {number}."));
        let example = |(number, word): (u32, &str)| {
            let (id, found) = (format!("example{number}"), holding(word));
            let arguments = Map::from_iter([("number".to_owned(), json!(number))]);
            [
                order(number),
                Message::Assistant(Reply::from_call(&id, TOOL, arguments)),
                Message::ToolResult(ToolResult::new(
                    &id,
                    vec![Content::Text(found.clone())],
                    false,
                )),
                Message::Assistant(Reply::from_text(String::new(), found, Usage::default())),
            ]
        };
        [(1, "lantern"), (2, "pebble")].into_iter().flat_map(example).chain([order(7)]).collect()
    }

    pub fn word() -> Vec<Content> {
        vec![Content::Text(holding(WORD))]
    }

    pub fn picture() -> Vec<Content> {
        let text = Content::Text("The box holds this picture. Name its two colours.".to_owned());
        vec![text, Content::Image(Image::new("image/png", PICTURE))]
    }

    /// `content` as the result of each call in `reply`, which is how an agent gets its images too.
    /// If it has no call, as a message.
    pub fn answer(reply: &Reply, content: Vec<Content>) -> Vec<Message> {
        let results = reply.calls().map(|call| ToolResult::new(&call.id, content.clone(), false));
        let results: Vec<_> = results.map(Message::ToolResult).collect();
        if results.is_empty() { vec![Message::User(content)] } else { results }
    }
}

fn holding(word: &str) -> String {
    format!("The box holds the word: {word}")
}
