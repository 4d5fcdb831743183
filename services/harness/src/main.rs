//! The `planck` command.

mod autopilot;
mod board;
mod cli;
mod database;
mod doctor;
mod forge;
mod http;
mod logs;
mod mcp;
mod mcp_servers;
mod metrics;
mod proposals;
mod review;
mod run;
mod schedules;
mod secrets;
mod serve;
mod sidecar;
mod stack;
mod stop;
mod terminal;
mod undo;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Context;
use clap::Parser;
use planck_headless::unstable::Stack;
use planck_headless::{Builder, Error, Planck, Workspace};
use tokio::runtime;

use crate::cli::{Action, Cli};

fn main() -> ExitCode {
    let error = match parse().and_then(|cli| logs::start().and_then(|()| execute(cli))) {
        Ok(code) => return code,
        Err(error) => error,
    };
    logs::fatal(&format!("{error:#}"));
    ExitCode::from(match error.downcast_ref() {
        Some(Error::Interrupted) => 130,
        Some(Error::Failed(_) | Error::Storage(_) | Error::ShuttingDown) => 1,
        _ => 2,
    })
}

fn parse() -> anyhow::Result<Cli> {
    let parsed = Cli::try_parse();
    parsed.as_ref().err().into_iter().try_for_each(secrets::refuse_value_as_option)?;
    match parsed {
        Err(error) if !error.use_stderr() || !logs::is_json() => error.exit(),
        parsed => Ok(parsed?),
    }
}

fn execute(cli: Cli) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        !cli.has_misplaced_options(),
        "put the options after the command, as in `planck serve --port 4001`"
    );
    let workspace = || open_workspace(&cli.workspace);
    let done = match cli.action.unwrap_or(Action::Serve(cli.serve)) {
        Action::Serve(options) => block_on(&mut runtime::Builder::new_multi_thread(), async {
            stack::claim_vault(&workspace()?).await?;
            serve::serve(workspace()?, options).await
        }),
        // Agents get a thread of their own, so that a slow reader of our output cannot stall them.
        Action::Run(options) => block_on(
            runtime::Builder::new_multi_thread().worker_threads(1),
            run::run(workspace()?, options),
        ),
        Action::Doctor(options) => {
            return block_on(
                &mut runtime::Builder::new_current_thread(),
                doctor::run(workspace()?, options),
            );
        }
        Action::Proposals { decision } => proposals::run(&workspace()?, decision),
        Action::Autopilot { command } => block_on(
            &mut runtime::Builder::new_current_thread(),
            autopilot::run(workspace()?, command),
        ),
        Action::Forge { command } => {
            block_on(&mut runtime::Builder::new_current_thread(), forge::run(workspace()?, command))
        }
        Action::LoginLink => terminal::println(&serve::saved_login_link(&workspace()?)?),
        Action::Key { route } => terminal::println(&route.key(&workspace()?.api_key()?)),
        Action::Trust => trust(&workspace()?),
        Action::Adopt { from, if_needed } => adopt(&cli.workspace, from.as_deref(), if_needed),
        Action::Secrets(command) => {
            block_on(&mut runtime::Builder::new_current_thread(), command.run(&cli.workspace))
        }
        Action::Board(command) => {
            block_on(&mut runtime::Builder::new_current_thread(), command.run(workspace()?))
        }
        Action::Review(command) => {
            block_on(&mut runtime::Builder::new_current_thread(), command.run(workspace()?))
        }
        Action::Undo(command) => {
            block_on(&mut runtime::Builder::new_current_thread(), command.run(workspace()?))
        }
        Action::Schedule(command) => {
            block_on(&mut runtime::Builder::new_current_thread(), command.run(workspace()?))
        }
        Action::Database(command) => {
            block_on(&mut runtime::Builder::new_current_thread(), command.run(workspace()?))
        }
        Action::Mcp(command) => {
            block_on(&mut runtime::Builder::new_multi_thread(), command.run(workspace()?))
        }
        Action::Workbench => block_on(&mut runtime::Builder::new_current_thread(), async {
            Ok(planck_workbench::serve_stdio(cli.workspace).await?)
        }),
        Action::Sidecar(options) => block_on(
            &mut runtime::Builder::new_multi_thread(),
            sidecar::serve(workspace()?, options),
        ),
        Action::Stack(command) => command.run(&cli.workspace),
        Action::SidecarHelper { arguments } => return Ok(planck_sidecar::run_helper(&arguments)),
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// The one place that reads from the environment whether this process runs in the stack.
fn current_stack() -> Option<Stack> {
    Stack::from_variables(|name| std::env::var(name).ok())
}

fn open_workspace(root: &Path) -> Result<Workspace, Error> {
    Workspace::open_in(root, current_stack())
}

fn block_on<T>(
    builder: &mut runtime::Builder,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

fn trust(workspace: &Workspace) -> anyhow::Result<()> {
    let unlocked = workspace.trust()?;
    terminal::println(&format!(
        "Trusted the configuration of {}, until it changes.",
        workspace.root().display()
    ))?;
    unlocked.iter().try_for_each(|setting| terminal::println(&format!("  now in force: {setting}")))
}

fn adopt(root: &Path, from: Option<&Path>, if_needed: bool) -> anyhow::Result<()> {
    let from = real_path(from.unwrap_or(root))?;
    let was_found = Workspace::adopt(root, &from, if_needed)?;
    let from = from.display();
    match was_found {
        _ if if_needed => Ok(()),
        true => terminal::println(&format!(
            "This project has the sessions, board, schedules and secrets of the one that was at \
             {from}, and no other folder has them. Restart Planck if it is running. Any state that \
             this one had until now is kept: `adopt` with no path brings that back."
        )),
        false => anyhow::bail!("Planck has the state of no other project that was at {from}"),
    }
}

/// Resolves the links in the part of `path` that still exists, to get its former real path.
fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !path.is_dir() || path.is_symlink() => {
            Ok(real_path(parent)?.join(name))
        }
        _ => path.canonicalize(),
    }
}

fn own_program() -> anyhow::Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own file")
}

/// The running executable, even if its file is in the workspace and an agent has replaced it.
fn helper_program() -> anyhow::Result<PathBuf> {
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() { Ok(running) } else { own_program() }
}

/// A builder that uses this program as both workbench and batteries. With `eager`, the batteries
/// start their work before the first call.
fn builder(workspace: Workspace, eager: bool) -> anyhow::Result<Builder> {
    hide_memory()?;
    let program = own_program()?;
    let helper = helper_program()?;
    let batteries = move |settings, stream| {
        let sidecar = sidecar::batteries(settings, eager, &helper);
        let (read, write) = tokio::io::split(stream);
        async move { sidecar?.serve(read, write).await }
    };
    let builder = Planck::builder(workspace).workbench(move || workbench_command(&program));
    Ok(builder.workbench_tools(planck_workbench::listing).batteries(batteries))
}

fn workbench_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("workbench").env_clear().envs(planck_workbench::inherited_environment());
    command
}

/// Keeps this user's other processes, such as agents' commands, from reading this process's memory
/// or environment.
fn hide_memory() -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// Starts to listen at once, and resolves at the first signal to stop.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut signals = stop::Signals::listen()?;
    Ok(async move {
        signals.next(std::time::Duration::ZERO).await;
    })
}
