//! The kanban: one page, which draws itself from what the tool `board` gives it.

use planck_protocol::board::KANBAN_TITLE;
use planck_sidecar_kit::Widget;

/// Each module comes after the modules that it imports.
const MODULES: [&str; 13] = [
    include_str!("host.js"),
    include_str!("dom.js"),
    include_str!("proof.js"),
    include_str!("cards.js"),
    include_str!("columns.js"),
    include_str!("moves.js"),
    include_str!("changes.js"),
    include_str!("editor.js"),
    include_str!("drag.js"),
    include_str!("keys.js"),
    include_str!("autopilot.js"),
    include_str!("planck.js"),
    include_str!("main.js"),
];

/// Its URI is [`planck_protocol::board::KANBAN_URI`].
pub fn kanban() -> Widget {
    Widget::app("board", KANBAN_TITLE, || {
        format!(
            "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\"><title>Board</title>\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
             <style>{}{}{}</style>{}<script type=\"module\">{}</script></html>",
            include_str!("controls.css"),
            include_str!("board.css"),
            include_str!("card.css"),
            include_str!("page.html"),
            MODULES.map(without_imports).concat(),
        )
    })
}

/// The frame cannot load files, so the modules are joined into one. Their top-level names must
/// therefore all differ.
fn without_imports(module: &str) -> String {
    let mut parts = module.split("\nimport ");
    let start = parts.next();
    start.into_iter().chain(parts.filter_map(|part| Some(part.split_once(';')?.1))).collect()
}
