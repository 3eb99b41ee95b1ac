//! A run of a check that is to be made: of what, on which tree, and why.

use std::sync::Mutex;

use jern_worktree::Checkpoint;

use crate::plan::Criterion;
use crate::support::lock;
use crate::tools::Tools;

/// What one check checks.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// The result of an inferred command is reported, and changes no outcome.
    Tests {
        command: &'a str,
        is_inferred: bool,
    },
    Criterion(&'a Criterion),
}

/// Why a check is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// On what will be published. Only this run's failure is the attempt's.
    Published,
    Before,
    NewOnOld,
    OldOnNew,
    /// A repeat, to rule out chance. It has its number, and whether it has the change.
    Again(u64, bool),
}

/// A run that is to be made.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    /// The check's place among all, from 1.
    pub(super) number: usize,
    pub(super) subject: Subject<'a>,
    pub(super) on: &'a Checkpoint,
    pub(super) occasion: Occasion,
    /// The agent's round whose work it checks, from 0.
    pub(super) round: u32,
    /// Gets the output of a run on the published tree that fails.
    pub(super) output: &'a Mutex<String>,
}

impl Subject<'_> {
    pub(super) fn name(self) -> String {
        match self {
            Self::Tests { is_inferred: false, .. } => "test_command".to_owned(),
            Self::Tests { is_inferred: true, .. } => "inferred tests".to_owned(),
            Self::Criterion(criterion) => criterion.name.clone(),
        }
    }
}

impl Trial<'_> {
    /// What the trace and the console call it.
    pub(super) fn name(self) -> String {
        let occasion = match self.occasion {
            Occasion::Published => "",
            Occasion::Before => ", on the starting tree",
            Occasion::NewOnOld => ", with the new tests over the starting code",
            Occasion::OldOnNew => ", with the starting tests over the new code",
            Occasion::Again(_, false) => ", again without the change",
            Occasion::Again(_, true) => ", again with the change",
        };
        self.subject.name() + occasion
    }

    /// How the names of its pictures begin.
    pub(super) fn prefix(self) -> String {
        let number = self.number;
        let name = match self.occasion {
            Occasion::Published => format!("check{number}-"),
            Occasion::Before | Occasion::NewOnOld | Occasion::OldOnNew => format!("check{number}-before-"),
            Occasion::Again(count, false) => format!("check{number}-before{}-", count + 1),
            Occasion::Again(count, true) => format!("check{number}-after{}-", count + 1),
        };
        if self.round == 0 { name } else { format!("repair{}-{name}", self.round) }
    }

    /// Shows the operator the end of a failure's output. One that proof looks for is no news.
    pub(super) fn show_failure(self, tools: &Tools, output: &str) {
        if self.occasion == Occasion::Published {
            tools.recorder.console.end_of(output);
            output.clone_into(&mut lock(self.output));
        }
    }
}
