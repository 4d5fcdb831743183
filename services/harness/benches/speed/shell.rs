//! One prompt from the shell, with no tool and with many rounds.

use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::model::{self, Exchange, read_message, says};
use crate::subject::Subject;
use crate::{median, process, report};

const STARTS: usize = 21;
const ROUNDS: usize = 500;

pub fn one_prompt(subjects: &[Subject]) -> Result<()> {
    let mut times = vec![Vec::new(); subjects.len()];
    let (url, _) = model::serve(|_| says("done"))?;
    // In turn, so that a busy moment of the machine falls on both.
    for _ in 0..STARTS {
        for (subject, times) in subjects.iter().zip(&mut times) {
            let start = Instant::now();
            run(subject, &url)?;
            times.push(start.elapsed());
        }
    }
    for (subject @ Subject { name, .. }, times) in subjects.iter().zip(times) {
        report(&format!("{name}: one prompt, first in its workspace"), median(&times[..1]), "ms");
        report(&format!("{name}: one prompt"), median(&times[1..]), "ms");
        peak_memory(subject)?;
    }
    let (url, seen) = model::serve(|_| says("done"))?;
    subjects[0].prompt(&url).env("PLANCK_TOOLS", "read,write,edit,bash").output()?;
    report("Planck: first request, with four tools", seen.try_recv()?.bytes as f64, "bytes");
    Ok(())
}

/// The model holds its answer while the processes are measured.
fn peak_memory(subject: &Subject) -> Result<()> {
    let (name, meeting) = (subject.name, Arc::new(Barrier::new(2)));
    let held = meeting.clone();
    let (url, seen) = model::serve(move |_| {
        held.wait();
        held.wait();
        says("done")
    })?;
    let mut child = subject.prompt(&url).spawn()?;
    meeting.wait();
    let peaks = process::family(child.id()).into_iter().flat_map(|it| process::memory(it, "VmHWM"));
    report(&format!("{name}: peak memory of its processes"), peaks.sum(), "MiB");
    meeting.wait();
    child.wait()?;
    report(&format!("{name}: first request"), seen.recv()?.bytes as f64, "bytes");
    Ok(())
}

pub fn rounds(subjects: &[Subject]) -> Result<()> {
    for subject in subjects {
        // Its requests, after the long turn, are no part of a round.
        subject.configure(json!({"reflector": false}))?;
        let (made, shell) = (AtomicUsize::new(0), subject.shell());
        let (url, seen) =
            model::serve(move |request| match made.fetch_add(1, Ordering::Relaxed) {
                round @ ..ROUNDS => shell(round, &command(round)),
                _ if String::from_utf8_lossy(request).contains("the shell has run") => says("done"),
                _ => says("the last command did not run"),
            })?;
        run(subject, &url)?;
        let exchanges: Vec<_> = seen.try_iter().collect();
        let (measured, floor) = (gaps(&exchanges), floor(subject, &exchanges)?);
        ensure!(measured.len() == ROUNDS, "{} made other requests", subject.name);
        for (first, last) in [(1, ROUNDS), (1, 50), (ROUNDS - 49, ROUNDS)] {
            let what = format!("{}: shell rounds {first} to {last}", subject.name);
            let floor = format!("ms (floor {:.2} ms)", median(&floor[first - 1..last]));
            report(&what, median(&measured[first - 1..last]), &floor);
        }
    }
    Ok(())
}

/// The rounds of a bare client that starts the same shell and posts as many bytes.
fn floor(subject: &Subject, exchanges: &[Exchange]) -> Result<Vec<Duration>> {
    let (url, seen) = model::serve(|_| says("done"))?;
    let mut socket = BufReader::new(TcpStream::connect(url.split('/').nth(2).context("no host")?)?);
    socket.get_ref().set_nodelay(true)?;
    for (round, Exchange { bytes, .. }) in exchanges.iter().enumerate() {
        let request =
            format!("POST / HTTP/1.1\r\ncontent-length: {bytes}\r\n\r\n{}", " ".repeat(*bytes));
        socket.get_mut().write_all(request.as_bytes())?;
        read_message(&mut socket)?;
        subject.command("/bin/bash").args(["-c", &command(round)]).output()?;
    }
    Ok(gaps(&seen.try_iter().collect::<Vec<_>>()))
}

/// From the end of each reply to the end of the next request.
fn gaps(exchanges: &[Exchange]) -> Vec<Duration> {
    exchanges.windows(2).map(|pair| pair[1].arrived - pair[0].answered).collect()
}

/// Different each time, or the turn would be stopped as a loop.
fn command(round: usize) -> String {
    if round + 1 == ROUNDS {
        "echo the shell has' 'run".to_owned()
    } else {
        format!("true {round}")
    }
}

fn run(subject: &Subject, model_url: &str) -> Result<()> {
    let answer = String::from_utf8(subject.prompt(model_url).output()?.stdout)?;
    ensure!(answer == "done\n", "{} answered {answer:?}", subject.name);
    Ok(())
}
