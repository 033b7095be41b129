//! A problem as people read it: what, where, and the fix.

use inlet_core::{Error, Excerpt, Severity};
use unicode_width::UnicodeWidthStr;

pub fn label(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

/// Ends with a line break.
pub fn render(severity: Severity, problem: &Error) -> String {
    let mut text = format!("{}: {problem}\n", label(severity));
    if let Some(place) = problem.place() {
        let (Excerpt { text: line, lead }, number) = (place.excerpt(), place.line().to_string());
        let margin = " ".repeat(number.len());
        text +=
            &format!("{margin}--> {place:?}\n{number} | {line}\n{margin} | {}^\n", " ".repeat(lead.width()));
    }
    text.extend(problem.fix().map(|fix| format!("fix: {fix}\n")));
    text
}
