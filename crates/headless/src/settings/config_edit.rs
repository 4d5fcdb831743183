//! One change to a `config.json`, which keeps the order of its keys and the fields that it does
//! not know, and is saved only if the result loads.

use std::path::{Path, PathBuf};

use planck_config::{Config, EditableFile, Error, Project, SettingScope, Sources, files};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Serializer, Value};

pub(super) struct ConfigEdit<'a> {
    project: &'a Project,
    path: PathBuf,
    file: EditableFile,
    sources: Sources,
    pub json: Map<String, Value>,
}

impl<'a> ConfigEdit<'a> {
    pub fn of(project: &'a Project, scope: SettingScope) -> Result<Self, Error> {
        Self::at(project, &project.workspace.config_file(scope))
    }

    pub fn at(project: &'a Project, path: &Path) -> Result<Self, Error> {
        let file = EditableFile::open(&project.workspace, path)?;
        let text = file.text();
        let sources = Sources::read(&project.workspace).map_err(Error::Config)?;
        // Trust is judged from `sources`, so the text being edited must be the same as theirs.
        if sources.with_file(path, &text) != sources {
            return Err(file.changed());
        }
        let json = match text.trim() {
            "" => Map::new(),
            _ => files::parse_json(path, &text).map_err(|problem| {
                Error::Config(format!(
                    "{problem}. Planck changes nothing there until that is mended"
                ))
            })?,
        };
        Ok(Self { project, path: path.to_owned(), file, sources, json })
    }

    pub fn file(&self) -> &EditableFile {
        &self.file
    }

    /// Takes in a secret that was saved since the edit began.
    pub fn take_secrets(&mut self) -> Result<(), Error> {
        self.sources.read_secrets(&self.project.workspace).map_err(Error::Config)
    }

    /// The list of this name, which is added if need be.
    pub fn list(&mut self, name: &str) -> Result<&mut Vec<Value>, Error> {
        let list = self.json.entry(name).or_insert_with(|| Vec::<Value>::new().into());
        list.as_array_mut().ok_or_else(|| wrong_type(&self.path, name, "a list"))
    }

    /// The object of this name, which is added if need be.
    pub fn object(&mut self, name: &str) -> Result<&mut Map<String, Value>, Error> {
        let object = self.json.entry(name).or_insert_with(|| Map::new().into());
        object.as_object_mut().ok_or_else(|| wrong_type(&self.path, name, "an object"))
    }

    /// The configuration that the edit would give. For the global file, without this project's
    /// settings.
    pub fn outcome(&self) -> Result<Config, Error> {
        match self.path == self.project.workspace.config_file(SettingScope::Global) {
            true => self.project.config_from(&self.edited().without_project()),
            false => self.outcome_here(),
        }
    }

    /// The configuration that the edit would give to this workspace.
    pub fn outcome_here(&self) -> Result<Config, Error> {
        self.project.config_from(&self.edited())
    }

    /// Returns the configuration that is now in force here.
    pub fn save(self) -> Result<Config, Error> {
        let config = self.outcome().and_then(|_| self.outcome_here())?;
        self.file.save(&self.text())?;
        if self.keeps_trust() {
            self.project.workspace.accept(&self.edited())?;
        }
        Ok(config)
    }

    /// A user's own edit needs no review, so a project that was fully reviewed stays trusted.
    fn keeps_trust(&self) -> bool {
        self.path == self.project.workspace.config_file(SettingScope::Workspace)
            && self.sources.is_reviewed()
    }

    fn edited(&self) -> Sources {
        let edited = self.sources.with_file(&self.path, &self.text());
        if self.keeps_trust() { edited.into_trusted() } else { edited }
    }

    /// Indented as the file was.
    fn text(&self) -> String {
        let earlier = self.file.text();
        let mut indents = earlier.lines().map(|line| &line[..line.len() - line.trim_start().len()]);
        let indent = indents.find(|indent| !indent.is_empty()).unwrap_or("  ");
        let mut text = Vec::new();
        let formatter = PrettyFormatter::with_indent(indent.as_bytes());
        let written = self.json.serialize(&mut Serializer::with_formatter(&mut text, formatter));
        written.expect("JSON can be written to memory");
        format!("{}\n", String::from_utf8_lossy(&text))
    }
}

fn wrong_type(path: &Path, name: &str, shape: &str) -> Error {
    Error::Config(format!("{}: `{name}` must be {shape}; mend it first", path.display()))
}
