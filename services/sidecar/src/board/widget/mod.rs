//! The kanban. It draws itself from what the tool `board` gives it.

use planck_sidecar_kit::Widget;

pub fn kanban() -> Widget {
    Widget::app("board", "Board", String::new)
}
