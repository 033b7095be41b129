//! `watch: true`: swaps a plugin when its file changes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use inlet_connector::Component;
use inlet_engine::Swapper;
use inlet_wasm::read_component;
use parking_lot::Mutex;

/// Polling sees a renamed file, a moved link and a network drive alike.
const INTERVAL: Duration = Duration::from_millis(250);

/// What each watched file had when it was last taken.
pub type Taken = Arc<Mutex<HashMap<PathBuf, Component>>>;

/// `loaded` is what the file had at the start.
pub fn start(name: String, path: PathBuf, loaded: Component, taken: Taken, swapper: Arc<Swapper>) {
    let (mut digest, mut running) = (loaded.digest.clone(), loaded);
    std::thread::spawn(move || {
        let (mut seen, mut handled) = (None, None);
        loop {
            std::thread::sleep(INTERVAL);
            let now = std::fs::metadata(&path).ok().map(|file| (file.len(), file.modified().ok()));
            // A file that's being written must come to rest first.
            if std::mem::replace(&mut seen, now) != now
                || now.is_none()
                || std::mem::replace(&mut handled, now) == now
            {
                continue;
            }
            let swapped = read_component(&path).and_then(|component| {
                if std::mem::replace(&mut digest, component.digest.clone()) == component.digest {
                    return Ok(());
                }
                // This comes first, because the next run may start as soon as the swap is stored.
                taken.lock().insert(path.clone(), component.clone());
                swapper.swap_watched(&name, &component).map(|_| running = component)
            });
            if let Err(error) = swapped {
                taken.lock().insert(path.clone(), running.clone());
                tracing::warn!(
                    "{} has changed, but the old version of `{name}` runs on: {error}",
                    path.display()
                );
            }
        }
    });
}
