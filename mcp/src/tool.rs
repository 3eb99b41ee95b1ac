//! What a tool is: its name, its arguments, how policy judges a call, and what the call does.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jern_policy::json::{self, Mismatch};
use jern_policy::{Decision, Denial, Policy};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Unresolved;
use crate::context::Context;

/// What a call comes to. Both sides are words for the agent.
pub(crate) type Answer = Result<String, String>;

/// An allowed call. It does nothing until it is awaited.
pub(crate) type Work = BoxFuture<'static, Answer>;

/// A call whose arguments have been read, and that has yet to be judged.
type Call = Box<dyn FnOnce(Arc<Context>) -> BoxFuture<'static, Result<Work, Obstacle>> + Send>;
type Parser = Box<dyn Fn(&Value) -> Result<Call, Mismatch> + Send + Sync>;

pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) effect: Effect,
    /// Another tool, whose grants and denials apply to this one too. Policy need not know this one's name.
    pub(crate) granted_with: Option<&'static str>,
    /// Whether each call is granted by the rules for its `command`, rather than by the tool's name.
    pub(crate) granted_by_command: bool,
    /// The argument that a bare string stands for in `policy_check`.
    pub(crate) subject: &'static str,
    /// For `policy_check`: what a call would be refused for later, even if its input is only partial.
    pub(crate) foresee: fn(&Context, &Value) -> Result<(), Denial>,
    pub(crate) schema: fn() -> Map<String, Value>,
    pub(crate) parser: Parser,
}

/// What a call can do, as a client is told. It may decide by this what to run at once, or to ask about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It changes nothing, and stays within the attempt.
    Reads,
    /// It changes nothing, and may reach other hosts or people.
    ReadsOutside,
    /// It makes something within the attempt, and loses nothing.
    Adds,
    /// It may overwrite, delete or end something within the attempt.
    Changes,
    /// It runs code, which may do all of these.
    Anything,
}

/// Why a call is not made.
pub(crate) enum Obstacle {
    Denied(Denial),
    /// Policy has nothing against it, but it cannot be done.
    Unfit(String),
}

impl Tool {
    /// A tool that may be called with any arguments, once it is granted. The model reads the doc comments
    /// of the fields of `A`.
    pub(crate) fn new<A, R>(
        name: &'static str,
        description: &'static str,
        run: impl Fn(Arc<Context>, A) -> R + Copy + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        R: Future<Output = Answer> + Send,
    {
        Self::judged(name, description, async |_, arguments| Ok(arguments), run)
    }

    /// A tool whose arguments go to `judge` first, and `run` gets what that returns. `judge` must change
    /// nothing: it comes before the decision is recorded, and `policy_check` calls it too.
    pub(crate) fn judged<A, J, T, R>(
        name: &'static str,
        description: &'static str,
        judge: impl Fn(Arc<Context>, A) -> J + Copy + Send + Sync + 'static,
        run: impl Fn(Arc<Context>, T) -> R + Copy + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        J: Future<Output = Result<T, Obstacle>> + Send,
        T: Send + 'static,
        R: Future<Output = Answer> + Send,
    {
        let call = move |context: Arc<Context>, arguments| async move {
            let allowed = judge(context.clone(), arguments).await?;
            Ok(async move { run(context, allowed).await }.boxed())
        };
        let parser: Parser = Box::new(move |input| {
            let arguments = json::from_value(input)?;
            Ok(Box::new(move |context| call(context, arguments).boxed()))
        });
        Self {
            name,
            description,
            effect: Effect::Anything,
            granted_with: None,
            granted_by_command: false,
            subject: "path",
            foresee: |_, _| Ok(()),
            schema: schema::<A>,
            parser,
        }
    }

    /// For a tool that cannot do just anything.
    pub(crate) fn that(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    /// May it be called with `input`? With null, may it be called at all?
    pub(crate) fn grant(&self, policy: &Policy, input: &Value) -> Decision {
        // Without a command that is a string, the call fails to parse, and runs nothing.
        match (input["command"].as_str(), self.granted_with) {
            (Some(command), _) if self.granted_by_command => policy.command(command),
            (_, Some(other)) => policy.tool_with(self.name, other),
            (_, None) => policy.tool(self.name),
        }
    }

    pub(crate) fn parse(&self, input: &Value) -> Result<Call, String> {
        let nothing = Value::Object(Map::new());
        (self.parser)(if input.is_null() { &nothing } else { input })
            .map_err(|fault| format!("bad arguments for {}: {fault}", self.name))
    }
}

/// The plainest schema, since providers differ in what more they accept.
fn schema<A: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft07().with(|settings| settings.meta_schema = None);
    let schema = settings.into_generator().into_root_schema_for::<A>();
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.remove("title");
    let properties = schema.entry("properties").or_insert_with(|| Map::new().into()).as_object_mut();
    for property in properties.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        property.remove("format");
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".to_owned(), first);
        }
    }
    schema
}

impl From<Denial> for Obstacle {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<Unresolved> for Obstacle {
    fn from(unresolved: Unresolved) -> Self {
        match unresolved {
            Unresolved::Forbidden(why) => Self::Denied(Denial::by_runner(why)),
            Unresolved::Broken(why) => Self::Unfit(why),
        }
    }
}
