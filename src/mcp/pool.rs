//! One connection to each MCP server, shared by all runs and closed when unused.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::home::mcp::Server;
use crate::registry::Call;
use crate::world::child::{Foreign, Spec};
use crate::world::net;

const IDLE: Duration = Duration::from_secs(300);
/// Long, since `npx` and `uvx` install a server at its first start.
const START: Duration = Duration::from_secs(60);

pub struct Link {
    pub client: RunningService<RoleClient, ClientConfig>,
    pub tools: Vec<rmcp::model::Tool>,
    settings: Server,
    process: Mutex<Option<Foreign>>,
}

/// The link, and when it was last asked for.
type Slot = Mutex<Option<(Arc<Link>, Instant)>>;

#[derive(Default)]
pub struct Pool(parking_lot::Mutex<HashMap<String, Arc<Slot>>>);

impl Pool {
    fn slot(&self, name: &str) -> Arc<Slot> {
        self.0.lock().entry(name.into()).or_default().clone()
    }

    pub async fn link(&self, cx: &Call<'_>, name: &str) -> Result<Arc<Link>, String> {
        let settings = cx
            .present
            .config
            .settings
            .mcp_servers
            .get(name)
            .ok_or_else(|| format!("there is no MCP server \"{name}\""))?;
        let slot = self.slot(name);
        let mut held = slot.lock().await;
        let link =
            match held.take().filter(|(link, _)| link.settings == *settings && !link.client.is_transport_closed()) {
                Some((link, _)) => link,
                None => {
                    let link = connect(cx, settings)
                        .await
                        .map_err(|cause| format!("the MCP server {name} {cause}. See mcp_servers in the settings"))?;
                    tokio::spawn(close_when_unused(Arc::downgrade(&slot)));
                    Arc::new(link)
                }
            };
        Ok(held.insert((link, Instant::now())).0.clone())
    }

    /// Returns the server's last words. The next call connects anew.
    pub async fn drop_link(&self, name: &str) -> String {
        let Some((link, _)) = self.slot(name).lock().await.take() else { return String::new() };
        last_words(link.process.lock().await.take()).await
    }
}

async fn last_words(process: Option<Foreign>) -> String {
    match process {
        Some(mut process) => process.last_words().await,
        None => String::new(),
    }
}

async fn close_when_unused(slot: Weak<Slot>) {
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(slot) = slot.upgrade() else { return };
        let mut held = slot.lock().await;
        held.take_if(|(link, used)| used.elapsed() >= IDLE && Arc::strong_count(link) == 1);
        if held.is_none() {
            return;
        }
    }
}

/// The newest revision has no handshake. It is tried second, since an older server may not survive its first request.
async fn connect(cx: &Call<'_>, settings: &Server) -> Result<Link, String> {
    let began = Instant::now();
    match open(cx, settings, ClientLifecycleMode::Initialize).await {
        Err(cause) if began.elapsed() < START => {
            let newest = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            open(cx, settings, newest).await.or(Err(cause))
        }
        link => link,
    }
}

async fn open(cx: &Call<'_>, settings: &Server, lifecycle: ClientLifecycleMode) -> Result<Link, String> {
    let me = Implementation::new("mantisclaw", env!("CARGO_PKG_VERSION"));
    let me = ClientConfig::new(ClientCapabilities::default(), me)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let (config, mut process) = (&cx.present.config, None);
    let filled = |value| config.filled(settings, value).map_err(|cause| format!("cannot start: {cause}"));
    let greet = async {
        let client = if let Some(command) = &settings.command {
            let (mut env, home) = (config.plain_env(), cx.registry.live.home());
            env.extend(settings.plugin.iter().flat_map(|(_, values)| values.clone()));
            for (name, value) in &settings.env {
                env.insert(name.clone(), filled(value)?);
            }
            let args = settings.args.iter().map(filled).collect::<Result<_, _>>()?;
            let folder = settings.plugin.as_ref().map_or(home.root(), |(folder, _)| folder);
            let program = match (command.contains('/'), &settings.plugin) {
                (false, _) => command.into(),
                (true, None) => home.expand(command),
                (true, Some(_)) => folder.join(config.filled(settings, &command.as_str().into())?),
            };
            let (child, output, input) =
                Foreign::start(&Spec { program, args, env, idle: IDLE }, folder).map_err(|error| error.to_string())?;
            process = Some(child);
            me.serve_with_lifecycle((output, input), lifecycle).await
        } else {
            let address = config
                .filled(settings, &settings.url.clone().into())
                .map_err(|cause| format!("cannot be reached: {cause}"))?;
            let url = url::Url::parse(&address).map_err(|error| format!("has no valid url: {error}"))?;
            let mut headers = HashMap::new();
            for (name, value) in &settings.headers {
                let header = name.parse().ok().zip(filled(value)?.parse().ok());
                headers.extend([header.ok_or_else(|| format!("has a header \"{name}\" that cannot be sent"))?]);
            }
            // On the client, since the SDK keeps some names, `Authorization` among them, for itself.
            let client = net::builder(&url)
                .default_headers(headers.into_iter().collect::<reqwest::header::HeaderMap>())
                .build()
                .map_err(net::describe)?;
            let place = StreamableHttpClientTransportConfig::with_uri(address);
            me.serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, place), lifecycle).await
        };
        let client = client.map_err(|error| format!("did not answer: {error}"))?;
        let tools = client.list_all_tools().await.map_err(|error| format!("did not list its tools: {error}"))?;
        Ok((client, tools))
    };
    match timeout(START, greet).await.unwrap_or_else(|_| Err("was silent for a minute".to_owned())) {
        Ok((client, tools)) => Ok(Link { client, tools, settings: settings.clone(), process: Mutex::new(process) }),
        Err(cause) => Err(format!("{cause} {}", last_words(process).await).trim_end().into()),
    }
}
