//! The patch format of OpenAI's `apply_patch`. `edit` and `write` take one as their only argument,
//! [`FIELD`].

use std::fmt;

use serde_json::Value;

/// The argument that holds a patch's text.
pub const FIELD: &str = "patch";
/// The first line of a patch.
pub const BEGIN: &str = "*** Begin Patch";
/// The last line of a patch.
pub const END: &str = "*** End Patch";
const ADD: &str = "*** Add File:";
const DELETE: &str = "*** Delete File:";
const UPDATE: &str = "*** Update File:";
const MOVE: &str = "*** Move to:";
const END_OF_FILE: &str = "*** End of File";
const MAX_FILES: usize = 200;

/// Changes to files, in order. It is displayed as text that parses to the same patch.
#[derive(Clone, Debug, PartialEq)]
pub struct Patch(pub Vec<Section>);

/// The part of a patch for one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    /// The file, as the model named it.
    pub path: String,
    /// What happens to it.
    pub action: Action,
}

/// What a patch does to a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Gives it this content.
    Add(String),
    /// Removes it.
    Delete,
    /// Changes some of its lines, its name, or both.
    Update {
        /// Its new path.
        move_to: Option<String>,
        /// In the order of the file.
        hunks: Vec<Hunk>,
    },
}

/// A change to neighbouring lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hunk {
    /// Lines that come before it in the file, such as those that open its class and function.
    pub anchors: Vec<String>,
    /// Its lines, without their endings.
    pub lines: Vec<(Mark, String)>,
    /// Whether it reaches the end of the file.
    pub is_at_end: bool,
}

/// What a hunk does with a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Mark {
    Kept,
    Removed,
    Added,
}

impl Patch {
    /// The patch in the arguments of an `edit` or `write`, if they have one.
    pub fn in_call(arguments: &Value) -> Option<Result<Self, String>> {
        arguments[FIELD].as_str().map(Self::parse)
    }

    /// The error is a clause that tells a model what is wrong.
    pub fn parse(text: &str) -> Result<Self, String> {
        let body = text.trim().strip_prefix(BEGIN);
        let body = body.ok_or_else(|| format!("a patch must start with `{BEGIN}`"))?;
        let body = body.strip_suffix(END).filter(|body| body.ends_with('\n')).ok_or_else(|| {
            format!("the patch does not end with the line `{END}`, so it may have been cut off")
        })?;
        let mut sections = Vec::new();
        for (at, line) in without_spacing(body) {
            read_line(&mut sections, line)
                .map_err(|why| format!("line {} of the patch, `{line:.80}`, {why}", at + 1))?;
            if sections.len() > MAX_FILES {
                return Err(format!("a patch may have at most {MAX_FILES} files"));
            }
        }
        if sections.is_empty() {
            return Err("the patch names no file".to_owned());
        }
        sections.iter_mut().try_for_each(Section::finish)?;
        Ok(Self(sections))
    }

    /// Every path that it names, with those that files move to.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.0.iter_mut().flat_map(|Section { path, action }| match action {
            Action::Update { move_to, .. } => [Some(path), move_to.as_mut()].into_iter().flatten(),
            _ => [Some(path), None].into_iter().flatten(),
        })
    }

    /// The tools whose work it does. `write` is first, if it adds, deletes or moves a file.
    pub fn tools(&self) -> Vec<&'static str> {
        let actions = || self.0.iter().map(|section| &section.action);
        let writes = actions().any(|it| !matches!(it, Action::Update { move_to: None, .. }));
        let edits =
            actions().any(|it| matches!(it, Action::Update { hunks, .. } if !hunks.is_empty()));
        writes.then_some("write").into_iter().chain(edits.then_some("edit")).collect()
    }
}

/// The numbered lines, less the empty ones that only set hunks and files apart.
fn without_spacing(body: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut lines, mut is_before_header) = (Vec::from_iter(body.lines().enumerate()), true);
    lines.reverse();
    lines.retain(|(_, line)| {
        if !line.is_empty() {
            is_before_header = line.starts_with("***") || line.starts_with("@@");
        }
        !line.is_empty() || !is_before_header
    });
    lines.into_iter().rev()
}

fn read_line(sections: &mut Vec<Section>, line: &str) -> Result<(), &'static str> {
    let path_after = |marker| line.strip_prefix(marker).map(|path| path.trim().to_owned());
    let openings = [
        (ADD, Action::Add(String::new())),
        (DELETE, Action::Delete),
        (UPDATE, Action::Update { move_to: None, hunks: Vec::new() }),
    ];
    for (marker, action) in openings {
        if let Some(path) = path_after(marker) {
            sections.push(Section { path, action });
            return Ok(());
        }
    }
    match sections.last_mut().map(|section| &mut section.action) {
        Some(Action::Add(_)) if line.trim_end() == END_OF_FILE => {}
        Some(Action::Add(content)) => {
            let text = line.strip_prefix('+').or(line.is_empty().then_some(""));
            content.extend([text.ok_or("is in a new file, so must start with `+`")?, "\n"]);
        }
        Some(Action::Update { move_to: move_to @ None, hunks })
            if hunks.is_empty() && line.starts_with(MOVE) =>
        {
            *move_to = path_after(MOVE);
        }
        Some(Action::Update { hunks, .. }) => read_hunk_line(hunks, line)?,
        _ if line.trim().is_empty() => {}
        _ => return Err("must follow `*** Add File: PATH` or `*** Update File: PATH`"),
    }
    Ok(())
}

fn read_hunk_line(hunks: &mut Vec<Hunk>, line: &str) -> Result<(), &'static str> {
    let header = line.strip_prefix("@@");
    if hunks.last().is_none_or(|hunk| header.is_some() && !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return Ok(()) };
    if let Some(anchor) = header.map(|it| it.trim().trim_end_matches("@@").trim_end()) {
        // The numbers of a unified diff's header are too often wrong to go by.
        let is_numbers =
            anchor.strip_prefix('-').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        hunk.anchors.extend((!anchor.is_empty() && !is_numbers).then(|| anchor.to_owned()));
        return Ok(());
    }
    let mark = match line.chars().next() {
        _ if line.trim_end() == END_OF_FILE => {
            hunk.is_at_end = true;
            return Ok(());
        }
        None | Some(' ') => Mark::Kept,
        Some('-') => Mark::Removed,
        Some('+') => Mark::Added,
        _ => return Err("must start with a space, `-`, `+` or `@@`"),
    };
    hunk.lines.push((mark, line.get(1..).unwrap_or_default().to_owned()));
    Ok(())
}

impl Section {
    fn finish(&mut self) -> Result<(), String> {
        let Action::Update { move_to, hunks } = &mut self.action else { return Ok(()) };
        hunks.retain(|hunk| !hunk.lines.is_empty());
        let mut lines = hunks.iter().flat_map(|hunk| &hunk.lines);
        if move_to.is_none() && lines.all(|(mark, _)| *mark == Mark::Kept) {
            return Err(format!("the patch changes no line of `{}`", self.path));
        }
        Ok(())
    }
}

impl Hunk {
    /// Its lines but for those with this mark: the old lines without `Added`, and the new without
    /// `Removed`.
    pub fn without(&self, left_out: Mark) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(move |(mark, _)| *mark != left_out).map(|(_, text)| &**text)
    }
}

impl fmt::Display for Patch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{BEGIN}")?;
        for Section { path, action } in &self.0 {
            match action {
                Action::Add(content) => {
                    writeln!(out, "{ADD} {path}")?;
                    content.lines().try_for_each(|line| writeln!(out, "+{line}"))?;
                }
                Action::Delete => writeln!(out, "{DELETE} {path}")?,
                Action::Update { move_to, hunks } => {
                    writeln!(out, "{UPDATE} {path}")?;
                    move_to.iter().try_for_each(|path| writeln!(out, "{MOVE} {path}"))?;
                    hunks.iter().try_for_each(|hunk| write!(out, "{hunk}"))?;
                }
            }
        }
        write!(out, "{END}")
    }
}

impl fmt::Display for Hunk {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.anchors.is_empty() {
            writeln!(out, "@@")?;
        }
        self.anchors.iter().try_for_each(|anchor| writeln!(out, "@@ {anchor}"))?;
        for (mark, text) in &self.lines {
            let sign = match mark {
                Mark::Kept => ' ',
                Mark::Removed => '-',
                Mark::Added => '+',
            };
            writeln!(out, "{sign}{text}")?;
        }
        if self.is_at_end { writeln!(out, "{END_OF_FILE}") } else { Ok(()) }
    }
}
