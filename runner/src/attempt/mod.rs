//! One attempt, from its plan to its receipt. Each phase has a file, and [`conduct`] calls them in order.

mod cache;
mod check;
mod checkpoints;
mod criterion;
mod deliver;
mod ending;
mod feedback;
mod finish;
mod install;
mod other_work;
mod patches;
mod prepare;
mod prove;
mod replay;
mod rescue;
mod resume;
mod set_up;
mod trial;
mod verify;
mod work;

use std::sync::Arc;
use std::time::Instant;

use jern_evidence::Receipt;

use self::checkpoints::Checkpoints;
use self::deliver::deliver;
use self::ending::Ending;
use self::finish::{finish, record_published_tree};
use self::prepare::{Start, prepare};
use self::prove::leave_unchecked;
pub(crate) use self::replay::Recorded;
use self::set_up::set_up;
use self::verify::{Verified, verify};
use self::work::Round;
use crate::confine::Confiner;
use crate::fault::Fault;
use crate::plan::Plan;
use crate::publish::Publisher;
use crate::record::console::{self, Console};

pub(crate) struct Finished {
    pub(crate) receipt: Receipt,
    pub(crate) is_delivered: bool,
    /// Dropping this removes the work tree, which the receipt need not wait for.
    _confiner: Arc<Confiner>,
}

/// Runs an attempt. An error means that nothing ran, or that the receipt or its signature could not be written.
pub(crate) async fn run(plan: Plan) -> Result<Finished, Fault> {
    console::name_run(&plan.run_id);
    let console = Console::start()?;
    let finished = console.showing_status(conduct(plan.into(), console.clone())).await;
    console.flush().await;
    finished
}

/// Runs the checks of `plan` on an earlier attempt's change.
pub(crate) async fn replay(plan: Plan, recorded: Recorded) -> Result<Finished, Fault> {
    console::name_run(&plan.run_id);
    let console = Console::start()?;
    let finished = replay::conduct(plan.into(), console.clone(), recorded).await;
    console.flush().await;
    finished
}

/// Every way of ending goes down this one path: seal, save, push, receipt, upload.
async fn conduct(plan: Arc<Plan>, console: Arc<Console>) -> Result<Finished, Fault> {
    let began = Instant::now();
    let Start { kit, mut tree, starting_point, mut worker, carried, rescue_note, base, signing_key } =
        prepare(plan.clone(), console).await?;
    let confiner = kit.confiner.clone();
    let mut ending = Ending::default();

    let prepared = ending.note(set_up(&kit, &mut tree).await);
    if let Some(carried) = &carried {
        ending.note(tokio::task::block_in_place(|| tree.carry(carried)).map_err(Fault::from));
    }
    let tree = Arc::new(tree);
    let publisher = plan
        .publish
        .clone()
        .zip(base)
        .map(|(target, base)| Publisher::new(&confiner, target, base, tree.clone()));
    let checkpoints = Checkpoints::new(&kit, tree.clone(), publisher.as_ref());

    let mut feedback: Option<String> = None;
    let mut number = 0;
    let frozen = loop {
        if let Some(prepared) = &prepared
            && ending.note(checkpoints.thaw().await.and(rescue_note.leave(&confiner.scratch))).is_some()
            && ending.is_faultless()
        {
            let round =
                Round { number, kit: &kit, prepared, tree: &tree, checkpoints: &checkpoints, feedback };
            ending.extend(worker.work(round).await);
        }
        if !confiner.recorder.has_anything_run()
            && let Some(refusal) = ending.take_refusal()
        {
            confiner.recorder.folder.release();
            return Err(refusal);
        }

        let Some(frozen) = checkpoints.freeze(&mut ending).await else { break None };
        ending.extend(checkpoints.over_radius(&frozen));
        record_published_tree(&confiner.recorder, &tree, &starting_point, &frozen);
        let Some(prepared) = prepared.as_ref().filter(|_| !ending.is_cut_short()) else {
            leave_unchecked(&confiner);
            break Some(frozen);
        };
        let may_repair = number < plan.limits.repairs && ending.is_faultless();
        match verify(&kit, prepared, &tree, &frozen, number, may_repair).await {
            Verified::SentBack(words) => feedback = Some(words),
            Verified::Done(faults) => {
                ending.extend(faults);
                break Some(frozen);
            }
        }
        number += 1;
    };
    if let Some((publisher, frozen)) = publisher.as_ref().zip(frozen.as_ref()) {
        ending.note(publisher.push_finally(frozen).await);
    }
    ending.extend(worker.dismiss().await);
    let receipt = finish(&confiner, ending, frozen.as_ref(), began, signing_key.as_ref())?;
    let is_delivered = deliver(&confiner, publisher.as_ref().zip(frozen.as_ref()), &receipt).await;
    Ok(Finished { receipt, is_delivered, _confiner: confiner })
}
