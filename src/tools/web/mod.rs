//! The web, under the soul's policy. All that comes back is outside text.

mod browser;
mod image;
mod request;
mod search;

pub use self::image::GenerateImage;
pub use browser::UseBrowser;
pub use request::{FetchUrl, HttpRequest};
pub use search::WebSearch;
use url::Url;

use crate::registry::Call;
use crate::registry::fetch::Fetched;
use crate::registry::reach::{Standing, site};
use crate::world::net;

/// A request to a service that the owner's settings name, which the soul need not hold.
async fn service(
    cx: &Call<'_>,
    url: Url,
    build: impl FnOnce(reqwest::Client, Url) -> reqwest::RequestBuilder,
) -> Result<Fetched, String> {
    if cx.reach().standing(&url) == Standing::Never {
        return Err(format!("{} has trust: none in decentral.md", site(&url)));
    }
    let client = net::builder(&url).build().map_err(net::describe)?;
    Fetched::from(url.clone(), build(client, url)).await
}
