//! What `make fuzz` asks of this crate's private parsers. Each function panics if its rule does not hold.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use serde_json::Value;

use crate::meter::Meter;
use crate::relay::whole_lines;
use crate::request::ModelRequest;
use crate::route::Route;
use crate::sse::Events;
use crate::{Bill, Config, Prices};

const ROUTES: [Route; 3] = [Route::Messages, Route::Responses, Route::Chat];
const MODEL: &str = "claude-sonnet-4-5";

static PRICES: LazyLock<Prices> = LazyLock::new(|| Prices::new(Default::default()).unwrap());
static CONFIG: LazyLock<Config> = LazyLock::new(|| Config {
    url: String::new(),
    key: Box::new(|| Box::pin(async { Ok(None) })),
    stand_in: String::new(),
    model: Some(MODEL.to_owned()),
    cap: 0,
    allows_provider_tools: false,
    connector: Arc::default(),
});

/// A stream's bill does not depend on how its bytes arrive, and any bill can be counted and priced.
pub fn model_reply(stream: &[u8], piece: usize) {
    for route in ROUTES {
        let bill = bill_of(route, [stream]);
        assert_eq!(format!("{bill:?}"), format!("{:?}", bill_of(route, stream.chunks(piece))));
        bill.usage().map(|usage| usage.counted());
        PRICES.cost(MODEL, &bill);
    }
}

fn bill_of<'a>(route: Route, pieces: impl IntoIterator<Item = &'a [u8]>) -> Bill {
    let mut meter = Meter::new(route);
    let mut events = Events::default();
    let mut partial = Vec::new();
    for piece in pieces {
        events.read(&whole_lines(&mut partial, piece).into(), |data| meter.read(data));
    }
    events.read(&Bytes::from(partial), |data| meter.read(data));
    events.end(|data| meter.read(data));
    meter.bill()
}

/// What is sent on is what was judged: it names the pinned model, and passes again as it is.
pub fn model_request(bytes: &[u8]) {
    for route in ROUTES {
        let Ok(request) = ModelRequest::read(route, bytes.to_vec(), &CONFIG) else { continue };
        request.worst_case();
        let sent: Value = serde_json::from_slice(&request.bytes).unwrap();
        assert_eq!(sent, request.json);
        assert_eq!(sent["model"], MODEL);
        let again = ModelRequest::read(route, request.bytes.to_vec(), &CONFIG).ok().unwrap();
        assert_eq!(again.bytes, request.bytes);
    }
}
