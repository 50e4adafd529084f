//! What a run shows while it is under way.

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use indicatif::{
    HumanCount, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle,
};
use notaql_jobs::{Activity, Observer, Rejection};
use notaql_language::{Diagnostic, Span};

use super::{Job, ScriptFile, Step, is_standard_input};
use crate::output::{complain, counted};

/// All are shown as they come, and this many are also in the summary.
const REJECTIONS_KEPT: usize = 100;

#[derive(Default)]
pub struct Terminal {
    lines: MultiProgress,
    warned: Mutex<BTreeSet<Span>>,
}

/// The line of one step.
pub struct Line {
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

    pub fn line(&self, step: &Step) -> Arc<Line> {
        self.line_for(step.output.location.to_string())
    }

    pub fn line_for(&self, target: String) -> Arc<Line> {
        let style = ProgressStyle::with_template("{spinner} {elapsed}, {msg}");
        let bar = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_finish(ProgressFinish::AndClear);
        let line = Line { bar: self.lines.add(bar), target, rejections: Mutex::default() };
        line.progress(Activity::Reading { pass: 1, records: 0 });
        if !self.lines.is_hidden() {
            line.bar.enable_steady_tick(Duration::from_millis(100));
        }
        line.into()
    }

    /// Each place in the script is warned of once.
    pub fn warn(&self, file: &ScriptFile, warnings: Vec<Diagnostic>) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        for warning in warnings.into_iter().filter(|warning| warned.insert(warning.span)) {
            self.lines.suspend(|| complain(&warning.render_as_warning(&file.name, &file.text)));
        }
    }
}

impl Line {
    pub fn first_rejections(&self) -> Vec<Rejection> {
        self.rejections.lock().unwrap_or_else(PoisonError::into_inner).clone()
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
        self.bar.suspend(|| {
            complain(&format!(
                "rejected: key {} of {}: {}",
                rejection.key, self.target, rejection.cause
            ))
        });
        let mut kept = self.rejections.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() < REJECTIONS_KEPT {
            kept.push(rejection.clone());
        }
    }

    fn note(&self, text: &str) {
        self.bar.suspend(|| complain(&format!("note: {text}")));
    }
}
