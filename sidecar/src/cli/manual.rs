//! Shell completions and the man page, from the definition of the command line.

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, print};

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "nozzle-sidecar", &mut script);
    print(&String::from_utf8(script)?)
}

/// One page, with a part for each command.
pub fn man() -> Result<()> {
    let (mut cli, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
    cli.build();
    let man = Man::new(cli.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    let mut page = String::from_utf8(page)? + ".SH COMMANDS\n";
    cli.get_subcommands().try_for_each(|command| describe(command, &mut page))?;
    print(
        &(page
            + ".SH EXIT STATUS\n0 when done, 1 after a failure while running, 2 for bad usage or settings.\n"),
    )
}

fn describe(command: &Command, page: &mut String) -> Result<()> {
    let (man, mut part) = (Man::new(command.clone()), Vec::new());
    man.render_description_section(&mut part)?;
    man.render_options_section(&mut part)?;
    *page += &format!(".SS \"{}\"\n", command.get_bin_name().unwrap_or_default());
    String::from_utf8(part)?
        .split_inclusive('\n')
        .filter(|line| !line.starts_with(".SH"))
        .for_each(|line| *page += line);
    command
        .get_subcommands()
        .filter(|inner| inner.get_name() != "help")
        .try_for_each(|inner| describe(inner, page))
}
