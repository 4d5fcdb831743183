//! One change to a `config.json`, which keeps the order of its keys and the fields that it does
//! not know, and is saved only if the result loads.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Serializer, Value};

use super::Reach;
use super::editable::Editable;
use crate::config::{Config, Sources};
use crate::planck::Core;
use crate::{Error, files};

pub(super) struct ConfigEdit<'a> {
    core: &'a Core,
    path: PathBuf,
    file: Editable,
    sources: Sources,
    pub json: Map<String, Value>,
}

impl<'a> ConfigEdit<'a> {
    pub fn of(core: &'a Core, reach: Reach) -> Result<Self, Error> {
        Self::at(core, &core.workspace.config_file(reach))
    }

    pub fn at(core: &'a Core, path: &Path) -> Result<Self, Error> {
        let file = Editable::open(&core.workspace, path)?;
        let (text, sources) = (file.text(), Sources::read(&core.workspace).map_err(Error::Config)?);
        // Trust is judged by the sources, so it must be their text that is edited.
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
        Ok(Self { core, path: path.to_owned(), file, sources, json })
    }

    pub fn file(&self) -> &Editable {
        &self.file
    }

    /// Takes in a secret that was saved since the edit began.
    pub fn take_secrets(&mut self) -> Result<(), Error> {
        self.sources.read_secrets(&self.core.workspace).map_err(Error::Config)
    }

    /// The list of this name, which is added if need be.
    pub fn list(&mut self, name: &str) -> Result<&mut Vec<Value>, Error> {
        let list = self.json.entry(name).or_insert_with(|| Vec::<Value>::new().into());
        list.as_array_mut().ok_or_else(|| misshapen(&self.path, name, "a list"))
    }

    /// The object of this name, which is added if need be.
    pub fn object(&mut self, name: &str) -> Result<&mut Map<String, Value>, Error> {
        let object = self.json.entry(name).or_insert_with(|| Map::new().into());
        object.as_object_mut().ok_or_else(|| misshapen(&self.path, name, "an object"))
    }

    /// The configuration that the edit would give to every workspace that it reaches.
    pub fn outcome(&self) -> Result<Config, Error> {
        match self.path == self.core.workspace.config_file(Reach::Global) {
            true => self.core.load(&self.edited().without_project()),
            false => self.outcome_here(),
        }
    }

    /// The configuration that the edit would give to this workspace.
    pub fn outcome_here(&self) -> Result<Config, Error> {
        self.core.load(&self.edited())
    }

    /// Gives the configuration that is now in force here.
    pub fn save(self) -> Result<Config, Error> {
        let config = self.outcome().and_then(|_| self.outcome_here())?;
        self.file.save(&self.text())?;
        if self.keeps_trust() {
            self.core.workspace.accept(&self.edited())?;
        }
        Ok(config)
    }

    /// A person's own edit needs no review, but it vouches for nothing else in the project.
    fn keeps_trust(&self) -> bool {
        self.path == self.core.workspace.config_file(Reach::Workspace) && self.sources.is_reviewed()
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

impl Core {
    pub(super) fn load(&self, sources: &Sources) -> Result<Config, Error> {
        Config::load(sources, self.library.host_config()).map_err(Error::Config)
    }
}

fn misshapen(path: &Path, name: &str, shape: &str) -> Error {
    Error::Config(format!("{}: `{name}` must be {shape}; mend it first", path.display()))
}
