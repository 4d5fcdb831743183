//! What /proc says of a process.

use std::fs;

use anyhow::{Context, Result};

/// It and its descendants.
pub fn family(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let others = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let children = others.filter(|other| status(*other, "PPid").is_ok_and(|it| it == pid));
    [pid].into_iter().chain(children.flat_map(family)).collect()
}

/// A field of its status, such as `VmRSS`, in MiB.
pub fn memory(pid: u32, field: &str) -> Result<f64> {
    Ok(f64::from(status(pid, field)?) / 1024.0)
}

/// Linux 6.2 and later give their number as the size of the folder, which only root could list.
pub fn descriptors(pid: u32) -> Result<u64> {
    Ok(fs::metadata(format!("/proc/{pid}/fd"))?.len())
}

/// The processor time of its threads, ended ones too, in steps of 10 ms.
pub fn busy_millis(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(')').context("no name")?.1.split_whitespace();
    let user_and_system = fields.skip(11).take(2).map(str::parse::<f64>);
    Ok(user_and_system.sum::<Result<f64, _>>()? * 10.0)
}

fn status(pid: u32, field: &str) -> Result<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field)).context("no such field")?;
    Ok(line.split_whitespace().nth(1).context("no value")?.parse()?)
}
