//! The parts of a ZIP package, and the relations between those of an Office file.

use std::collections::HashMap;
use std::io::{self, Cursor, Read, Write};

use office_oxide::core::opc::PartName;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::xml;
use crate::documents::error::ExtractError;

/// What one part may unpack to.
const MAX_PART_BYTES: u64 = 400 << 20;

pub type Package<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// The relationships of one part: the other parts and URLs that it refers to.
#[derive(Default)]
pub struct Relations {
    /// For each relationship, the last word of its type and its target: a part's name or a URL.
    all: Vec<(String, String)>,
    by_id: HashMap<String, usize>,
}

/// Empty if there is no such part.
pub fn bytes(package: &mut Package, name: &str) -> Result<Vec<u8>, ExtractError> {
    match package.by_name(name) {
        Ok(part) if part.size() > MAX_PART_BYTES => {
            Err(ExtractError::Excessive(format!("{} MiB once unpacked", MAX_PART_BYTES >> 20)))
        }
        Ok(part) => {
            let mut content = Vec::new();
            part.take(MAX_PART_BYTES).read_to_end(&mut content).map_err(ExtractError::corrupt)?;
            Ok(content)
        }
        Err(ZipError::FileNotFound) => Ok(Vec::new()),
        Err(error) => Err(ExtractError::corrupt(error)),
    }
}

/// Empty if there is no such part.
pub fn part(package: &mut Package, name: &str) -> Result<String, ExtractError> {
    String::from_utf8(bytes(package, name)?).map_err(ExtractError::corrupt)
}

pub fn names(package: &Package) -> Vec<String> {
    package.file_names().flatten().map(String::from).collect()
}

/// A package of `parts`, and of the parts of `base` that have other names.
pub fn pack(parts: &HashMap<String, String>, base: Option<&mut Package>) -> io::Result<Vec<u8>> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, text) in parts {
        writer.start_file(name, stored)?;
        writer.write_all(text.as_bytes())?;
    }
    if let Some(base) = base {
        for name in names(base).iter().filter(|name| !parts.contains_key(*name)) {
            let index = base.index_for_name(name).ok_or(io::ErrorKind::NotFound)?;
            writer.raw_copy_file(base.by_index_raw(index)?)?;
        }
    }
    Ok(writer.finish()?.into_inner())
}

impl Relations {
    /// The relationships of the part `name`, or of the package itself if `name` is empty.
    pub fn of(package: &mut Package, name: &str) -> Self {
        let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let source = part(package, &format!("{folder}_rels/{file}.rels")).unwrap_or_default();
        let (mut relations, Ok((root, _))) = (Self::default(), xml::parse(&source)) else {
            return Self::default();
        };
        let base = PartName::new(&format!("/{folder}part"));
        for relation in root.find(&["Relationship"]) {
            let [id, kind, target] =
                ["Id", "Type", "Target"].map(|it| relation.attribute(it).unwrap_or_default());
            let resolved = base.as_ref().ok().and_then(|base| base.resolve_relative(&target).ok());
            let target = resolved.as_ref().map_or(&*target, |it| &it.as_str()[1..]);
            let kind = kind.rsplit('/').next().unwrap_or_default();
            relations.by_id.insert(id.into_owned(), relations.all.len());
            relations.all.push((kind.to_owned(), target.to_owned()));
        }
        relations
    }

    /// Empty if there is none.
    pub fn target(&self, id: Option<impl AsRef<str>>) -> &str {
        id.and_then(|id| self.by_id.get(id.as_ref())).map_or("", |index| &self.all[*index].1)
    }

    pub fn targets(&self, kinds: &[&str]) -> Vec<&str> {
        let found = self.all.iter().filter(|(kind, _)| kinds.contains(&kind.as_str()));
        found.map(|(_, target)| target.as_str()).collect()
    }

    /// Empty if there is none.
    pub fn first(&self, kind: &str) -> &str {
        self.targets(&[kind]).first().copied().unwrap_or_default()
    }
}
