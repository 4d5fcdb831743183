//! The quality, speed and memory of `search_workspace`, through `planck sidecar`.
//!
//! Run with `cargo bench -p planck --bench search -- [PART [FILES]]`. Linux only: memory and reads
//! come from /proc. The local model is taken from `PLANCK_EMBEDDING_MODEL`, or downloaded.

mod fused;
mod recall;
mod scale;
mod sidecar;
mod tree;

use anyhow::{Context, Result, bail};

const PARTS: &str = "\
recall [FILES]   recall at 5, by keyword and fused, on tower-http or its first FILES files
scale [FILES]    keyword search over 20000 files, or FILES
embed [FILES]    the local model over 200 files, or FILES
vectors [FILES]  fused search over 20000 files, or FILES, with random vectors from a provider";

#[tokio::main]
async fn main() -> Result<()> {
    let (flags, words): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    let files = words.get(1).map(|count| count.parse()).transpose().context(PARTS)?;
    let parts = match words.first() {
        Some(part) => vec![part.as_str()],
        None if flags.iter().any(|flag| flag == "--bench") => {
            vec!["recall", "scale", "embed", "vectors"]
        }
        // As `cargo test --all-targets` runs it.
        None => Vec::new(),
    };
    for part in parts {
        println!("\n{part}");
        match part {
            "recall" => recall::run(files).await?,
            "scale" => scale::run(files.unwrap_or(20_000)).await?,
            "embed" => fused::local(files.unwrap_or(200)).await?,
            "vectors" => fused::random(files.unwrap_or(20_000)).await?,
            _ => bail!("there is no part `{part}`:\n{PARTS}"),
        }
    }
    Ok(())
}

fn show(name: &str, value: f64, unit: &str) {
    println!("{name:<48} {value:>10.1} {unit}");
}

fn show_times(name: &str, mut times: Vec<std::time::Duration>) {
    times.sort();
    for (rank, percent) in [("median", 50), ("p95", 95)] {
        show(
            &format!("{name}, {rank}"),
            times[times.len() * percent / 100].as_secs_f64() * 1e3,
            "ms",
        );
    }
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
