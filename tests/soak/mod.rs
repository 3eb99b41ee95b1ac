//! Many short attempts, several at once, on one cache and one set of layers, with seeded signals and kills.

mod attempt;
mod remains;

use std::collections::{BTreeMap, VecDeque};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use self::attempt::{Attempt, Moment};
use self::remains::Remains;
use crate::harness::*;

const AT_ONCE: usize = 5;
const PATIENCE: Duration = Duration::from_secs(600);

mod slow {
    use super::*;

    #[test]
    fn as_the_suites_user() {
        soak(&World::new());
    }

    #[test]
    fn as_an_ordinary_user() {
        soak(&World::of_ordinary_user());
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn soak(world: &World) {
    attempt::make_repository(world);
    let attempts = Attempt::draw(setting("SOAK_ATTEMPTS", 500) as usize, setting("SOAK_SEED", 1));
    let mut remains = Remains::of(world);
    let ended = run_all(world, attempts, &mut remains);

    // Only a later run clears a killed one away, and it waits a minute for one that may just be starting.
    world.write("other/a.txt", "one\n");
    remains.wait_until_none(|| _ = world.sh_with(json!({"repo": {"source": "other"}}), "true").ok());

    let mut faults = Vec::new();
    let mut tally = BTreeMap::<_, usize>::new();
    for (attempt, run) in &ended {
        if let Err(fault) = attempt.check(world, run) {
            faults.push(format!("{attempt:?}: {fault}\n{}", run.stderr));
        }
        *tally.entry(attempt.summary(run)).or_default() += 1;
    }
    println!("{tally:#?}");
    assert!(faults.is_empty(), "{} attempts went wrong:\n{}", faults.len(), faults.join("\n"));
}

/// An attempt that has started.
struct Live {
    attempt: Attempt,
    running: Running,
    began: Instant,
    unsent: VecDeque<Signal>,
    next_signal_at: Option<Instant>,
}

fn run_all(world: &World, attempts: Vec<Attempt>, remains: &mut Remains) -> Vec<(Attempt, Run)> {
    // Beforehand, since making a command hands the world's files to its user.
    let mut waiting: VecDeque<(Command, Attempt)> =
        attempts.into_iter().map(|attempt| (attempt.command(world), attempt)).collect();
    let mut live: Vec<Live> = Vec::new();
    let mut ended = Vec::new();
    let mut usual_time = Duration::from_secs(1);
    while !waiting.is_empty() || !live.is_empty() {
        if live.len() < AT_ONCE
            && let Some((mut command, attempt)) = waiting.pop_front()
        {
            let running = world.launch(&mut command, &attempt.out());
            let unsent = attempt.signals.iter().copied().collect();
            live.push(Live { attempt, running, began: Instant::now(), unsent, next_signal_at: None });
        }
        remains.note_scratch_folders();
        for over in live.extract_if(.., |each| each.running.has_ended()) {
            if over.attempt.signals.is_empty() {
                usual_time = over.began.elapsed();
            }
            ended.push((over.attempt, over.running.wait()));
        }
        for each in &mut live {
            assert!(each.began.elapsed() < PATIENCE, "{:?} does not end", each.attempt);
            each.signal_if_due(world, usual_time, remains);
        }
        std::thread::sleep(Duration::from_millis(3));
    }
    ended
}

impl Live {
    fn signal_if_due(&mut self, world: &World, usual_time: Duration, remains: &mut Remains) {
        if self.unsent.is_empty() {
            return;
        }
        if self.next_signal_at.is_none() {
            let has_come = match self.attempt.moment {
                Moment::Share(share) => self.began.elapsed() >= usual_time.mul_f64(share),
                Moment::Saving => {
                    remains.has_a_file_of_the_cache_open(&self.running) || self.attempt.has_written(world)
                }
                Moment::AtWork => self.attempt.has_written(world),
            };
            if !has_come {
                return;
            }
            if self.attempt.moment == Moment::AtWork {
                remains.check_that_a_live_attempt_shows();
            }
        }
        if self.next_signal_at.is_none_or(|due| due <= Instant::now()) {
            self.running.signal(self.unsent.pop_front().unwrap());
            self.next_signal_at = Some(Instant::now() + usual_time.mul_f64(self.attempt.pause));
        }
    }
}
