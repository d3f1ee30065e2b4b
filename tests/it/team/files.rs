use super::*;

#[tokio::test]
async fn a_fault_is_named_with_its_line_before_anything_runs() {
    let rig = with_flow("").await;
    let cases = [
        ("b: { prompt: x, next: [c] }\n  c: { prompt: x, next: [b] }", 4, "b → c → b"),
        ("b: { prompt: x, next: b }", 3, "b → b"),
        ("b: { prompt: x, after: [frist] }", 3, "no step \"frist\". Did you mean \"first\""),
        ("b: { prompt: x, agent: reviewer }", 3, "no agent \"reviewer\""),
        ("b:\n    prompt: |\n      Check\n      {{ inptu }}", 6, "Did you mean \"input\""),
        ("b: { prompt: '{{ first.output }}' }", 3, "Add \"after: [first]\""),
        ("b: { prompt: '{{ b.output }}' }", 3, "not there yet"),
        ("b: { prompt: '{{ first.outptu }}', after: first }", 3, "Did you mean \"output\""),
        ("b: { prompt: '{{ input | shout }}' }", 3, "no filter \"shout\""),
        ("b: { prompt: '{{ input' }", 3, "not a template"),
        ("b:\n    prompt: {{ input }}", 4, "Put it in quotes"),
        ("b: { prompt: x, condition: 'input >' }", 3, "not an expression"),
        ("b: { prompt: x, condition: 'input and input is lonng' }", 3, "no test \"lonng\""),
        ("b: { prompt: x, after: first, condition: 'first.output.length > 3' }", 3, "first.output | length"),
        ("b: { prompt: x, after: first, condition: \"first.verdict == 'god'\" }", 3, "good or bad, and never \"god\""),
        ("b: { promt: x }", 3, "Did you mean \"prompt\""),
        ("b: { prompt: x, retries: many }", 3, "whole number"),
        ("b: { tool: raed_file }", 3, "Did you mean \"read_file\""),
        ("b: { tool: read_file }", 3, "needs args"),
        ("first: again", 2, "duplicate"),
        ("b: { prompt: x, back: { to: first, when: 'true' } }", 3, "does not come before"),
    ];
    for (step, line, words) in cases {
        rig.write(FLOW, format!("steps:\n  first: {{ prompt: x, verdict: [good, bad] }}\n  {step}\n"));
        let refusal = rig.attempt(&["workflow", "run", "note"]).await.unwrap_err();
        assert!(refusal.error.contains(words) && !refusal.wrong_call, "{step}: {refusal}");
        let problem = &rig.run(&["check"]).await["problems"][0];

        assert!(problem["file"] == FLOW && problem["line"] == line, "{step}: {problem}");
    }
    assert!(rig.model.requests().is_empty() && rig.outcomes().await.is_empty());
}

#[tokio::test]
async fn a_workflow_reads_the_same_however_it_was_saved() {
    let clean =
        "steps:\n  a:\n    prompt: |\n      Say\n      😀\n    next: [b]\n  b:\n    prompt: Then {{a.output}}\n";
    let json = "{\n\t\"steps\": {\"a\": {\"prompt\": \"Say\\n\\ud83d\\ude00\", \"next\": [\"b\"]},\n\t\"b\": {\"prompt\": \"Then {{a.output}}\", \"next\": []}}}";
    let wide = [0xfeff].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let rig = with_flow("").await;
    let saved = [clean.into(), format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(), wide, json.into()];
    for (number, bytes) in saved.iter().enumerate() {
        rig.write(FLOW, bytes);
        run_flow(&rig, &[]).await;
        assert_eq!(jobs(&rig)[2 * number..], ["Say\n😀", "Then That is all."]);
    }
}

#[tokio::test]
async fn an_agenda_with_a_broken_workflow_is_reported_and_goes_on_when_that_is_mended() {
    let rig = Rig::new("## Notes\n- workflow: note\nOtters\n").await;
    let problem = &rig.run(&["check"]).await["problems"][0];
    assert!(problem["line"] == 2 && problem["message"].as_str().unwrap().contains("no workflow \"note\""));
    rig.tick().await;
    rig.write(FLOW, "steps:\n  a: Note {{ input }}\n");
    rig.tick().await;
    assert_eq!(jobs(&rig), ["Note Otters"]);
}
