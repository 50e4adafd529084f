//! The examples at the end of `--help`.

use clap::Command;

const EXAMPLES: &str = include_str!("examples.txt");

const FIRST_STEPS: &str = "\
First steps:
  notaql demo                            try it on a made-up shop
  notaql init mongodb://127.0.0.1:27017  or point it at your database,
  notaql serve                           and open http://127.0.0.1:8417
  notaql COMMAND --help                  has examples";

pub fn add_to(program: Command) -> Command {
    program.after_help(FIRST_STEPS).mut_subcommands(|command| {
        let lines = String::from_iter(of(command.get_name()).flat_map(|line| ["\n  ", line]));
        command.after_help(format!("Examples:{lines}"))
    })
}

fn of(command: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(move |line| line.split(' ').nth(1) == Some(command))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use crate::cli::Cli;

    #[test]
    fn each_command_has_examples_that_parse() {
        for command in Cli::command().get_subcommands().filter(|it| !it.is_hide_set()) {
            assert_ne!(super::of(command.get_name()).count(), 0, "{}", command.get_name());
        }
        for line in super::EXAMPLES.lines() {
            let words = shlex::split(line.split(" >").next().unwrap()).unwrap();
            assert_eq!(Cli::try_parse_from(words).err().map(|it| it.to_string()), None, "{line}");
        }
    }
}
