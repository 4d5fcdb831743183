//! What the tests of the stack share.

mod chat;
mod host;
mod images;
mod keepsakes;
mod stack;

use std::fmt::Display;
use std::process::Command;
use std::time::{Duration, Instant};

pub use host::{API_HOST, HIT};
pub use keepsakes::{CREDENTIAL, Keepsakes};
pub use serde_json::{Value, json};
pub use stack::{Stack, free_port};

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// A program that has ended.
#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }
}

/// What the command prints, which must succeed.
#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    Run::of(Command::new("docker").args(arguments)).ok().stdout.trim().to_owned()
}

/// Tries again for as long as `attempt` gives a reason why it has not worked.
pub async fn until<T>(mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(reason) => assert!(start.elapsed() < PATIENCE, "{reason}"),
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

#[track_caller]
pub fn assert_has(text: &impl Display, part: &str) {
    assert!(text.to_string().contains(part), "no {part:?} in:\n{text}");
}

/// One page, with one line.
pub fn pdf(line: &str) -> String {
    let content = format!("BT /F 12 Tf 50 700 Td ({line}) Tj ET");
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 /MediaBox [0 0 600 800] >>",
        "<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>",
        &format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ];
    let mut file = "%PDF-1.4\n".to_owned();
    let mut end = "xref\n0 6\n0000000000 65535 f \n".to_owned();
    for (number, object) in (1..).zip(objects) {
        end += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{end}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len())
}
