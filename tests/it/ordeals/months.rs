//! Months of work on a clock that the test moves. Details are kept for 30 days, so the disk can level off only then.

use mantisclaw::journal::FILE;
use mantisclaw::protocol::Clock;
use mantisclaw::protocol::event::Event;
use mantisclaw::protocol::view::Health;
use mantisclaw::runtime::slack;

use super::length;
use crate::rig::*;

const AGENDAS: &str = "## Feed\n- watch: feed.md\nSum it up.\n\n## Briefing\n- cron: 0 7 * * *\nSum it up.\n";

fn bytes_under(rig: &Rig, folder: &str) -> u64 {
    let files = walkdir::WalkDir::new(rig.path(folder)).into_iter().flatten();
    files.flat_map(|file| file.metadata()).filter(|file| file.is_file()).map(|file| file.len()).sum()
}

fn journal_bytes(rig: &Rig) -> u64 {
    let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    rusqlite::Connection::open(rig.path(FILE)).unwrap().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap() as u64
}

/// The whole process's, and so the agent's only while this test runs alone.
fn heap_kb() -> Option<u64> {
    slack::release();
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok())
}

#[tokio::test]
async fn over_two_months_memory_stays_flat_and_the_journal_levels_off() {
    // Far enough apart for sessions to close, which is when the journal is pruned.
    let (ticks_a_day, changes_a_day) = length((4, 1), (1440, 12));
    let rig = Rig::new(AGENDAS).await;
    // The ticks here are by hand, so memory is tended here as the heartbeat would.
    slack::prepare();
    let text = |seed: &str| {
        (0..300).map(|line| format!("{}\n", blake3::hash(format!("{seed}{line}").as_bytes()))).collect::<String>()
    };
    rig.model.script(move |asked| match asked.round() {
        0 => write("report.md", &text(asked.task())[..6000]),
        _ => finish("done", "Summed up."),
    });
    let mut marks = Vec::new();
    for day in 0..=62 {
        for tick in 0..ticks_a_day {
            if tick % (ticks_a_day / changes_a_day) == 0 {
                rig.put("feed.md", text(&format!("{day} {tick}")).get(..3000).unwrap());
            }
            rig.tick().await;
            // The heartbeat's own event, which is what pushes old ones out of the 4,096 that are kept.
            let (at, health) = (rig.clock.now(), Health::Healthy);
            rig.agent().await.registry().events.publish(Event::Tick { tick, at, started: Vec::new(), open: 0, health });
            rig.clock.pass(&format!("{}s", 86_400 / ticks_a_day));
            rig.model.forget();
        }
        if [2, 32, 62].contains(&day) {
            // The index comes into use by itself once there are enough notes. This way every mark has it, up to date.
            rig.run(&["memory", "search", "feed"]).await;
            let (journal, heap, logs) = (journal_bytes(&rig), heap_kb(), bytes_under(&rig, "WORKSPACE/WORKING/LOGS"));
            println!(
                "day {day}: journal {journal} B, logs {logs} B, notes {} B, heap {heap:?} kB",
                bytes_under(&rig, "WORKSPACE") - logs
            );
            assert!(logs < 100_000_000);
            marks.push((journal, heap));
        }
    }
    let runs = rig.run(&["runs"]).await;
    assert_eq!(runs.as_array().unwrap().iter().rfind(|run| run["outcome"] != "done"), None);
    assert!(runs[0]["id"].as_u64().unwrap() > 62 * changes_a_day);
    let [(young, _), (month, heap), (two_months, later_heap)] = marks[..] else { unreachable!() };
    assert!(two_months.saturating_sub(month) < (month - young) / 4, "{marks:?}");
    if length(false, true) {
        assert!(later_heap <= heap.map(|heap| heap + 2048), "{marks:?}");
    }
}
