//! Files that a person sends with a prompt. They are kept in the workspace, where `read` opens them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::pin::pin;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{Stream, StreamExt};
use imagesize::ImageType;
use planck_agent::{Attachment, Prompt};
use planck_ai::Image;
use planck_config::{Error, Folder};
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use super::Session;

/// The largest file that can be attached.
pub const MAX_ATTACHMENT_BYTES: u64 = 100 << 20;
pub(crate) const FOLDER: &str = ".attachments";
const MAX_PER_PROMPT: usize = 20;
const MAX_NAME_BYTES: usize = 200;
/// What every provider takes: 5 MB once in base64.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const MAX_IMAGE_SIDE: usize = 8_000;

/// A file that is removed again unless it arrives whole.
struct Upload {
    folder: Folder,
    name: String,
    is_whole: bool,
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.is_whole {
            let _ = self.folder.remove_file(&self.name);
        }
    }
}

impl Session {
    /// Saves a file for a later [`Prompt`](crate::Prompt), under `name` or, if that is taken, one
    /// like it.
    pub async fn attach(
        &self,
        name: &str,
        bytes: impl Stream<Item = Result<impl AsRef<[u8]>, impl Display>>,
    ) -> Result<Attachment, Error> {
        let name = file_name(name)?;
        let (mut upload, file) = self.begin_upload(&name).map_err(unsaved)?;
        let mut file = tokio::fs::File::from_std(file);
        let mut bytes = pin!(bytes);
        let mut size = 0;
        while let Some(chunk) = bytes.next().await {
            let chunk =
                chunk.map_err(|cause| Error::Invalid(format!("the upload broke off: {cause}")))?;
            size += chunk.as_ref().len() as u64;
            if size > MAX_ATTACHMENT_BYTES {
                return Err(Error::TooLarge(format!("`{name}` is too large: the limit is 100 MB")));
            }
            file.write_all(chunk.as_ref()).await.map_err(unsaved)?;
        }
        file.flush().await.map_err(unsaved)?;
        // The session may have been erased meanwhile.
        self.info().await?;
        let path = format!("{}/{}", self.attachment_folder(), upload.name);
        let (attachment, _) = self.load_attachment(&path).await?;
        upload.is_whole = true;
        Ok(attachment)
    }

    pub(super) async fn with_attachments(
        &self,
        text: String,
        paths: &[String],
    ) -> Result<Prompt, Error> {
        if paths.len() > MAX_PER_PROMPT {
            return Err(Error::TooLarge(format!(
                "a prompt has at most {MAX_PER_PROMPT} attachments"
            )));
        }
        let mut prompt = Prompt::new(text);
        for path in paths {
            let (attachment, image) = self.load_attachment(path).await?;
            prompt.attachments.push(attachment);
            prompt.images.extend(image);
        }
        Ok(prompt)
    }

    pub(super) async fn remove_attachments(&self) -> Result<(), Error> {
        let Ok(all) = Folder::open(self.project().workspace.root(), FOLDER) else { return Ok(()) };
        let id = self.id().to_owned();
        let removed = spawn_blocking(move || all.remove_folder(&id)).await;
        removed.map_err(io::Error::other).flatten().map_err(|cause| {
            Error::Storage(format!("cannot remove {}: {cause}", self.attachment_folder()))
        })
    }

    fn attachment_folder(&self) -> String {
        format!("{FOLDER}/{}", self.id())
    }

    fn begin_upload(&self, wanted: &str) -> io::Result<(Upload, File)> {
        let all = Folder::open(self.project().workspace.root(), "")?.make(FOLDER)?;
        if let Some(mut ignore) = all.create(".gitignore")? {
            ignore.write_all(b"*\n")?;
        }
        let folder = all.make(self.id())?;
        let (stem, extension) = wanted.split_at(wanted.rfind('.').unwrap_or(wanted.len()));
        let (mut name, mut count) = (wanted.to_owned(), 1);
        loop {
            if let Some(file) = folder.create(&name)? {
                return Ok((Upload { folder, name, is_whole: false }, file));
            }
            count += 1;
            name = format!("{stem}-{count}{extension}");
        }
    }

    async fn load_attachment(&self, path: &str) -> Result<(Attachment, Option<Image>), Error> {
        let missing = || {
            Error::Invalid(format!(
                "`{path:.300}` is not an attachment of this session; upload it first"
            ))
        };
        let folder = self.attachment_folder();
        let (_, name) =
            path.rsplit_once('/').filter(|(parent, _)| *parent == folder).ok_or_else(missing)?;
        let opened = Folder::open(self.project().workspace.root(), &folder);
        let file = opened.and_then(|folder| folder.read(name)).map_err(|_| missing())?;
        let image = spawn_blocking(move || as_image(file)).await.ok().flatten();
        Ok((Attachment::new(path, image.is_some()), image))
    }
}

fn unsaved(cause: io::Error) -> Error {
    Error::Storage(format!(
        "cannot save the file under {FOLDER} in the workspace, which must be a writable folder and \
         no link: {cause}"
    ))
}

/// The last part of `raw_name`, with nothing that would confuse a prompt or a terminal.
fn file_name(raw_name: &str) -> Result<String, Error> {
    let last = raw_name.rsplit(['/', '\\']).next().unwrap_or_default().trim();
    let name = last.replace(|c: char| c.is_control() || c == '`', "_");
    if matches!(name.as_str(), "" | "." | "..") || name.len() > MAX_NAME_BYTES {
        return Err(Error::Invalid(format!(
            "`name` must be a file's name of at most {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(name)
}

/// Goes by the content, since providers refuse an image whose stated type is wrong.
fn as_image(file: File) -> Option<Image> {
    let mut bytes = Vec::new();
    file.metadata().ok().filter(|metadata| metadata.len() <= MAX_IMAGE_BYTES)?;
    file.take(MAX_IMAGE_BYTES).read_to_end(&mut bytes).ok()?;
    let media_type = match imagesize::image_type(&bytes).ok()? {
        ImageType::Png => "image/png",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Gif => "image/gif",
        ImageType::Webp => "image/webp",
        _ => return None,
    };
    let size = imagesize::blob_size(&bytes).ok()?;
    let fits = [size.width, size.height].iter().all(|side| (1..=MAX_IMAGE_SIDE).contains(side));
    fits.then(|| Image::new(media_type, BASE64_STANDARD.encode(bytes)))
}
