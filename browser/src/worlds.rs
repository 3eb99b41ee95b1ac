//! Calling the functions of the `page` folder. They run in an isolated world, where the page's scripts cannot have
//! replaced anything.
//!
//! A world reaches into the frames of its own origin. A frame of another origin is *foreign*, and gets a world of its own.

use chromiumoxide_cdp::cdp::browser_protocol::dom::DescribeNodeParams;
use chromiumoxide_cdp::cdp::browser_protocol::page::CreateIsolatedWorldParams;
use chromiumoxide_cdp::cdp::js_protocol::runtime::{
    CallFunctionOnParams, EvaluateParams, ExecutionContextId, ReleaseObjectParams,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Reply;
use crate::session::{GONE, NAVIGATED, Session, call_on, result_of};

/// Evaluates to the functions that [`Session::helper`] calls.
const HELPERS: &str = concat!(
    "(() => { 'use strict';\n",
    include_str!("page/dom.js"),
    include_str!("page/selectors.js"),
    include_str!("page/read.js"),
    include_str!("page/aim.js"),
    include_str!("page/fields.js"),
    include_str!("page/motion.js"),
    include_str!("page/scrolling.js"),
    "\nreturn { setOuterPath, held, heading, read, lookFor, aim, aimThrough, fill, selectAll, giveFocus,
        fileTarget, render, motion, scrollingParts, restoreScrolling }; })()"
);
/// The most foreign frames that one search, or one reading, enters.
pub(crate) const MAX_FOREIGN_FRAMES: usize = 20;

/// Where a helper runs. The default is the page's main frame.
#[derive(Clone, Debug, Default)]
pub(crate) struct World {
    frame: Option<String>,
    /// The selector of its frame, from the top.
    path: String,
    /// The world around it, and the key by which that holds its frame.
    pub(crate) outer: Option<Box<(World, u64)>>,
}

/// A foreign frame, as a helper names it.
#[derive(Debug, Deserialize)]
pub(crate) struct Foreign {
    pub(crate) key: u64,
    pub(crate) selector: String,
    pub(crate) address: String,
    /// What is left of the selector that led here. Null stands for the focus.
    rest: Option<String>,
}

/// What a helper made of the element that it found.
pub(crate) struct Found {
    pub(crate) world: World,
    /// The element's selector within that world.
    pub(crate) selector: Option<String>,
    pub(crate) value: Value,
}

pub(crate) enum Search {
    Found(Found),
    /// Why there is no such element, in any frame.
    Missing(String),
}

impl World {
    pub(crate) fn of_frame(frame: String) -> Self {
        Self { frame: Some(frame), ..Self::default() }
    }
}

impl Session {
    /// Calls a helper. It refuses by returning `{refusal}`.
    pub(crate) async fn helper(&self, world: &World, name: &str, arguments: Value) -> Reply<Value> {
        let value = result_of(self.call_helper(world, name, &arguments, true).await?, "/result/value")?;
        match value["refusal"].as_str() {
            Some(refusal) => Err(refusal.to_owned()),
            None => Ok(value),
        }
    }

    /// Calls a helper that takes a selector and one more argument, in whichever frame has the element.
    /// With no selector, that is the element with the focus.
    pub(crate) async fn helper_at(&self, name: &str, selector: Option<&str>, more: &Value) -> Reply<Found> {
        match self.search(name, selector, more).await? {
            Search::Found(found) => Ok(found),
            Search::Missing(why) => Err(why),
        }
    }

    /// Like [`Self::helper_at`], for a caller to whom a missing element is no error.
    pub(crate) async fn search(&self, name: &str, selector: Option<&str>, more: &Value) -> Reply<Search> {
        let mut world = World::default();
        let mut selector = selector.map(str::to_owned);
        let mut pending = Vec::new();
        let mut why_missing = None;
        'worlds: for _ in 0..=MAX_FOREIGN_FRAMES {
            let answer = self.call_helper(&world, name, &json!([selector, more]), true).await?;
            let value = result_of(answer, "/result/value")?;
            let Some(refusal) = value["refusal"].as_str() else {
                return Ok(Search::Found(Found { world, selector, value }));
            };
            let refusal = match &*world.path {
                "" => refusal.to_owned(),
                path => format!("in the frame {path}, {refusal}"),
            };
            let Ok(frames) = Vec::<Foreign>::deserialize(&value["frames"]) else { return Err(refusal) };
            if why_missing.is_none() || value["isHidden"] == true {
                why_missing = Some(refusal);
            }
            pending.extend(frames.into_iter().rev().map(|frame| (world.clone(), frame)));
            while let Some((outer, frame)) = pending.pop() {
                if let Ok(inner) = self.enter(&outer, &frame).await {
                    world = inner;
                    selector = frame.rest;
                    continue 'worlds;
                }
            }
            break;
        }
        Ok(Search::Missing(why_missing.unwrap_or_default()))
    }

    /// The world of a foreign frame, with the helpers in it.
    pub(crate) async fn enter(&self, outer: &World, foreign: &Foreign) -> Reply<World> {
        let element = self.held(outer, foreign.key).await?;
        let node = self.call(DescribeNodeParams::builder().object_id(element.clone()).build());
        drop(self.call(ReleaseObjectParams::new(element)));
        let frame = node.await?["node"]["frameId"].as_str().ok_or(NAVIGATED)?.to_owned();
        if !self.state().page.helpers.contains_key(&frame) {
            self.load_helpers(&frame).await?;
        }
        let outer = Some(Box::new((outer.clone(), foreign.key)));
        Ok(World { frame: Some(frame), path: foreign.selector.clone(), outer })
    }

    /// The id of the element that a helper holds under `key`.
    pub(crate) async fn held(&self, world: &World, key: u64) -> Reply {
        let answer = self.call_helper(world, "held", &json!([key]), false).await?;
        Ok(result_of(answer, "/result/objectId")?.as_str().ok_or(NAVIGATED)?.to_owned())
    }

    /// The context of a frame's isolated world.
    pub(crate) async fn isolated_context(&self, frame: &str) -> Reply<ExecutionContextId> {
        let mut world = CreateIsolatedWorldParams::new(frame.to_owned());
        world.world_name = Some("jern".to_owned());
        let context = self.call(world).await?["executionContextId"].as_i64().ok_or(NAVIGATED)?;
        Ok(ExecutionContextId::new(context))
    }

    async fn call_helper(
        &self,
        world: &World,
        name: &str,
        arguments: &Value,
        by_value: bool,
    ) -> Reply<Value> {
        let path = Value::from(world.path.as_str());
        let function =
            format!("function () {{ this.setOuterPath({path}); return this.{name}(...{arguments}); }}");
        let call = |helpers: &str| {
            self.call(CallFunctionOnParams { return_by_value: Some(by_value), ..call_on(helpers, &function) })
        };
        let frame = world.frame.clone().unwrap_or_else(|| self.state().page.target.clone());
        let known = self.state().page.helpers.get(&frame).cloned();
        if let Some(helpers) = known {
            match call(&helpers).await {
                Err(error) if GONE.iter().any(|sign| error.contains(sign)) => {}
                answer => return answer,
            }
        }
        call(&self.load_helpers(&frame).await?).await
    }

    /// Loads the helpers, and returns their object's id. A context's id would not do: another document may reuse it.
    async fn load_helpers(&self, frame: &str) -> Reply {
        let mut load = EvaluateParams::new(HELPERS);
        load.context_id = Some(self.isolated_context(frame).await?);
        let id = result_of(self.call(load).await?, "/result/objectId")?.as_str().ok_or(NAVIGATED)?.to_owned();
        self.state().page.helpers.insert(frame.to_owned(), id.clone());
        Ok(id)
    }
}
