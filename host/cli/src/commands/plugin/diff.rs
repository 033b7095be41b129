//! `inlet plugin diff`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::HumanCount;
use inlet_config::units::parse_duration;
use inlet_control::client::{escaped, plugin_route, send};
use inlet_control::{DifferenceLine, PluginDiff};
use inlet_core::{Context, Diagnostic, Error, Result, Within, visible};
use inlet_store::side_by_side;
use inlet_wasm::read_component;

use crate::commands::print;
use crate::problems;

const LONGEST: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// As the pipeline file names it.
    name: String,
    /// The candidate's component.
    file: PathBuf,
    /// The running pipeline's --listen address; one for each shard. A token comes from INLET_TOKEN.
    #[arg(long, value_delimiter = ',', required = true)]
    addr: Vec<String>,
    /// How long to compare, up to an hour.
    #[arg(long = "for", value_name = "DURATION", default_value = "30s")]
    duration: String,
    /// End sooner, once so many rows are compared at each address.
    #[arg(long, value_name = "N")]
    rows: Option<usize>,
    /// Save the changes that differ to this new file, as input for `inlet plugin test`.
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Print at most this many differences.
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Let the candidate write to the folders that the entry allows.
    #[arg(long)]
    allow_write: bool,
    /// Let the candidate connect to the hosts that the entry allows.
    #[arg(long)]
    allow_network: bool,
    /// Refuse a file with another digest. An entry that has a `sha256` needs this.
    #[arg(long, value_name = "DIGEST")]
    sha256: Option<String>,
}

pub fn diff(args: &Args) -> Result<ExitCode> {
    let duration = parse_duration(&args.duration).within(|| "--for")?;
    if duration > LONGEST {
        return Err(Error::definition("--for may be an hour at most").with_fix("use --for 1h"));
    }
    if let Some(path) = args.record.as_ref().filter(|path| path.exists()) {
        return Err(
            Error::definition(format!("--record: {} exists", path.display())).with_fix("name a new file")
        );
    }
    let component = read_component(&args.file).within(|| args.file.display())?;
    let route = format!(
        "{}/diff?millis={}&rows={}&write={}&network={}&record={}&sha256={}",
        plugin_route(&args.name),
        duration.as_millis(),
        args.rows.unwrap_or(usize::MAX),
        args.allow_write,
        args.allow_network,
        args.record.is_some(),
        escaped(args.sha256.as_deref().unwrap_or_default())
    );
    let ask = |address: &String| {
        let answer = send(address, "PUT", &route, &component.bytes).within(|| address)?;
        serde_json::from_slice::<PluginDiff>(&answer).context(|| format!("{address} isn't Inlet"))
    };
    let diffs = side_by_side(&args.addr, args.addr.len(), ask)?;
    print(&render(&diffs, args.limit))?;
    if diffs.iter().all(|diff| diff.compared_rows == 0) {
        let doubt = Diagnostic::new("the plugin got no rows in that time, so nothing was compared");
        eprint!("{}", problems::render(&doubt.with_fix("compare for longer, with --for")));
    }
    let recorded: String =
        diffs.iter().flat_map(|diff| &diff.recorded).map(|line| format!("{line}\n")).collect();
    if let Some(path) = args.record.as_ref().filter(|_| !recorded.is_empty()) {
        std::fs::write(path, recorded).context(|| format!("can't write {}", path.display()))?;
    }
    Ok(ExitCode::from(u8::from(diffs.iter().any(|diff| diff.differing > 0))))
}

fn render(diffs: &[PluginDiff], limit: usize) -> String {
    let count = |of: fn(&PluginDiff) -> u64| diffs.iter().map(of).sum::<u64>();
    let rows = count(|diff| diff.compared_rows);
    let micros = |of: fn(&PluginDiff) -> f64| diffs.iter().map(of).sum::<f64>() * 1e6 / rows as f64;
    let mut lines: Vec<_> = diffs.iter().flat_map(|diff| &diff.differences).take(limit).map(line).collect();
    lines.push(format!(
        "Rows compared: {}. Changes that differ: {}. Rows skipped while the candidate was busy: {}.",
        HumanCount(rows),
        HumanCount(count(|diff| diff.differing)),
        HumanCount(count(|diff| diff.skipped_rows))
    ));
    if rows > 0 {
        lines.push(format!(
            "Time for a row: {:.2} µs live, {:.2} µs in the candidate.",
            micros(|diff| diff.live_seconds),
            micros(|diff| diff.candidate_seconds)
        ));
    }
    lines.iter().map(|line| visible(line) + "\n").collect()
}

fn line(DifferenceLine { name, key, columns, problem }: &DifferenceLine) -> String {
    let what: Vec<_> = columns.iter().map(|column| format!("`{column}`")).chain(problem.clone()).collect();
    format!("{name} {key}: {}", what.join(", "))
}
