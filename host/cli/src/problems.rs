//! A problem as people read it: what, where, and the fix.

use inlet_core::{Diagnostic, Excerpt, Severity, visible};
use unicode_width::UnicodeWidthStr;

pub fn label(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

/// Ends with a line break.
pub fn render(problem: &Diagnostic) -> String {
    let mut text = format!("{}: {}\n", label(problem.severity), visible(&problem.message));
    if let Some(place) = &problem.place {
        let (Excerpt { text: line, lead }, number) = (place.excerpt(), place.line().to_string());
        let margin = " ".repeat(number.len());
        text += &format!(
            "{margin}--> {}\n{number} | {line}\n{margin} | {}^\n",
            visible(&format!("{place:?}")),
            " ".repeat(lead.width())
        );
    }
    text.extend(problem.fix().map(|fix| format!("fix: {}\n", visible(&fix))));
    text
}
