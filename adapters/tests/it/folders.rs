//! Folders, globs and partitions.

use dataforge_adapters::{Error, Request, Source, TimeRange};
use tempfile::{TempDir, tempdir};

use crate::support::*;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempdir().unwrap();
    files
        .iter()
        .for_each(|(path, text)| write(folder.path(), path, text));
    folder
}

#[tokio::test]
async fn markers_notes_and_hidden_files_are_ignored() {
    let junk = [
        "_SUCCESS",
        ".a.csv.crc",
        "_temporary/0/b.csv",
        "README.md",
        "manifest.json",
    ]
    .map(|path| (path, "x\n9\n"));
    let folder = folder(
        &[
            &junk[..],
            &[
                ("a.csv", "x\n1\n"),
                ("more/b.CSV", "X\n2\n"),
                ("part-0002.csv", ""),
            ],
        ]
        .concat(),
    );
    let profile = read(folder.path(), ".", &Request::default()).await.unwrap();
    assert_eq!(numeric(&profile, "x").grid.edges, [1.0, 2.0]);
}

#[tokio::test]
async fn a_glob_takes_the_files_and_folders_that_it_matches() {
    let folder = folder(&[
        ("t/a1.csv", "x\n1\n"),
        ("t/b.csv", "x\n2\n"),
        ("t/a2/c.csv", "x\n3\n"),
        ("t/[x].csv", "x\n4\n"),
    ]);
    let cases: [(&str, &[f64]); 5] = [
        ("t/a*.csv", &[1.0]),
        ("t/a*", &[1.0, 3.0]),
        ("**/c.csv", &[3.0]),
        ("t/{a1,b}.csv", &[1.0, 2.0]),
        ("t/[x].csv", &[4.0]),
    ];
    for (glob, values) in cases {
        let profile = read(folder.path(), glob, &Request::default())
            .await
            .unwrap();
        assert_eq!(numeric(&profile, "x").grid.edges, values, "{glob}");
    }
    assert!(matches!(
        read(folder.path(), "t/*.parquet", &Request::default()).await,
        Err(Error::NoFiles { .. })
    ));
}

#[tokio::test]
async fn files_may_add_drop_and_retype_columns() {
    let folder = tempdir().unwrap();
    write(
        folder.path(),
        "1.parquet",
        parquet(&batch([
            ("a", floats([1.0, 2.0])),
            ("b", floats([1.5, 1.5])),
        ])),
    );
    write(
        folder.path(),
        "2.parquet",
        parquet(&batch([("c", floats([3.0])), ("B", strings(["x"]))])),
    );
    let profile = read(folder.path(), ".", &Request::default()).await.unwrap();
    assert_eq!(
        outline(&profile),
        ["a numeric 1", "b categorical 0", "c numeric 2"]
    );
    assert_eq!(labels(&profile, "b"), [("1.5", 2), ("x", 1)]);
}

#[tokio::test]
async fn partitions_are_columns_and_those_out_of_range_are_not_opened() {
    let folder = folder(&[
        (
            "t/year=2024/dt=2024-01-01/city=S%C3%A3o Paulo/0.csv",
            "x\n1\n2\n",
        ),
        (
            "t/year=2024/dt=2024-01-02/city=__HIVE_DEFAULT_PARTITION__/0.csv",
            "x\n3\n",
        ),
    ]);
    let all = read(folder.path(), "t", &Request::default()).await.unwrap();
    assert_eq!(
        outline(&all),
        [
            "x numeric 0",
            "year skipped 0",
            "dt temporal 0",
            "city categorical 1"
        ]
    );
    assert_eq!(labels(&all, "city"), [("São Paulo", 2)]);

    let one_day = read(
        folder.path(),
        "t/year=2024/dt=2024-01-02/",
        &Request::default(),
    )
    .await
    .unwrap();
    assert_eq!(
        outline(&one_day),
        [
            "x numeric 0",
            "year skipped 0",
            "dt temporal 0",
            "city empty 1"
        ]
    );

    write(
        folder.path(),
        "t/year=2024/dt=2024-01-03/city=x/0.parquet",
        "corrupt",
    );
    let range = TimeRange {
        start: "2024-01-02T00:00Z".parse().unwrap(),
        end: "2024-01-03T00:00Z".parse().unwrap(),
    };
    let day = read(
        folder.path(),
        "t",
        &Request {
            range: Some(range),
            ..timed("dt")
        },
    )
    .await
    .unwrap();
    assert_eq!((day.rows, numeric(&day, "x").max), (1, 3.0));
}

#[tokio::test]
async fn a_part_of_a_delta_or_iceberg_table_is_refused() {
    let folder = folder(&[
        ("delta/_delta_log/0.json", "{}"),
        ("delta/day=1/0.csv", "x\n1\n"),
        ("iceberg/metadata/v1.metadata.json", "{}"),
        ("iceberg/data/0.csv", "x\n1\n"),
    ]);
    let sources = [
        ("delta/day=1", "Delta"),
        ("delta/*/*.csv", "Delta"),
        ("iceberg/data", "Iceberg"),
    ];
    for (source, format) in sources {
        let message = read(folder.path(), source, &Request::default())
            .await
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(format) && message.contains("trino://"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn the_version_changes_with_the_data_files_alone() {
    let folder = folder(&[("a.csv", "x\n1\n")]);
    let source = Source::parse(".", folder.path()).unwrap();
    let first = source.version().await.unwrap();
    write(folder.path(), "_SUCCESS", "");
    assert_eq!(source.version().await.unwrap(), first);
    write(folder.path(), "a.csv", "x\n12\n");
    let second = source.version().await.unwrap();
    write(folder.path(), "b.csv", "x\n1\n");
    assert!(second != first && source.version().await.unwrap() != second);
    assert_eq!(
        Source::parse("missing", folder.path())
            .unwrap()
            .version()
            .await,
        None
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_counts_no_row_twice_and_a_broken_one_gives_its_cause() {
    let folder = folder(&[
        ("t/dt=2024-01-05/a.csv", "x\n1\n"),
        ("elsewhere/a.csv", "x\n2\n"),
    ]);
    let link = |target, name| std::os::unix::fs::symlink(target, folder.path().join(name)).unwrap();
    link("dt=2024-01-05", "t/current");
    link("../elsewhere", "t/more");
    let profile = read(folder.path(), "t", &Request::default()).await.unwrap();
    assert_eq!(
        (profile.rows, outline(&profile)),
        (2, vec!["x numeric 0".into(), "dt temporal 1".into()])
    );
    link("gone", "t/b.csv");
    let message = read(folder.path(), "t", &Request::default())
        .await
        .unwrap_err()
        .to_string();
    assert!(
        message.starts_with("cannot read t/b.csv: No such file"),
        "{message}"
    );
}
