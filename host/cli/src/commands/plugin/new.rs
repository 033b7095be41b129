//! `inlet plugin new`.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};
use inlet_core::{Context, Error, Result};

use super::project::{Kind, Language, MANIFEST, Project, SINK_WIT, WIT};

static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdk");

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder.
    dir: PathBuf,
    #[command(flatten)]
    project: Project,
}

pub fn new(Args { dir, project }: &Args) -> Result<()> {
    if dir.is_file() || dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(
            Error::definition(format!("{} isn't an empty folder", dir.display())).with_fix("name a new one")
        );
    }
    if project.kind == Kind::Sink && !matches!(project.lang, Language::Rust | Language::Python) {
        return Err(Error::definition("only the Rust and Python SDKs cover sinks")
            .with_fix("use one of those, or build against wit/sink.wit, which every new project has"));
    }
    let ((lang, source), world) = (project.lang.names(), project.kind.world());
    for part in [format!("common/{world}"), format!("{lang}/project"), format!("{lang}/{world}")] {
        copy(&part, dir)?;
    }
    if project.lang == Language::Rust {
        copy("rust/Cargo.toml", &dir.join("inlet/sdk/Cargo.toml"))?;
        copy("rust/src", &dir.join("inlet/sdk/src"))?;
    }
    write(&dir.join(WIT), inlet_wasm::WIT.as_bytes())?;
    write(&dir.join(SINK_WIT), inlet_wasm::SINK_WIT.as_bytes())?;
    write(&dir.join(MANIFEST), format!("{:#}\n", serde_json::json!(project)).as_bytes())?;
    let dir = dir.display();
    super::super::print(&format!(
        "Edit {dir}/{source}. Then:\n  inlet plugin build {dir}\n  inlet plugin test {dir}\n"
    ))
}

fn copy(part: &str, to: &Path) -> Result<()> {
    copy_entry(
        SDK.get_entry(part).ok_or_else(|| Error::fatal(format!("this build of Inlet lacks sdk/{part}")))?,
        to,
    )
}

fn copy_entry(entry: &DirEntry, to: &Path) -> Result<()> {
    match entry {
        DirEntry::File(file) => write(to, file.contents()),
        DirEntry::Dir(dir) => dir.entries().iter().try_for_each(|entry| {
            let name = entry.path().file_name().unwrap_or_default().to_string_lossy();
            // The suffix hides a manifest from the tools that run on Inlet's own repository.
            copy_entry(entry, &to.join(name.strip_suffix(".in").unwrap_or(&name)))
        }),
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, bytes));
    written.context(|| format!("can't write {}", path.display()))
}
