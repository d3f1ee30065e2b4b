//! A journal that a disk or a careless copy has damaged, and one from an earlier version.

use mantisclaw::journal::FILE;
use rusqlite::Connection;

use super::{Dice, length};
use crate::rig::program::cli;
use crate::rig::*;

const PAGE: usize = 4096;
const TASKS: usize = 30;

/// A home with a past, and the bytes of its closed journal.
async fn lived_in() -> (Rig, Vec<u8>) {
    let rig = Rig::with(&format!("## Jobs\n{}", "- [ ] Note it\n".repeat(TASKS)), &[]).await;
    assert_eq!(cli(rig.home.root(), &["tick"]).await.0, 0);
    Connection::open(rig.path(FILE)).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let bytes = std::fs::read(rig.path(FILE)).unwrap();
    (rig, bytes)
}

fn plant(rig: &Rig, journal: &[u8]) {
    ["-wal", "-shm"].iter().for_each(|ending| _ = std::fs::remove_file(rig.path(&format!("{FILE}{ending}"))));
    rig.write(FILE, journal);
}

#[tokio::test]
async fn check_names_the_way_out_of_a_damaged_journal_and_repair_keeps_what_can_be_read() {
    let ((rig, sound), mut dice) = (lived_in().await, Dice::new());
    let (home, pages) = (rig.home.root(), sound.len() / PAGE);
    let smeared = |page: usize| [&sound[..page * PAGE], &[0xa5; PAGE], &sound[(page + 1) * PAGE..]].concat();
    let mut cases = vec![smeared(0), sound[..pages / 2 * PAGE + 100].to_vec()];
    cases.extend((0..length(6, 100)).map(|_| smeared(1 + dice.below(pages - 1))));
    let mut runs_kept = Vec::new();
    for damaged in cases {
        plant(&rig, &damaged);
        let (status, found, complaint) = cli(home, &["check"]).await;
        // A free page holds nothing.
        if status != 0 {
            assert_eq!(found["problems"][0]["file"], FILE, "{found} {complaint}");
            assert!(found["problems"][0]["message"].as_str().unwrap().contains("mantisclaw repair"), "{found}");
            let (status, said, complaint) = cli(home, &["repair"]).await;
            assert_eq!(status, 0, "{complaint}");
            let kept = said["message"].as_str().unwrap().rsplit_once("kept as ").unwrap().1.trim_end_matches('.');
            assert!(std::fs::read(kept).unwrap() == damaged);
        }
        runs_kept.push(cli(home, &["runs"]).await.1.as_array().unwrap().len());
        for words in [&["check"][..], &["tick"], &["ask", "Still there?"]] {
            let (status, data, complaint) = cli(home, words).await;
            assert_eq!(status, 0, "{words:?} {data} {complaint}");
        }
    }
    assert!(runs_kept[0] == 0 && runs_kept.iter().filter(|kept| **kept >= TASKS).count() >= 3, "{runs_kept:?}");
    assert_eq!(rig.get("out.md").lines().count(), TASKS + runs_kept.len(), "no task ran again");
    assert!(cli(home, &["repair"]).await.1["message"].as_str().unwrap().contains("whole"));
}

#[tokio::test]
async fn undo_never_restores_content_in_which_a_bit_has_flipped() {
    let rig = Rig::with("## Job\n- [ ] Add to out.md\n", &[("out.md", "precious\n")]).await;
    rig.tick().await;
    let sql = "UPDATE chunks SET bytes = CAST('Precious' || char(10) AS BLOB) WHERE length(bytes) = 9";
    assert_eq!(Connection::open(rig.path(FILE)).unwrap().execute(sql, []).unwrap(), 1);
    assert_eq!(rig.run(&["undo", "1"]).await["outcome"], "failed");
    assert_eq!(rig.get("out.md"), "precious\nnoted\n");
}

#[tokio::test]
async fn a_journal_of_the_first_version_is_backed_up_and_then_opens_whole() {
    let (rig, _) = lived_in().await;
    let first = Connection::open(rig.path("first.db")).unwrap();
    first.execute_batch(include_str!("../../../src/journal/migrations/1.sql")).unwrap();
    first.execute("ATTACH ? AS today", [rig.path(FILE).to_str()]).unwrap();
    let sql = "SELECT made.name, group_concat('\"' || field.name || '\"') FROM main.sqlite_schema AS made,
               pragma_table_info(made.name, 'main') AS field WHERE made.type = 'table' GROUP BY made.rowid";
    let mut tables = first.prepare(sql).unwrap();
    for table in tables.query_map([], |row| <(String, String)>::try_from(row)).unwrap().collect::<Vec<_>>() {
        let (table, fields) = table.unwrap();
        first.execute(&format!("INSERT OR IGNORE INTO main.{table} SELECT {fields} FROM today.{table}"), []).unwrap();
    }
    first.execute_batch("DETACH today; PRAGMA user_version = 1").unwrap();
    let (home, before) = (rig.home.root(), cli(rig.home.root(), &["runs"]).await.1);
    plant(&rig, &std::fs::read(rig.path("first.db")).unwrap());

    assert_eq!(cli(home, &["runs"]).await.1, before);
    assert_eq!(cli(home, &["undo", &TASKS.to_string()]).await.0, 0);
    let backup = Connection::open(rig.path("data/backups/mantisclaw-v1.db")).unwrap();
    let sql = "SELECT user_version, (SELECT count(*) FROM runs) FROM pragma_user_version";
    assert_eq!(backup.query_row(sql, [], |row| row.try_into()), Ok((1, TASKS as i64)));
}
