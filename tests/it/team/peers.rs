use async_trait::async_trait;
use mantisclaw::agent::Agent;
use mantisclaw::protocol::command::Command;
use mantisclaw::protocol::team::{Assignment, Peers, Report};
use mantisclaw::protocol::view::Response;

use super::*;

struct Ada(Arc<Agent>);

#[async_trait]
impl Peers for Ada {
    fn names(&self) -> Vec<String> {
        vec!["ada".into()]
    }

    fn check(&self, agent: &str) -> Result<(), String> {
        if agent == "ada" { Ok(()) } else { Err(format!("there is no agent \"{agent}\"")) }
    }

    async fn assign(&self, _: &str, assignment: Assignment) -> Result<Report, String> {
        let ask = async || match self.0.dispatch(Command::Assign(assignment.clone())).await {
            Ok(Response::Assigned(report)) => *report,
            other => panic!("{other:?}"),
        };
        while ask().await.outcome.is_open() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        Ok(ask().await)
    }

    fn cancel(&self, _: &str, key: &str) {
        let (agent, key) = (self.0.clone(), key.to_owned());
        tokio::spawn(async move { agent.dispatch(Command::Withdraw { key }).await });
    }
}

async fn introduce(rig: &Rig, ada: &Rig) {
    rig.agent().await.set_peers(Arc::new(Ada(ada.agent().await)));
}

#[tokio::test]
async fn another_agent_does_a_step_once_and_with_no_more_rights_than_the_workflow() {
    let (rig, ada) =
        (with_flow("steps:\n  ask: { prompt: Judge, agent: ada, verdict: [yes, no] }\n").await, Rig::new("").await);
    ada.model.steps([append("a.md", "a"), verdict("yes", "Fine.")]);
    introduce(&rig, &ada).await;
    run_flow(&rig, &["--detach", "--level", "1"]).await;
    until("Ada asks her owner", async || ada.outcomes().await == ["waiting"]).await;
    rig.stop().await;
    introduce(&rig, &ada).await;
    approve(&ada, &approvals(&ada).await[0]).await;
    tokio::join!(rig.tick(), ada.tick());
    let flow = rig.run(&["workflow", "show", "1"]).await;
    assert_eq!(
        (&flow["output"], &flow["steps"][0]["verdict"], &flow["tokens"]),
        (&json!("Fine."), &json!("yes"), &json!(2000))
    );
    assert_eq!(rig.run(&["why", "1"]).await["receipt"]["reached"], json!(["run 1 of ada"]));
    assert!(ada.outcomes().await == ["done"] && rig.model.requests().is_empty());
}

#[tokio::test]
async fn a_run_that_waits_for_another_agent_holds_up_no_agenda_and_takes_its_task_back_when_cancelled() {
    let (rig, ada) = (Rig::new("## Zoo\n- [ ] Take stock\n").await, Rig::new("").await);
    let gate = gate();
    ada.model.script(move |_| held(&gate, say("Never.")));
    rig.model.script(|asked| match job(asked) {
        "Take stock" => call("delegate", json!({ "task": "Count", "agent": "@ada" })),
        _ => finish("quiet", ""),
    });
    introduce(&rig, &ada).await;
    rig.start().await;
    until("Ada is at work", async || ada.model.starts().len() == 1).await;
    rig.agenda("## Zoo\n- [ ] Take stock\n## Other\nLook around.\n");
    until("the other agenda has run", async || rig.outcomes().await == ["running", "running", "quiet"]).await;
    rig.run(&["cancel", "1"]).await;
    until("Ada has stopped", async || ada.outcomes().await == ["cancelled"]).await;
}
