//! The `inlet` binary.

mod args;
mod commands;
mod display;
mod logging;

use std::process::ExitCode;

use clap::Parser;
use inlet_core::{Error, ErrorKind, Result};

use args::{Args, Command, TableCommand};

fn main() -> ExitCode {
    let Err(error) = dispatch(Args::parse().command) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    if let Some(fix) = error.fix() {
        eprintln!("fix: {fix}");
    }
    ExitCode::from(if error.kind() == ErrorKind::Definition { 2 } else { 1 })
}

fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Run(args) => commands::run::run(args),
        Command::Table(TableCommand::Scan(args)) => commands::scan::scan(&args),
        Command::Table(TableCommand::Other(words)) => Err(no_such_command("inlet table", &words)),
        Command::Other(words) => Err(no_such_command("inlet", &words)),
    }
}

fn no_such_command(parent: &str, words: &[String]) -> Error {
    let name = words.first().map_or("", String::as_str);
    Error::definition(format!("`{parent} {name}` isn't a command of this release"))
        .with_fix(format!("see `{parent} --help`"))
}
