//! What a workflow adds to each step, beside the model's own time. Sizes: steps.

mod common;

use std::time::{Duration, Instant};

use common::rig::*;
use common::{millis, row, sizes};

/// Each step reads those that `sources` names for it.
fn graph(steps: usize, sources: impl Fn(usize) -> Vec<usize>) -> String {
    let step = |number| {
        let names: Vec<_> = sources(number).iter().map(|source| format!("s{source}")).collect();
        let read = names.first().map_or("input".into(), |name| format!("{name}.output"));
        let (after, condition) = (names.join(", "), format!("{read} | length > 0"));
        format!(
            "  s{number}: {{ prompt: 'Go on from {{{{ {read} }}}}', after: [{after}], condition: '{condition}' }}\n"
        )
    };
    format!("tokens: 1000000000\nsteps:\n{}", (0..steps).map(step).collect::<String>())
}

/// The same requests, sent to the scripted model with nothing around them.
async fn bare(rig: &Rig) -> Duration {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let (requests, began) = (rig.model.requests(), Instant::now());
    for asked in &requests {
        let reply = client.post(format!("{}/chat/completions", rig.model.url)).json(&asked.0).send().await.unwrap();
        reply.bytes().await.unwrap();
    }
    began.elapsed()
}

#[tokio::main]
async fn main() {
    let [steps] = sizes([1000]);
    let chain = |steps| graph(steps, |number| Vec::from_iter(number.checked_sub(1)));
    let layers =
        graph(steps, |number| (number / 10).checked_sub(1).map_or(vec![], |up| (up * 10..up * 10 + 10).collect()));
    let shapes = [
        ("a chain", steps, chain(steps)),
        ("side by side", steps, graph(steps, |_| Vec::new())),
        ("layers of 10, fully joined", steps, layers),
        ("a chain", 4 * steps, chain(4 * steps)),
    ];
    for (shape, steps, text) in shapes {
        let mut rig = Rig::new("").await;
        rig.set("budget", "tokens_per_day", 1_000_000_000);
        rig.write("WORKSPACE/WORKING/TOOLS/workflows/long.yaml", text);
        rig.start().await;
        let began = Instant::now();
        let flow = rig.run(&["workflow", "run", "long", "--input", "here"]).await;
        let took = began.elapsed();
        assert_eq!((&flow["outcome"], rig.model.requests().len()), (&json!("done"), steps), "{}", flow["reason"]);
        let (whole, added) = (took / steps as u32, took.saturating_sub(bare(&rig).await) / steps as u32);
        let measured = format!("{} ({} with the model)", millis(added), millis(whole));
        row(format!("added to a step: {steps} steps, {shape}"), measured, "5 ms");
        rig.stop().await;
    }
}
