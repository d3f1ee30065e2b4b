//! A route of the API. Its description is read off its handler's signature, so the two cannot drift apart.

use axum::extract::{Path, Query, Request, State};
use axum::handler::Handler;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::{self, MethodRouter};
use axum::{Extension, Json, Router};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::protocol::dispatcher::Client;

pub struct Route<S = ()> {
    pub method: &'static str,
    pub path: &'static str,
    summary: &'static str,
    handler: MethodRouter<S>,
    /// Run only when the description is asked for.
    parts: Vec<fn(&mut Operation)>,
}

macro_rules! methods {
    ($($method:ident)*) => {$(
        pub fn $method<H: Handler<T, S> + Signature<T>, T: 'static>(
            path: &'static str,
            summary: &'static str,
            handler: H,
        ) -> Self {
            let (method, handler) = (stringify!($method), routing::$method(handler));
            Self { method, path, summary, handler, parts: vec![H::describe] }
        }
    )*};
}

impl<S: Clone + Send + Sync + 'static> Route<S> {
    methods!(get post patch delete);

    /// Adds what a signature cannot tell, as when the handler returns a bare `Response`.
    pub fn with(mut self, part: fn(&mut Operation)) -> Self {
        self.parts.push(part);
        self
    }

    pub fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let words = self.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let id = words.fold(self.method.to_owned(), |id, word| format!("{id}_{word}"));
        let mut operation = Operation { schemas, value: json!({ "operationId": id, "summary": self.summary }) };
        self.parts.iter().for_each(|part| part(&mut operation));
        operation.value
    }
}

pub fn mount<S: Clone + Send + Sync + 'static>(routes: Vec<Route<S>>) -> Router<S> {
    routes.into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler))
}

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

/// OpenAPI's description of one route.
pub struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    pub value: Value,
}

impl Operation<'_> {
    pub fn takes<T: JsonSchema>(&mut self, media: &str) {
        let schema = self.schemas.subschema_for::<T>();
        self.value["requestBody"] = json!({ "required": true, "content": { media: { "schema": schema } } });
    }

    pub fn gives<T: JsonSchema>(&mut self, status: &str, media: &str) {
        let response = &mut self.value["responses"][status];
        response["description"] = if status.starts_with('2') { "Success" } else { "Why not" }.into();
        response["content"][media]["schema"] = self.schemas.subschema_for::<T>().into();
    }

    /// One for each field.
    fn parameters<T: JsonSchema>(&mut self, place: &str) {
        let fields = T::json_schema(self.schemas).to_value();
        let mut all = self.value["parameters"].as_array().cloned().unwrap_or_default();
        for (name, schema) in fields["properties"].as_object().into_iter().flatten() {
            let required = fields["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            all.push(json!({ "name": name, "in": place, "required": required, "schema": schema }));
        }
        self.value["parameters"] = all.into();
    }
}

/// What a handler takes.
pub trait Input {
    fn describe(_: &mut Operation) {}
}

impl<S> Input for State<S> {}
impl<T> Input for Extension<T> {}
impl Input for Client {}
impl Input for HeaderMap {}
impl Input for Request {}

impl<T: JsonSchema> Input for Path<T> {
    fn describe(operation: &mut Operation) {
        operation.parameters::<T>("path");
    }
}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation) {
        operation.parameters::<T>("query");
    }
}

impl<T: JsonSchema> Input for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.takes::<T>(JSON);
    }
}

/// What a handler returns.
pub trait Output {
    fn describe(_: &mut Operation) {}
}

impl Output for Response {}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.gives::<T>("200", JSON);
    }
}

impl<T: Output, E> Output for Result<T, E> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

/// `T` is as in axum's `Handler`: a marker, then the extractors.
pub trait Signature<T> {
    fn describe(operation: &mut Operation);
}

macro_rules! signature {
    ($($input:ident)*) => {
        impl<F: FnOnce($($input),*) -> R, R: Future<Output: Output>, M, $($input: Input),*> Signature<(M, $($input),*)>
            for F
        {
            fn describe(operation: &mut Operation) {
                $($input::describe(operation);)*
                <R::Output as Output>::describe(operation);
            }
        }
    };
}

signature!();
signature!(A);
signature!(A B);
signature!(A B C);
signature!(A B C D);
