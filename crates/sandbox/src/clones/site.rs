//! Starts the workbench of one clone, under the same confinement as the main one.

use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use planck_config::lock;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::folder::{CloneFolder, top_and_prefix};
use super::pool;
use crate::Workbench;
use crate::guard_watch::MoveWatch;
use crate::launch::{Failure, Launched, start_in, start_in_container};
use crate::layout::Source;
use crate::sandbox::{Mechanism, Sandbox};
use crate::workbench::{ATTACH_TIMEOUT, CLOSED, START_TIMEOUT};

const SILENT: &str = "it does not answer";

pub(crate) struct Site {
    folder: CloneFolder,
    main: Weak<Workbench>,
    /// When the last call ended. Each call that is running holds a reference.
    last_use: Arc<Mutex<Instant>>,
    closed: CancellationToken,
}

/// Held for the length of a call.
pub(crate) struct InUse(Arc<Mutex<Instant>>);

impl Drop for InUse {
    fn drop(&mut self) {
        *lock(&self.0) = Instant::now();
    }
}

impl Site {
    pub(super) fn new(folder: CloneFolder, main: &Arc<Workbench>) -> Self {
        let (main, last_use) = (Arc::downgrade(main), Arc::new(Instant::now().into()));
        Self { folder, main, last_use, closed: CancellationToken::new() }
    }

    pub fn begin_use(&self) -> InUse {
        InUse(self.last_use.clone())
    }

    pub fn is_idle_for(&self, time: Duration) -> bool {
        Arc::strong_count(&self.last_use) == 1 && lock(&self.last_use).elapsed() > time
    }

    /// Ends the wait for a container, if there is one.
    pub fn stop_waiting(&self) {
        self.closed.cancel();
    }

    /// Boxed, because it starts the main workbench by the function that calls this one.
    pub fn launch(&self) -> Pin<Box<dyn Future<Output = Result<Launched, Failure>> + Send + '_>> {
        Box::pin(async {
            let main = self.main.upgrade().ok_or(CLOSED)?;
            let sandbox = main.running(true).await?.sandbox;
            let Some(stack) = sandbox.workspace().stack() else {
                return timeout(START_TIMEOUT, self.start(&main, &sandbox))
                    .await
                    .or(Err(SILENT))?;
            };
            let waiting = self.closed.run_until_cancelled(pool::wait(stack, &self.folder, &main));
            let lease = waiting.await.ok_or(CLOSED)??;
            let start = async {
                let (lease, link, container) = lease.connect(stack, &self.folder).await?;
                let sandbox =
                    sandbox.for_clone(&self.folder, Mechanism::Container(container), None)?;
                start_in_container(link, sandbox, Some(lease)).await
            };
            timeout(ATTACH_TIMEOUT, start).await.or(Err(SILENT))?
        })
    }

    /// A command in the main sandbox could swap an ignored folder for a link while bubblewrap mounts
    /// it, and so show this sandbox any folder of the user's. Such a start is thrown away.
    async fn start(&self, main: &Workbench, sandbox: &Sandbox) -> Result<Launched, Failure> {
        let workbench = (main.setup.launcher)();
        let program = Some(workbench.get_program().as_ref());
        let own = sandbox.for_clone(&self.folder, sandbox.mechanism.clone(), program)?;
        let top = top_and_prefix(sandbox.workspace()).0;
        let mounted = own.layout.sources.values().map(|source| match source {
            Source::Folder(folder) | Source::Overlay { lower: folder, .. } => folder,
        });
        let in_checkout =
            mounted.flat_map(|path| path.ancestors()).filter(|it| it.starts_with(top));
        let moves = MoveWatch::over(in_checkout.collect())?;
        let mut launched = start_in(own, workbench, main.setup.api_port).await?;
        if moves.has_seen_one() {
            launched.stop().await;
            return Err("a folder of the project was replaced while it was being mounted".into());
        }
        Ok(launched)
    }
}
