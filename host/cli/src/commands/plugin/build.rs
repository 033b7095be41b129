//! `inlet plugin build`: runs the language's own tools.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use inlet_core::{Context, Error, Result, Within};
use inlet_wasm::Manifest;
use serde_json::Value;

use super::project::{COMPONENT, Kind, Language, Project, WIT};

/// Both are in the project.
const MODULE: &str = "build/core.wasm";
const UNFINISHED: &str = "build/unfinished.wasm";
const MANIFEST: &str = "manifest.json";
const RUST_TARGET: &str = "wasm32-wasip2";

const GET_RUST: &str = "install Rust from https://rustup.rs";
const GET_PYTHON: &str =
    "run `pip install 'componentize-py==0.25.*'`, or the same with pipx, and put it on PATH";
const GET_NODE: &str = "install Node.js 20 or later, with npm, from https://nodejs.org";
const GET_GO: &str = "install Go 1.26 or later from https://go.dev/dl";
const GET_C: &str =
    "run `pip install ziglang`, or install Zig, or set WASI_SDK_PATH to the folder of a wasi-sdk";

/// Gives the component's path.
pub fn build(dir: &Path) -> Result<PathBuf> {
    let project = Project::read(dir)?;
    let (world, tools) = (project.kind.world(), Tools(dir));
    std::fs::create_dir_all(dir.join("build")).context(|| format!("can't write in {}", dir.display()))?;
    let mut component = match project.lang {
        Language::Rust => tools.rust()?,
        Language::Python => {
            let (choice, exports) = match project.kind {
                Kind::Sink => (tools.python_sink_world()?, "inlet.sink._exports"),
                _ => (vec![format!("--world={world}")], "inlet._exports"),
            };
            let mut command = Command::new("componentize-py");
            command.args(["-d", "wit"]).args(choice);
            tools.run(command.args(["componentize", "-p", ".", exports, "-o", UNFINISHED]), GET_PYTHON)?;
            tools.read(UNFINISHED)?
        }
        Language::Js => {
            // npm writes this last, so a broken install is tried again.
            if !dir.join("node_modules/.package-lock.json").exists() {
                tools.run(Command::new("npm").args(["install", "--no-audit", "--no-fund"]), GET_NODE)?;
            }
            tools.run(Command::new("node").args(["inlet/build.mjs", world, UNFINISHED]), GET_NODE)?;
            tools.read(UNFINISHED)?
        }
        Language::Go => {
            let arguments = [
                "build",
                "-buildmode=c-shared",
                "-buildvcs=false",
                "-ldflags=-checklinkname=0",
                "-o",
                MODULE,
                ".",
            ];
            tools.run(
                Command::new("go").args(arguments).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]),
                GET_GO,
            )?;
            tools.componentize(world)?
        }
        Language::C => tools.c().and_then(|()| tools.componentize(world))?,
    };
    if dir.join(MANIFEST).exists() {
        Manifest::append(&tools.read(MANIFEST)?, &mut component)
            .within(|| dir.join(MANIFEST).display().to_string())?;
    }
    // At once, because a pipeline may be watching the file.
    let (unfinished, path) = (dir.join(UNFINISHED), dir.join(COMPONENT));
    let written = std::fs::write(&unfinished, component).and_then(|()| std::fs::rename(&unfinished, &path));
    written.and_then(|()| std::path::absolute(&path)).context(|| format!("can't write {}", path.display()))
}

/// Builds only when a source is newer than the component.
pub fn up_to_date(dir: &Path) -> Result<PathBuf> {
    fn has_newer(path: &Path, built: std::time::SystemTime) -> bool {
        let is_source = |name: &str| {
            !name.starts_with('.')
                && !matches!(name, "build" | "target" | "tests" | "node_modules" | "__pycache__")
        };
        let mut sources = path
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| is_source(&entry.file_name().to_string_lossy()));
        sources.any(|entry| match entry.metadata() {
            Ok(found) if found.is_dir() => has_newer(&entry.path(), built),
            found => found.and_then(|found| found.modified()).is_ok_and(|changed| changed > built),
        })
    }
    let path = dir.join(COMPONENT);
    if path.metadata().and_then(|file| file.modified()).is_ok_and(|built| !has_newer(dir, built)) {
        Ok(path)
    } else {
        build(dir)
    }
}

/// Run in this folder.
struct Tools<'a>(&'a Path);

impl Tools<'_> {
    /// A tool's output goes to standard error, so that ours is only the path.
    fn run(&self, command: &mut Command, how_to_get: &str) -> Result<()> {
        self.capture(command.stdout(std::io::stderr()), how_to_get).map(drop)
    }

    fn capture(&self, command: &mut Command, how_to_get: &str) -> Result<String> {
        let tool = command.get_program().to_string_lossy().into_owned();
        match command.current_dir(self.0).stderr(Stdio::inherit()).output() {
            Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(output) => Err(Error::fatal(format!("`{tool}` failed ({})", output.status))
                .with_fix(format!("mend what it says above. If the toolchain is at fault, {how_to_get}"))),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Err(Error::fatal(format!("`{tool}` isn't on PATH")).with_fix(how_to_get))
            }
            Err(cause) => Err(Error::fatal(format!("can't run `{tool}`: {cause}")).with_fix(how_to_get)),
        }
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.0.join(name);
        std::fs::read(&path).context(|| format!("can't read {}", path.display()))
    }

    /// wasi:http has a `types` too, and the SDK expects ours under that name. A project keeps the interface that it began with.
    fn python_sink_world(&self) -> Result<Vec<String>> {
        let wit = String::from_utf8_lossy(&self.read(WIT)?).into_owned();
        let version = wit
            .lines()
            .find_map(|line| line.strip_prefix("package inlet:plugin@")?.split(';').next())
            .unwrap_or_default();
        let types = format!("--import-interface-name=inlet:plugin/types@{version}=types");
        Ok(vec!["--wit-path=inlet/sink/world.wit".to_owned(), "--world=inlet:python/sink".to_owned(), types])
    }

    fn componentize(&self, world: &str) -> Result<Vec<u8>> {
        inlet_wasm::componentize(self.read(MODULE)?, &String::from_utf8_lossy(&self.read(WIT)?), world)
    }

    fn rust(&self) -> Result<Vec<u8>> {
        let libraries = self.capture(
            Command::new("rustc").args(["--print", "target-libdir", "--target", RUST_TARGET]),
            GET_RUST,
        )?;
        if !Path::new(libraries.trim()).exists() {
            self.run(Command::new("rustup").args(["target", "add", RUST_TARGET]), GET_RUST)?;
        }
        let arguments =
            ["build", "--release", "--target", RUST_TARGET, "--message-format=json-render-diagnostics"];
        // In a folder that projects share, cargo would take one's component for another's.
        let messages =
            self.capture(Command::new("cargo").args(arguments).arg("--target-dir=target"), GET_RUST)?;
        let artifact = |line: &str| {
            let message: Value = serde_json::from_str(line).ok()?;
            message["filenames"]
                .as_array()?
                .iter()
                .filter_map(Value::as_str)
                .find(|name| name.ends_with(".wasm"))
                .map(str::to_owned)
        };
        let missing = || {
            Error::fatal("cargo built no component")
                .with_fix(r#"keep `crate-type = ["cdylib"]` in Cargo.toml"#)
        };
        self.read(&messages.lines().rev().find_map(artifact).ok_or_else(missing)?)
    }

    fn c(&self) -> Result<()> {
        let mut compiler =
            c_compiler().ok_or_else(|| Error::fatal("there's no C compiler for WASI").with_fix(GET_C))?;
        compiler.args([
            "-mexec-model=reactor",
            "-O2",
            "-Iinlet",
            "-Wl,--strip-debug",
            "-Wl,-z,stack-size=262144",
            "-o",
            MODULE,
        ]);
        for folder in [".", "inlet"] {
            let names = self
                .0
                .join(folder)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| Path::new(folder).join(entry.file_name()));
            compiler.args(
                names
                    .filter(|name| name.extension().is_some_and(|extension| extension == "c"))
                    .collect::<std::collections::BTreeSet<_>>(),
            );
        }
        self.run(&mut compiler, GET_C)
    }
}

/// The first that has a WASI libc.
fn c_compiler() -> Option<Command> {
    if let Some(sdk) = std::env::var_os("WASI_SDK_PATH") {
        let mut clang = Command::new(Path::new(&sdk).join("bin/clang"));
        clang.arg("--target=wasm32-wasip1");
        return Some(clang);
    }
    let candidates: [&[&str]; 4] =
        [&["zig", "cc"], &["python-zig", "cc"], &["python3", "-m", "ziglang", "cc"], &["clang"]];
    let command = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).arg("--target=wasm32-wasi");
        command
    };
    let has_libc = |words: &[&str]| {
        let probe = command(words)
            .args(["-E", "-include", "wasi/api.h", "-x", "c", "-"])
            .stdin(Stdio::null())
            .output();
        probe.is_ok_and(|output| output.status.success())
    };
    candidates.into_iter().find(|words| has_libc(words)).map(command)
}
