//! What a run shows while it is under way.

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    sync::{Arc, Mutex},
    time::Duration,
};

use indicatif::{
    HumanCount, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle,
    WeakProgressBar,
};
use notaql_jobs::{Activity, Observer, Rejection};
use notaql_language::{Diagnostic, Span};

use super::{Job, ScriptFile, Step, is_standard_input};
use crate::{
    lock,
    output::{complain, counted},
};

/// All are shown as they come, and this many are also in the summary.
const REJECTIONS_KEPT: usize = 100;

const MESSAGES_KEPT: usize = 200;

/// All its clones are the same one.
#[derive(Clone, Default)]
pub struct Terminal {
    lines: MultiProgress,
    warned: Arc<Mutex<BTreeSet<Span>>>,
    /// It takes the place of standard error, which in a gateway is the log.
    transcript: Option<Arc<Mutex<Transcript>>>,
}

#[derive(Default)]
struct Transcript {
    bars: Vec<WeakProgressBar>,
    messages: Vec<String>,
}

/// The line of one step.
pub struct Line {
    terminal: Terminal,
    bar: ProgressBar,
    target: String,
    rejections: Mutex<Vec<Rejection>>,
}

impl Terminal {
    /// It draws only on a terminal, and only on one that carries no data.
    pub fn new(job: &Job) -> Self {
        let (terminal, mut paths) =
            (Self::default(), job.script.inputs().iter().filter_map(|it| it.location.path()));
        if job.steps.iter().any(Step::is_standard_output) && io::stdout().is_terminal()
            || paths.any(is_standard_input) && io::stdin().is_terminal()
        {
            terminal.lines.set_draw_target(ProgressDrawTarget::hidden());
        }
        terminal
    }

    /// It shows nothing, and keeps what it would show.
    pub fn transcribing() -> Self {
        let lines = MultiProgress::with_draw_target(ProgressDrawTarget::hidden());
        Self { lines, transcript: Some(Arc::default()), ..Self::default() }
    }

    /// The lines of the steps under way, and the first messages.
    pub fn transcript(&self) -> (Vec<String>, Vec<String>) {
        let Some(transcript) = self.transcript.as_deref().map(lock) else {
            return Default::default();
        };
        let bars = transcript.bars.iter().filter_map(WeakProgressBar::upgrade);
        (bars.map(|bar| bar.message()).collect(), transcript.messages.clone())
    }

    pub fn say(&self, message: &str) {
        match self.transcript.as_deref().map(lock) {
            Some(mut it) if it.messages.len() < MESSAGES_KEPT => it.messages.push(message.into()),
            Some(_) => {}
            None => self.lines.suspend(|| complain(message)),
        }
    }

    pub fn line(&self, step: &Step) -> Arc<Line> {
        self.line_for(step.reach().to_string())
    }

    pub fn line_for(&self, target: String) -> Arc<Line> {
        let style = ProgressStyle::with_template("{spinner} {elapsed}, {msg}");
        let bar = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_finish(ProgressFinish::AndClear);
        let (terminal, bar) = (self.clone(), self.lines.add(bar));
        self.transcript.iter().for_each(|it| lock(it).bars.push(bar.downgrade()));
        let line = Line { terminal, bar, target, rejections: Mutex::default() };
        line.progress(Activity::Reading { pass: 1, records: 0 });
        if !self.lines.is_hidden() {
            line.bar.enable_steady_tick(Duration::from_millis(100));
        }
        line.into()
    }

    /// Each place in the script is warned of once.
    pub fn warn(&self, file: &ScriptFile, warnings: Vec<Diagnostic>) {
        let mut warned = lock(&self.warned);
        for warning in warnings.into_iter().filter(|warning| warned.insert(warning.span)) {
            self.say(&warning.render_as_warning(&file.name, &file.text));
        }
    }
}

impl Line {
    pub fn first_rejections(&self) -> Vec<Rejection> {
        lock(&self.rejections).clone()
    }
}

impl Observer for Line {
    fn progress(&self, activity: Activity) {
        let in_pass = |pass: u64| if pass > 1 { format!(" in pass {pass}") } else { String::new() };
        let text = match activity {
            Activity::Reading { pass, records } => counted(records, "record") + &in_pass(pass),
            Activity::Writing { pass, records, of } => format!(
                "{} of {} written{}",
                HumanCount(records),
                counted(of, "record"),
                in_pass(pass)
            ),
            Activity::InServer => "inside the server".into(),
            Activity::Following { records } => {
                format!("following, {} so far", counted(records, "record"))
            }
        };
        self.bar.set_message(format!("{text}: {}", self.target));
    }

    fn rejected(&self, rejection: &Rejection) {
        let Rejection { key, cause } = rejection;
        self.terminal.say(&format!("rejected: key {key} of {}: {cause}", self.target));
        let mut kept = lock(&self.rejections);
        if kept.len() < REJECTIONS_KEPT {
            kept.push(rejection.clone());
        }
    }

    fn note(&self, text: &str) {
        self.terminal.say(&format!("note: {text}"));
    }
}
