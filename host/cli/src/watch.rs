//! `watch: true`: swaps a plugin when its file changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use inlet_engine::Swapper;
use inlet_wasm::read_component;

/// Polling sees a renamed file, a moved link and a network drive alike.
const INTERVAL: Duration = Duration::from_millis(250);

/// `digest` is that of the file as it was loaded.
pub fn start(name: String, path: PathBuf, mut digest: String, swapper: Arc<Swapper>) {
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
                let is_new = std::mem::replace(&mut digest, component.digest.clone()) != component.digest;
                is_new.then(|| swapper.swap(&name, component, true)).transpose()
            });
            if let Err(error) = swapped {
                tracing::warn!(
                    "{} has changed, but the old version of `{name}` runs on: {error}",
                    path.display()
                );
            }
        }
    });
}
