//! The `[users.NAME]` and `[roles.NAME]` tables.

use std::collections::HashMap;

use notaql_language::closest;
use notaql_listener::{Grant, Secret, User, Users};
use notaql_runtime::catalog::suggestion;

use super::table::{Fault, Table};

type Roles = HashMap<String, Vec<Grant>>;

pub fn load(
    users: Vec<(String, Table<'_>)>,
    roles: Vec<(String, Table<'_>)>,
) -> Result<Users, Fault> {
    // Roles alone would look like a guard, and be none.
    if let Some((_, role)) = roles.first().filter(|_| users.is_empty()) {
        return Err(role.fault("has no effect without a [users.NAME] table; see `notaql user`"));
    }
    let roles = roles.into_iter().map(|(name, table)| Ok((name, grants(table)?)));
    let roles = roles.collect::<Result<Roles, Fault>>()?;
    users.into_iter().map(|(name, table)| user(name, table, &roles)).collect()
}

fn grants(role: Table<'_>) -> Result<Vec<Grant>, Fault> {
    let mut role = role.only(&["views", "admin"])?;
    let admin = role.boolean("admin")?.unwrap_or(false).then_some(Grant::Admin);
    let views = role.strings("views")?.or_else(|| admin.as_ref().map(|_| Vec::new()));
    let views = views.ok_or_else(|| role.fault("needs a list of `views`, or `admin = true`"))?;
    let misplaced = "`*` may stand only at the end of a view's name";
    views
        .iter()
        .map(|view| Grant::parse(&view.value).ok_or_else(|| view.fault(misplaced)))
        .chain(admin.map(Ok))
        .collect()
}

fn user(name: String, table: Table<'_>, known: &Roles) -> Result<User, Fault> {
    let mut table = table.only(&["secret", "roles"])?;
    let secret = table.string("secret")?;
    let secret = secret.ok_or_else(|| table.fault("needs a `secret`; `notaql user` makes one"))?;
    let secret = Secret::parse(&secret.value).ok_or_else(|| {
        secret.fault("`secret` must be the hash that `notaql user` prints, not a password")
    })?;
    let (mut roles, mut grants) = (Vec::new(), Vec::new());
    for role in table.strings("roles")?.unwrap_or_default() {
        let Some(granted) = known.get(&role.value) else {
            let near = suggestion(closest(&role.value, known.keys().map(String::as_str)));
            return Err(
                role.fault(format!("a role must be the NAME of a [roles.NAME] table{near}"))
            );
        };
        grants.extend_from_slice(granted);
        roles.push(role.value.into());
    }
    Ok(User::new(name.into(), secret, roles, grants))
}
