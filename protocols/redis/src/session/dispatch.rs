//! Takes one command, and runs it or queues it in a transaction.

use std::{mem, sync::Arc};

use notaql_runtime::Views;

use super::{
    Change, Credentials, Link, Readers, Session, action::Action, owed::Owed, subscriptions::Topic,
    transaction::Transaction,
};
use crate::{
    commands::Command,
    error::Error,
    resp::{Reply, Request, encode_command},
};

const QUEUED: Reply = Reply::Status("QUEUED");

impl Session {
    /// Tells whether the command could be taken yet.
    pub(super) fn take(&mut self, request: Request<'_>, views: &Views) -> bool {
        let command = Command::of(request);
        self.changes += u64::from(command.may_change_connection);
        if !self.is_routine(command, request, views) {
            return self.take_any(command, request, views);
        }
        self.to_upstream.extend_from_slice(request.bytes());
        self.unsent_reads += usize::from(command.is_sharable);
        self.replies.owe_relayed(false);
        true
    }

    fn take_any(&mut self, command: &'static Command, request: Request<'_>, views: &Views) -> bool {
        // Redis does not answer a failed login while it has other replies to send.
        let is_login = matches!(command.name, "auth" | "hello");
        if is_login && (!self.is_idle() || self.awaits_login(command, request)) {
            return false;
        }
        if is_login || command.name == "reset" {
            self.trust.forget();
        }
        let action = self.decide(command, request, views);
        if self.is_reading() && !matches!(action, Ok(Action::Read(_))) {
            return false;
        }
        if is_login && let Some(user) = mem::take(&mut self.login).proved() {
            let has_worked = matches!(&action, Ok(Action::Reply(reply)) if !reply.is_error());
            if has_worked && !self.state.in_transaction {
                self.state.user = Some(user.clone());
            }
        }
        let is_muted = self.state.take_muting();
        let result = match command.name {
            "exec" if self.state.in_transaction && command.fits(request) => {
                self.take_exec(is_muted);
                Ok(())
            }
            // These run at once, even inside a transaction.
            "exec" | "multi" | "discard" | "watch" | "quit" | "reset" => {
                self.state.in_transaction &= command.name != "exec";
                action.map(|action| self.run(action, command, request, is_muted))
            }
            _ if self.state.in_transaction => {
                action.and_then(|action| self.queue(action, command, request, is_muted))
            }
            _ => action.map(|action| self.run(action, command, request, is_muted)),
        };
        if let Err(error) = result {
            self.transaction.is_aborted = true;
            self.reply(error.into(), None, is_muted);
        }
        true
    }

    fn run(&mut self, action: Action<'_>, command: &Command, request: Request<'_>, is_muted: bool) {
        if command.name == "multi" && !self.state.in_transaction {
            self.transaction = Transaction::default();
            self.replies.has_refused_read = false;
        }
        let mut change = Change::of(command.name, request);
        match action {
            Action::Reply(reply) => {
                self.reply(reply, change, is_muted);
                // A web page can make a browser send commands, but not without these words.
                if request.word_is(0, "post") || request.word_is(0, "host:") {
                    self.close();
                }
            }
            Action::Guard(key, error) => self.guard(key, error, is_muted),
            Action::Read(read) => self.read(read, is_muted),
            Action::Forward => {
                if let Some(Change::Replies(_)) = change {
                    // The upstream still decides whether the client may use the command.
                    encode_command(&["CLIENT", "REPLY", "ON"], &mut self.to_upstream);
                } else {
                    self.to_upstream.extend_from_slice(request.bytes());
                }
                if let Some(Change::Handshake(handshake)) = &mut change {
                    handshake.credentials = Credentials::of(command, request).map(Arc::new);
                }
                let owed = if let Some(change) = change {
                    Owed::Changing(change)
                } else if command.name == "shutdown" {
                    Owed::Refusal
                } else if Topic::of(command.name.as_bytes()).is_some() {
                    Owed::Confirmations(request.len() - 1)
                } else {
                    Owed::Relayed(1)
                };
                self.replies.owe(owed, is_muted);
            }
        }
    }

    fn guard(&mut self, key: &[u8], error: Error, is_muted: bool) {
        self.transaction.is_aborted = true;
        encode_command(&[b"TYPE", key], &mut self.to_upstream);
        self.replies.owe(Owed::Guarded(error), is_muted);
    }

    fn queue(
        &mut self,
        action: Action<'_>,
        command: &'static Command,
        request: Request<'_>,
        is_muted: bool,
    ) -> Result<(), Error> {
        // With these, EXEC's array may hold more or fewer replies than it says.
        if matches!(command.name, "auth" | "hello" | "client|reply")
            || Topic::of(command.name.as_bytes()).is_some()
        {
            return Err(Error::NotInTransaction(command.name));
        }
        let change = Change::of(command.name, request);
        if change.is_some() || !matches!(action, Action::Forward) {
            self.transaction.reserve(request.bytes().len())?;
        }
        match action {
            Action::Forward => {
                self.transaction.forward(command.may_write(), change);
                self.to_upstream.extend_from_slice(request.bytes());
                self.replies.owe(Owed::Relayed(1), is_muted);
            }
            Action::Reply(reply) => {
                self.transaction.hold(reply, change);
                self.reply(QUEUED, None, is_muted);
            }
            Action::Guard(key, error) => self.guard(key, error, is_muted),
            Action::Read(read) => {
                let commands = self.transaction.hold_read(read)?;
                self.to_upstream.extend_from_slice(commands.bytes());
                match commands.count() {
                    0 => self.reply(QUEUED, None, is_muted),
                    left => self.replies.owe(Owed::Queued { left, refusal: None }, is_muted),
                }
            }
        }
        Ok(())
    }

    fn take_exec(&mut self, is_muted: bool) {
        self.state.in_transaction = false;
        let mut transaction = mem::take(&mut self.transaction);
        if transaction.is_aborted {
            return self.abort(Error::TransactionAborted, is_muted);
        }
        self.reads = transaction.take_reads();
        if self.reads.is_empty() {
            self.execute(transaction, is_muted);
        } else {
            self.readers = Readers::Exec(transaction, is_muted);
        }
    }

    pub(super) fn abort(&mut self, error: Error, is_muted: bool) {
        if self.send_if_linked("DISCARD") {
            self.replies.owe(Owed::Success, true);
        }
        // As a change it holds later commands back, which a failed DISCARD would queue.
        self.reply(error.into(), Some(Change::InTransaction(false)), is_muted);
    }

    pub(super) fn execute(&mut self, transaction: Transaction, is_muted: bool) {
        let is_physical = self.send_if_linked("EXEC");
        let owed = match is_physical && transaction.is_all_forwarded() {
            true => Owed::Relayed(1),
            false => Owed::Exec { transaction, is_physical },
        };
        self.replies.owe(owed, is_muted);
    }

    fn send_if_linked(&mut self, command: &str) -> bool {
        let is_linked = matches!(self.link, Link::Up);
        if is_linked {
            encode_command(&[command], &mut self.to_upstream);
        }
        is_linked
    }
}
