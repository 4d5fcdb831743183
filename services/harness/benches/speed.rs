//! Start-up, memory and time per round, against a model that answers at once.
//!
//! Run with `cargo bench -p planck`. Linux only: memory is read from /proc.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

const STARTS: usize = 21;
const ROUNDS: usize = 500;

/// What the model saw of one request.
struct Exchange {
    bytes: usize,
    /// From the end of the previous reply on this connection to the end of this request.
    gap: Option<Duration>,
}

fn main() -> Result<()> {
    let home = tempfile::tempdir()?;
    fs::create_dir(home.path().join("work"))?;
    // Its requests, after the long turn, are no part of a round.
    fs::create_dir(home.path().join(".planck"))?;
    fs::write(home.path().join(".planck/config.json"), r#"{"reflector": false}"#)?;
    let planck = |url: &str, args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_planck"));
        command.args(args).current_dir(home.path().join("work")).env_clear();
        command.env("HOME", home.path()).env("PATH", "/usr/bin:/bin");
        command.env("PLANCK_BASE_URL", url).env("PLANCK_DEFAULT_MODEL", "gpt-4o");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    };
    one_prompt(&planck)?;
    idle_server(&planck)?;
    rounds(&planck)
}

fn one_prompt(planck: &dyn Fn(&str, &[&str]) -> Command) -> Result<()> {
    let (url, seen) = model(0, || ())?;
    let times = (0..STARTS).map(|_| {
        let start = Instant::now();
        ensure!(planck(&url, &["run", "hi"]).output()?.stdout == b"done\n", "the run failed");
        Ok(start.elapsed())
    });
    let times = times.collect::<Result<Vec<_>>>()?;
    println!("One prompt, first in its workspace   {:>8.1} ms", millis(times[0]));
    println!("One prompt, median                   {:>8.1} ms", median(&times[1..]));
    println!("First request                        {:>8} bytes", seen.recv()?.bytes);

    // The model holds its answer while both processes are measured.
    let (arrive, arrived) = mpsc::sync_channel(0);
    let (url, _seen) = model(0, move || {
        let _ = arrive.send(()).and_then(|()| arrive.send(()));
    })?;
    let mut run = planck(&url, &["run", "hi"]).spawn()?;
    arrived.recv()?;
    // Bubblewrap's own two processes stand between them.
    let descendants = std::iter::successors(child_of(run.id()), |pid| child_of(*pid));
    let workbench = descendants.last().context("no workbench")?;
    println!("Peak memory, harness                 {:>8.1} MiB", memory(run.id(), "VmHWM")?);
    println!("Peak memory, workbench               {:>8.1} MiB", memory(workbench, "VmHWM")?);
    arrived.recv()?;
    run.wait()?;
    Ok(())
}

fn idle_server(planck: &dyn Fn(&str, &[&str]) -> Command) -> Result<()> {
    let (url, _seen) = model(0, || ())?;
    let (mut times, mut resident) = (Vec::new(), 0.0);
    for _ in 0..STARTS {
        let start = Instant::now();
        let mut server = planck(&url, &["serve", "--port", "0"]).spawn()?;
        let mut lines = BufReader::new(server.stdout.as_mut().context("no output")?).lines();
        let link = lines.nth(1).context("no link")??;
        let mut socket = TcpStream::connect(link.split('/').nth(2).context("no address")?)?;
        socket.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        socket.read_exact(&mut [0])?;
        times.push(start.elapsed());
        resident = memory(server.id(), "VmRSS")?;
        server.kill()?;
        server.wait()?;
    }
    println!("Server, until /healthz answers       {:>8.1} ms", median(&times));
    println!("Server, idle memory                  {resident:>8.1} MiB");
    Ok(())
}

fn rounds(planck: &dyn Fn(&str, &[&str]) -> Command) -> Result<()> {
    let (url, seen) = model(ROUNDS, || ())?;
    ensure!(planck(&url, &["run", "hi"]).output()?.stdout == b"done\n", "the run failed");
    let exchanges: Vec<_> = seen.try_iter().collect();
    let ours: Vec<_> = exchanges.iter().filter_map(|exchange| exchange.gap).collect();
    ensure!(ours.len() == ROUNDS, "the connection was not reused");

    // The floor: a bare client that starts the same shell and posts as many bytes.
    let (url, seen) = model(ROUNDS, || ())?;
    let mut socket = BufReader::new(TcpStream::connect(url.trim_start_matches("http://"))?);
    socket.get_ref().set_nodelay(true)?;
    for (round, Exchange { bytes, .. }) in exchanges.iter().enumerate() {
        let request =
            format!("POST / HTTP/1.1\r\ncontent-length: {bytes}\r\n\r\n{}", " ".repeat(*bytes));
        socket.get_mut().write_all(request.as_bytes())?;
        read_message(&mut socket)?;
        Command::new("bash")
            .args(["-c", &command(round)])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .output()?;
    }
    let floor: Vec<_> = seen.try_iter().filter_map(|exchange| exchange.gap).collect();
    for (name, range) in [("1-50", 0..50), ("451-500", ROUNDS - 50..ROUNDS), ("1-500", 0..ROUNDS)] {
        let (ours, floor) = (median(&ours[range.clone()]), median(&floor[range]));
        println!("Shell rounds {name:<7}, median         {ours:>8.2} ms (floor {floor:.2} ms)");
    }
    Ok(())
}

/// Different each time, or the turn would be stopped as a loop.
fn command(round: usize) -> String {
    format!("true {round}")
}

/// A model that calls the shell `rounds` times and then answers. It parses no JSON, so that its
/// own work does not grow with the conversation.
fn model(
    rounds: usize,
    on_request: impl Fn() + Send + 'static,
) -> Result<(String, Receiver<Exchange>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let (report, seen) = mpsc::channel();
    let converse = move |socket: TcpStream| -> io::Result<()> {
        socket.set_nodelay(true)?;
        let (mut socket, mut replied) = (BufReader::new(socket), None::<Instant>);
        for round in 0.. {
            let bytes = read_message(&mut socket)?;
            let _ = report.send(Exchange { bytes, gap: replied.map(|at| at.elapsed()) });
            on_request();
            let function = json!({"name": "bash", "arguments": json!({"command": command(round)}).to_string()});
            let call = json!({"tool_calls": [{"index": 0, "id": format!("call_{round}"), "function": function}]});
            let delta = if round < rounds { call } else { json!({"content": "done"}) };
            let body = format!(
                "data: {}\n\ndata: [DONE]\n\n",
                json!({"choices": [{"delta": delta, "finish_reason": "stop"}]})
            );
            let reply = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            replied = Some(Instant::now());
            socket.get_mut().write_all(reply.as_bytes())?;
        }
        Ok(())
    };
    std::thread::spawn(move || {
        listener.incoming().for_each(|socket| drop(socket.and_then(&converse)))
    });
    Ok((url, seen))
}

/// Reads one HTTP message, and gives the size of its body.
fn read_message(socket: &mut BufReader<TcpStream>) -> io::Result<usize> {
    let mut length = None;
    for line in socket.lines() {
        match line?.as_str() {
            "" => break,
            line => {
                length =
                    length.or(line.strip_prefix("content-length: ").and_then(|n| n.parse().ok()))
            }
        }
    }
    let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
    socket.read_exact(&mut body)?;
    Ok(body.len())
}

fn child_of(parent: u32) -> Option<u32> {
    let entries = fs::read_dir("/proc").ok()?;
    let mut pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.find(|pid| status(*pid, "PPid").is_ok_and(|ppid| ppid == parent))
}

fn memory(pid: u32, field: &str) -> Result<f64> {
    Ok(f64::from(status(pid, field)?) / 1024.0)
}

fn status(pid: u32, field: &str) -> Result<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field)).context("no such field")?;
    Ok(line.split_whitespace().nth(1).context("no value")?.parse()?)
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn median(times: &[Duration]) -> f64 {
    let mut times = times.to_vec();
    times.sort();
    millis(times[times.len() / 2])
}
