//! Files that are being written, and the names that writers give them.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use dataforge_adapters::{Request, Source};
use tempfile::tempdir;

use crate::formats::gzip;
use crate::support::*;

const ROW: &str = "x\n1\n";

async fn rows_and_notes(folder: &Path) -> (u64, String) {
    let profile = read(folder, ".", &Request::default()).await.unwrap();
    (profile.rows, profile.left_out.notes.join("; "))
}

fn age(path: &Path, by: Duration) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - by)
        .unwrap();
}

#[tokio::test]
async fn every_writers_names_are_read_and_the_rest_are_named() {
    let folder = tempdir().unwrap();
    let names = [
        "a.csv",
        "part-00000-5b1c.c000",
        "000000_0_copy_1",
        "20260105_101500_00012_abcde_0f1e",
        "export-000000000001",
        "venue0000_part_00",
        "served.csv.1",
        "served.csv.2026-01-05",
    ];
    names
        .iter()
        .for_each(|name| write(folder.path(), name, ROW));
    write(folder.path(), "part-1.c000.gz", gzip(ROW));
    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflated.write_all(ROW.as_bytes()).unwrap();
    write(
        folder.path(),
        "000001_0.deflate",
        deflated.finish().unwrap(),
    );
    for name in [
        "b.jsonl",
        "c.json",
        "manifest.json",
        "more.xlsx",
        "README.md",
    ] {
        write(folder.path(), name, "{\"x\":1}\n");
    }
    let note = "left out 2 files not named like the data files: manifest.json, more.xlsx";
    assert_eq!(rows_and_notes(folder.path()).await, (12, note.into()));
}

#[tokio::test]
async fn a_partition_is_left_out_until_it_is_written() {
    for sign in [
        "_temporary/0/a",
        ".spark-staging-1/a",
        "_started_42",
        "b.csv._COPYING_",
    ] {
        let folder = tempdir().unwrap();
        write(folder.path(), "dt=2026-01-01/part-0.csv", ROW);
        write(folder.path(), "dt=2026-01-02/part-0.csv", ROW);
        write(folder.path(), &format!("dt=2026-01-02/{sign}"), "");
        let (rows, notes) = rows_and_notes(folder.path()).await;
        assert!(
            rows == 1 && notes.contains("still being written: dt=2026-01-02/"),
            "{sign}"
        );
        let alone = read(folder.path(), "dt=2026-01-02", &Request::default()).await;
        assert!(
            sign.contains("COPYING")
                || alone
                    .unwrap_err()
                    .to_string()
                    .contains("still being written")
        );

        let source = Source::parse(".", folder.path()).unwrap();
        let before = source.version().await;
        write(folder.path(), "dt=2026-01-02/_SUCCESS", "");
        assert_eq!(rows_and_notes(folder.path()).await.0, 2, "{sign}");
        assert_ne!(source.version().await, before);
    }
}

#[tokio::test]
async fn a_partition_without_its_siblings_marker_waits_for_some_hours() {
    let folder = tempdir().unwrap();
    for day in 1..=3 {
        write(folder.path(), &format!("day={day}/part-0.csv"), ROW);
    }
    assert_eq!(rows_and_notes(folder.path()).await.0, 3);
    write(folder.path(), "day=1/_SUCCESS", "");
    write(folder.path(), "day=2/_SUCCESS", "");
    assert_eq!(rows_and_notes(folder.path()).await.0, 2);
    age(
        &folder.path().join("day=3/part-0.csv"),
        Duration::from_hours(7),
    );
    assert_eq!(rows_and_notes(folder.path()).await.0, 3);
}

#[tokio::test]
async fn files_that_a_running_job_has_added_to_a_finished_table_are_left_out() {
    let folder = tempdir().unwrap();
    for name in ["day=1/part-0.csv", "_SUCCESS"] {
        write(folder.path(), name, ROW);
        age(&folder.path().join(name), Duration::from_hours(1));
    }
    write(folder.path(), "day=2/part-0.csv", ROW);
    write(folder.path(), "_temporary/0/a", "");
    assert_eq!(rows_and_notes(folder.path()).await.0, 1);
    fs::remove_dir_all(folder.path().join("_temporary")).unwrap();
    assert_eq!(rows_and_notes(folder.path()).await.0, 2);
}

#[tokio::test]
async fn a_growing_log_is_read_to_its_last_whole_line() {
    let lines = [
        ("at,x\n", "2026-01-05 10:00:00,1.5\n"),
        ("", "{\"at\":\"2026-01-05 10:00:00\",\"x\":1.5}\n"),
    ];
    for (header, line) in lines {
        let folder = tempdir().unwrap();
        write(
            folder.path(),
            "log",
            header.to_owned() + &line.repeat(20_000),
        );
        let mut log = File::options()
            .append(true)
            .open(folder.path().join("log"))
            .unwrap();
        let done = std::sync::Arc::new(AtomicBool::new(false));
        let stop = done.clone();
        let writer = std::thread::spawn(move || {
            let pieces = line.as_bytes().chunks(7).cycle();
            for piece in pieces.take_while(|_| !stop.load(Ordering::Relaxed)) {
                log.write_all(piece).unwrap();
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        for _ in 0..5 {
            let profile = read(folder.path(), "log", &timed("at")).await.unwrap();
            assert!(profile.rows >= 20_000);
            assert!(numeric(&profile, "x").points().eq([(1.5, profile.rows)]));
        }
        done.store(true, Ordering::Relaxed);
        writer.join().unwrap();
    }
}

#[tokio::test]
async fn a_line_that_ends_with_a_writers_buffer_is_unfinished_for_an_hour() {
    let folder = tempdir().unwrap();
    let text = "a,b\n".to_owned() + &"1,22\n".repeat(2000);
    write(
        folder.path(),
        "log.csv",
        text[..4096 * 2 - 2].replacen("a,b", "aaa,b", 1),
    );
    assert_eq!(rows_and_notes(folder.path()).await.0, 1637);
    age(&folder.path().join("log.csv"), Duration::from_hours(2));
    let message = read(folder.path(), ".", &Request::default())
        .await
        .unwrap_err()
        .to_string();
    assert!(message.contains("cut short"), "{message}");
}
