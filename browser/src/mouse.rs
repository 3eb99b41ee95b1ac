//! Clicking, hovering and dragging, with the events that a person's hand would cause.

use std::time::Duration;

use chromiumoxide_cdp::cdp::browser_protocol::input::DispatchMouseEventType::{
    self, MouseMoved, MousePressed, MouseReleased,
};
use chromiumoxide_cdp::cdp::browser_protocol::input::{DispatchMouseEventParams, MouseButton};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::session::Session;
use crate::worlds::{Found, World};
use crate::{Answer, Gesture, Reply};

/// A page takes a press for a drag only once the mouse has gone this many pixels.
const DRAG_THRESHOLD: f64 = 12.0;
const DRAG_STEPS: u32 = 8;
/// Sortable lists follow a drag on timers. The mouse rests this long at each end, so that they keep up.
const DRAG_REST: Duration = Duration::from_millis(200);
/// A list puts what is dropped before or after an item, by the side of its middle. So go this many pixels past that.
const OVERSHOOT: f64 = 2.0;

/// A place in a viewport.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Point {
    x: f64,
    y: f64,
}

impl Session {
    pub(crate) async fn click(&self, selector: &str, gesture: &Gesture, answer: Answer) -> Reply {
        self.begin_action();
        self.state().answer = answer;
        match gesture {
            Gesture::Click => {
                self.record_action("click", selector, None);
                self.click_at(self.aim(selector, "click").await?).await?;
            }
            Gesture::Double => {
                self.record_action("double", selector, None);
                let point = self.aim(selector, "click").await?;
                let clicks = [1, 2].into_iter().flat_map(|count| point.click(MouseButton::Left, count));
                self.dispatch([point.moved()].into_iter().chain(clicks).collect::<Vec<_>>()).await?;
            }
            Gesture::Right => {
                self.record_action("right", selector, None);
                let point = self.aim(selector, "click").await?;
                let [down, up] = point.click(MouseButton::Right, 1);
                self.dispatch([point.moved(), down, up]).await?;
            }
            Gesture::Hover => {
                self.record_action("hover", selector, None);
                self.dispatch([self.aim(selector, "hover").await?.moved()]).await?;
            }
            Gesture::Drag { to } => {
                self.record_action("drag", selector, Some(to));
                self.drag(selector, to).await?;
            }
        }
        self.settle().await?;
        self.read_back().await
    }

    pub(crate) async fn click_at(&self, point: Point) -> Reply<()> {
        let [down, up] = point.click(MouseButton::Left, 1);
        self.dispatch([point.moved(), down, up]).await
    }

    /// Brings an element into view, and returns where it is. `purpose` is as `page/aim.js` takes it.
    pub(crate) async fn aim(&self, selector: &str, purpose: &str) -> Reply<Point> {
        let found = self.helper_at("aim", Some(selector), &json!({"purpose": purpose})).await?;
        self.point_for(&found, purpose).await
    }

    /// Where to click a field that a helper has aimed at.
    pub(crate) async fn point_on_screen(&self, field: &Found) -> Reply<Point> {
        self.point_for(field, "click").await
    }

    async fn point_for(&self, found: &Found, purpose: &str) -> Reply<Point> {
        if found.world.outer.is_none() {
            return Point::of(&found.value);
        }
        let mut point = self.through_frames(&found.world, &found.value, purpose).await;
        if point.is_err() {
            // It is in view within its frame, but that part of the frame is not.
            let how = json!({"purpose": purpose, "mustScroll": true});
            let inner = self.helper(&found.world, "aim", json!([found.selector, how])).await?;
            point = self.through_frames(&found.world, &inner, purpose).await;
        }
        // A foreign frame that was out of view takes no input until it has been drawn.
        self.draw().await?;
        point
    }

    async fn through_frames(&self, mut world: &World, point: &Value, purpose: &str) -> Reply<Point> {
        let mut point = Point::of(point)?;
        while let Some((outer, key)) = world.outer.as_deref() {
            point = Point::of(&self.helper(outer, "aimThrough", json!([key, point, purpose])).await?)?;
            world = outer;
        }
        Ok(point)
    }

    async fn drag(&self, from: &str, to: &str) -> Reply<()> {
        // A drop zone may be shown only during a drag, so here it need only exist.
        self.helper_at("lookFor", Some(to), &json!({"mayBeHidden": true})).await?;
        let start = self.aim(from, "click").await?;
        let [down, _] = start.click(MouseButton::Left, 1);
        self.dispatch([start.moved(), down]).await?;
        let end = self.carry(start, to).await;
        let [_, up] = end.as_ref().unwrap_or(&start).click(MouseButton::Left, 1);
        self.dispatch([up]).await?;
        end.map(drop)
    }

    /// Takes the mouse to an element with its button down, and returns where it has come to rest.
    async fn carry(&self, start: Point, to: &str) -> Reply<Point> {
        sleep(DRAG_REST).await;
        let lifted = Point { x: start.x + DRAG_THRESHOLD, ..start };
        self.glide(start, lifted, 2).await?;
        self.draw().await?;
        let middle = self.aim(to, "drop").await?;
        let past = |from: f64, to: f64| to + (to - from).clamp(-OVERSHOOT, OVERSHOOT);
        let end = Point { x: past(start.x, middle.x), y: past(start.y, middle.y) };
        self.glide(lifted, end, DRAG_STEPS).await?;
        sleep(DRAG_REST).await;
        // The first move over an element only enters it. It takes a drop after the second.
        self.glide(end, end, 1).await?;
        Ok(end)
    }

    async fn glide(&self, from: Point, to: Point, steps: u32) -> Reply<()> {
        for step in 1..=steps {
            let share = f64::from(step) / f64::from(steps);
            let point = Point { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
            self.dispatch([point.event(MouseMoved, MouseButton::Left, 1, 0)]).await?;
        }
        Ok(())
    }
}

impl Point {
    fn of(value: &Value) -> Reply<Self> {
        Self::deserialize(value).map_err(|_| "the element has no place to click".to_owned())
    }

    fn moved(self) -> DispatchMouseEventParams {
        self.event(MouseMoved, MouseButton::None, 0, 0)
    }

    /// A button going down, and then up, for the `count`th time in a row.
    fn click(self, button: MouseButton, count: i64) -> [DispatchMouseEventParams; 2] {
        let held = if button == MouseButton::Right { 2 } else { 1 };
        [self.event(MousePressed, button.clone(), held, count), self.event(MouseReleased, button, 0, count)]
    }

    fn event(
        self,
        kind: DispatchMouseEventType,
        button: MouseButton,
        held: i64,
        count: i64,
    ) -> DispatchMouseEventParams {
        DispatchMouseEventParams {
            button: Some(button),
            buttons: Some(held),
            click_count: Some(count),
            ..DispatchMouseEventParams::new(kind, self.x, self.y)
        }
    }
}
