//! The usual `process_` metrics, where there is a `/proc`.

use std::fs;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

/// `/proc` reports times in ticks of this rate, whatever the kernel's own tick rate is.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Debug)]
pub struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let mut put = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        if let Some(seconds) = cpu_seconds() {
            put("process_cpu_seconds", "Processor time used.", &ConstCounter::new(seconds))?;
        }
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next()?.parse::<i64>().ok()
        };
        let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as i64);
        for (name, help, value) in [
            (
                "process_resident_memory_bytes",
                "Memory in use.",
                field("VmRSS:").map(|kb| kb * 1024),
            ),
            ("process_threads", "Threads.", field("Threads:")),
            ("process_open_fds", "Open files and sockets.", open_files),
        ] {
            value.map_or(Ok(()), |value| put(name, help, &ConstGauge::new(value)))?;
        }
        Ok(())
    }
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name may hold spaces, so fields are counted from after it.
    let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    let ticks: Option<f64> = user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}
