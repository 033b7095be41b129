//! Log lines, on standard error.

use std::io::{self, Write};

use indicatif::ProgressBar;
use inlet_core::{Error, Report};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

/// With a progress bar, lines are printed above it, and those marked `routine` are left to it.
pub fn start(bar: Option<ProgressBar>) {
    let has_bar = bar.is_some();
    let wanted = filter_fn(move |line| {
        *line.level() <= Level::INFO
            && line.target().starts_with("inlet")
            && !(has_bar && line.fields().field("routine").is_some())
    });
    let message_only = tracing_subscriber::fmt::format::debug_fn(|out, field, value| {
        if field.name() == "message" { write!(out, "{value:?}") } else { Ok(()) }
    });
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .fmt_fields(message_only)
        .with_writer(move || AboveBar(bar.clone()));
    tracing_subscriber::registry().with(lines.with_filter(wanted)).init();
}

/// For `check`: what a run would log as a warning becomes one of the problems.
pub fn into_report(report: Report) {
    tracing_subscriber::registry().with(IntoReport(report)).init();
}

struct IntoReport(Report);

impl<S: Subscriber> Layer<S> for IntoReport {
    fn on_event(&self, line: &Event<'_>, _: Context<'_, S>) {
        if *line.metadata().level() == Level::WARN && line.metadata().target().starts_with("inlet") {
            line.record(&mut |_: &Field, message: &dyn std::fmt::Debug| {
                self.0.warn(Error::fatal(format!("{message:?}")))
            });
        }
    }
}

struct AboveBar(Option<ProgressBar>);

impl Write for AboveBar {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let print = || io::stderr().write_all(line).map(|()| line.len());
        self.0.as_ref().map_or_else(print, |bar| bar.suspend(print))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
