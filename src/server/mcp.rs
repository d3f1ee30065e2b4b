//! The agent as an MCP server: its tools and its memory, under the policy of the owner's chat.

use std::sync::Arc;

use axum::http::request::Parts;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::protocol::command::{Command, ToolCommand};
use crate::protocol::dispatcher::Client;
use crate::protocol::view::{Failure, Response, ToolView};

/// These steer a run, and a client's call is a run of one step.
const RUN_ONLY: [&str; 3] = ["finish", "load_tools", "ask_human"];

type Dispatch = dyn Fn(Command) -> BoxFuture<'static, Result<Response, Failure>> + Send + Sync;

/// Over HTTP it has no way to dispatch of its own: each request brings its [`Client`].
#[derive(Clone)]
pub struct Mcp(Option<Arc<Dispatch>>);

impl Mcp {
    pub fn new<F>(dispatch: impl Fn(Command) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Response, Failure>> + Send + 'static,
    {
        Self(Some(Arc::new(move |command| dispatch(command).boxed())))
    }

    async fn dispatch(&self, context: &RequestContext<RoleServer>, command: Command) -> Result<Response, Failure> {
        if let Some(dispatch) = &self.0 {
            return dispatch(command).await;
        }
        let client = context.extensions.get::<Parts>().and_then(|request| request.extensions.get::<Client>());
        client.ok_or_else(|| Failure::forbidden("nobody is signed in"))?.dispatch(command).await
    }

    /// Until the client closes standard input.
    pub async fn serve_stdio(self) -> anyhow::Result<()> {
        self.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    }
}

/// Without sessions, so that nothing is kept for a client. The server's own guard checks the token, host and origin.
pub(super) fn over_http() -> StreamableHttpService<Mcp, NeverSessionManager> {
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .disable_allowed_origins()
        .with_legacy_session_mode(false)
        .with_max_request_body_bytes(super::BODY_BYTES);
    StreamableHttpService::new(|| Ok(Mcp(None)), Arc::default(), config.with_json_response(true))
}

fn tool(name: String, description: String, schema: &Value, read_only: bool) -> Tool {
    let mut tool = Tool::new(name, description, schema.as_object().cloned().unwrap_or_default());
    tool.annotations = Some(ToolAnnotations::new().read_only(read_only));
    tool
}

impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        let info = Implementation::new("mantisclaw", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_server_info(info)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = self
            .dispatch(&context, Command::Tool(ToolCommand::List))
            .await
            .map_err(|failure| ErrorData::internal_error(failure.error, None))?;
        let Response::Tools(views) = listed else {
            return Err(ErrorData::internal_error("the tools were not listed", None));
        };
        let own =
            views.into_iter().filter(|view| view.parameters.is_object() && !RUN_ONLY.contains(&view.name.as_str()));
        let offer = |view: ToolView| {
            let read_only = view.level == 1 && !["notify", "run_skill"].contains(&view.name.as_str());
            tool(view.name, view.description, &view.parameters, read_only)
        };
        let text = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
        let ask = tool("ask".into(), "Give the agent a message or a job, and get its answer.".into(), &text, false);
        Ok(ListToolsResult::with_all_items(own.map(offer).chain([ask]).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let args = Value::Object(request.arguments.unwrap_or_default());
        let command = match &*request.name {
            "ask" => Command::Ask { text: args["text"].as_str().unwrap_or_default().into(), level: None },
            name => Command::Tool(ToolCommand::Call { name: name.into(), args, agenda: None }),
        };
        let (failed, text) =
            match self.dispatch(&context, command).await.map(|response| (response.is_failure(), response)) {
                Ok((failed, Response::Answered(why))) => (failed, why.run.summary),
                Ok((failed, other)) => (failed, other.into_data().to_string()),
                Err(failure) => (true, failure.error),
            };
        let content = vec![ContentBlock::text(text)];
        Ok(if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}
