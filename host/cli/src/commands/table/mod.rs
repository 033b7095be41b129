//! `inlet table`.

mod alter;
mod compact;
mod expire;
mod lake;
mod printer;
mod rows;
mod show;
mod tag;

use clap::Subcommand;
use inlet_core::Result;

#[derive(Subcommand)]
pub enum TableCommand {
    /// Print the tables' names.
    List(show::ListArgs),
    /// Print a table's schema, snapshots, tags, levels and size.
    Show(show::ShowArgs),
    /// Print a table's rows.
    Scan(rows::ScanArgs),
    /// Print the changes that a streaming reader gets.
    Changes(rows::ChangesArgs),
    /// Compact tables, and do the rest of a writer's upkeep: once, or as a job of its own.
    Compact(compact::Args),
    /// Remove old snapshots, partitions and tags, and on request orphan files.
    Expire(expire::Args),
    /// Make or remove a tag.
    Tag(tag::Args),
    /// Set or remove a table's options.
    Alter(alter::Args),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

pub fn dispatch(command: TableCommand) -> Result<()> {
    crate::logging::start(None);
    match command {
        TableCommand::List(args) => show::list(&args),
        TableCommand::Show(args) => show::show(&args),
        TableCommand::Scan(args) => rows::scan(&args),
        TableCommand::Changes(args) => rows::changes(&args),
        TableCommand::Compact(args) => compact::compact(&args),
        TableCommand::Expire(args) => expire::expire(&args),
        TableCommand::Tag(args) => tag::tag(&args),
        TableCommand::Alter(args) => alter::alter(&args),
        TableCommand::Other(words) => Err(crate::no_such_command("inlet table", &words)),
    }
}

fn size_text(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// Such as `1 file` or `2 files`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
