//! `inlet completions`.

use clap::{CommandFactory, ValueEnum};
use clap_complete::aot;
use inlet_core::Result;

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn completions(shell: Shell) -> Result<()> {
    let shell = match shell {
        Shell::Bash => aot::Shell::Bash,
        Shell::Zsh => aot::Shell::Zsh,
        Shell::Fish => aot::Shell::Fish,
    };
    let mut script = Vec::new();
    aot::generate(shell, &mut crate::args::Args::command(), "inlet", &mut script);
    super::print(&String::from_utf8_lossy(&script))
}
