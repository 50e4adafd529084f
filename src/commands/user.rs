//! `notaql user`. It prints, and leaves the configuration for its owner to edit.

use std::io::{self, BufRead, IsTerminal, Read};

use console::Term;
use notaql_listener::Secret;
use notaql_runtime::catalog::text::without_byte_order_mark;
use serde_json::json;

use crate::{cli::NewUser, error::Error, output};

/// More than any password that is accepted.
const MAX_LINE_BYTES: u64 = 4096;

pub fn print_new(user: &NewUser) -> Result<(), Error> {
    let secret = Secret::of(&password()?)?.to_string();
    if user.format.json {
        return output::print_json(
            &json!({"name": user.name, "secret": secret, "roles": user.roles}),
        );
    }
    let table = json!({"users": {&user.name: {"secret": secret, "roles": user.roles}}});
    let table = toml::to_string(&table).map_err(io::Error::other);
    output::print(&format!("\n{}", table.map_err(Error::io("write TOML"))?))
}

fn password() -> Result<String, Error> {
    if !io::stdin().is_terminal() {
        let line = io::stdin().lock().take(MAX_LINE_BYTES).lines().next().transpose();
        let line = line.map_err(Error::io("read the password"))?.unwrap_or_default();
        return Ok(without_byte_order_mark(&line).to_owned());
    }
    let ask = |prompt| {
        let terminal = Term::stderr();
        let typed = terminal.write_str(prompt).and_then(|()| terminal.read_secure_line());
        typed.map_err(Error::io("read the password"))
    };
    let password = ask("Password: ")?;
    if ask("Once more: ")? == password { Ok(password) } else { Err(Error::PasswordsDiffer) }
}
