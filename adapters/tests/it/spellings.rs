//! Text files as people save them give the clean file's counts, or a message that names the cause.

use dataforge_adapters::{LeftOut, Profile, Request};

use crate::support::*;

const CLEAN: &str = "at,price,city,paid
2024-01-05 13:30:00,1234.5,Oslo,true
2024-01-13 00:00:00,0.25,\"Paris, TX\",false
2024-02-01 09:05:00,,Oslo,
2024-02-02 00:00:00,-7,,true
";

fn assert_same(name: &str, bytes: impl AsRef<[u8]>) {
    let found = try_profile(bytes, &timed("at")).unwrap_or_else(|error| panic!("{name}: {error}"));
    let found = Profile {
        left_out: LeftOut::default(),
        ..found
    };
    assert_eq!(found, try_profile(CLEAN, &timed("at")).unwrap(), "{name}");
}

fn delimited(delimiter: &str) -> String {
    CLEAN
        .replace(',', delimiter)
        .replace(&format!("\"Paris{delimiter} TX\""), "Paris, TX")
}

#[test]
fn the_clean_file_is_read_as_written() {
    let clean = profile(CLEAN);
    assert_eq!(
        outline(&clean),
        [
            "at temporal 0",
            "price numeric 1",
            "city categorical 1",
            "paid categorical 1"
        ]
    );
    assert_eq!(numeric(&clean, "price").grid.edges, [-7.0, 0.25, 1234.5]);
    assert_eq!(labels(&clean, "city"), [("Oslo", 2), ("Paris, TX", 1)]);
}

#[test]
fn delimiters_and_number_spellings() {
    assert_same("tabs", delimited("\t"));
    assert_same("pipes", delimited("|"));
    assert_same("semicolons", delimited(";"));
    assert_same("decimal commas", delimited(";").replace('.', ","));
    assert_same(
        "German thousands",
        delimited(";").replace('.', ",").replace("1234", "1.234"),
    );
    assert_same(
        "French thousands",
        delimited(";")
            .replace('.', ",")
            .replace("1234", "1\u{202f}234"),
    );
    assert_same(
        "quoted decimal commas",
        CLEAN
            .replace("1234.5", "\"1234,5\"")
            .replace("0.25", "\"0,25\""),
    );
    assert_same(
        "accounting",
        CLEAN
            .replace("1234.5", "\"$1,234.50\"")
            .replace("-7", "($7.00)"),
    );
    assert_same(
        "signs",
        CLEAN
            .replace("1234.5", "+1.2345E3")
            .replace("-7", "−7")
            .replace("0.25", "25%"),
    );
    assert_same("trailing minus", CLEAN.replace("-7", "7.00-"));
    assert_same(
        "full width",
        CLEAN
            .replace("1234.5", "１２３４．５")
            .replace("-7", "－７"),
    );
    assert_same(
        "spaces",
        CLEAN
            .replace(',', " , ")
            .replace("Paris ,  TX", "Paris, TX"),
    );
    assert_same("trailing delimiters", CLEAN.replace('\n', ",\n"));
}

#[test]
fn encodings_and_line_endings() {
    let marked = format!("\u{feff}{CLEAN}");
    assert_same("byte order mark", &marked);
    assert_same(
        "UTF-16LE",
        marked
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert_same(
        "UTF-16BE",
        marked
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect::<Vec<_>>(),
    );
    assert_same("CRLF", CLEAN.replace('\n', "\r\n"));
    assert_same("CR", CLEAN.replace('\n', "\r"));
    assert_same("no last newline", CLEAN.trim_end());
    assert!(failure(b"city\nOslo\nK\xf6ln\n").contains("line 3 is not UTF-8"));
}

#[test]
fn titles_and_empty_rows() {
    assert_same("title", format!("Sales report\n\n{CLEAN}"));
    assert_same("title with a comma", format!("Sales, all regions\n{CLEAN}"));
    assert_same(
        "padded title",
        format!("Sales report,,,\nExported:,2024-03-01,,\n,,,\n{CLEAN}"),
    );
    assert_same("Excel's hint", format!("sep=;\n{}", delimited(";")));
    assert_same("units", CLEAN.replace("paid\n", "paid\nUTC,EUR,,\n"));
    assert_same("one unit", CLEAN.replace("paid\n", "paid\n,$,-,\n"));
    assert_eq!(
        profile("name,score\nAda,absent\nBo,1\nCy,2\n").rows,
        3,
        "a stray word is no unit"
    );
    assert_same("total", format!("{CLEAN}Total,1227.75,,\n"));
    assert_same("blank lines", format!("\n{}", CLEAN.replace('\n', "\n\n")));
    assert_same("empty rows", CLEAN.replace('\n', "\n,,,\n"));
    assert_same(
        "repeated header",
        CLEAN.replace("2024-02-01", "at,price,city,paid\n2024-02-01"),
    );
}

#[test]
fn markers_of_missing_values_and_flags() {
    for marker in ["NA", "NULL", "null", "N/A", "NaN", "\\N", "None", "#N/A"] {
        assert_same(
            marker,
            CLEAN
                .replace(",,", &format!(",{marker},"))
                .replace(",\n", &format!(",{marker}\n")),
        );
    }
    assert_same("dash", CLEAN.replace("00,,", "00,-,"));
    assert_same(
        "capital flags",
        CLEAN.replace("true", "TRUE").replace("false", "False"),
    );
    assert_eq!(outline(&profile("x\n1\n\"\"\n\n2\n")), ["x numeric 1"]);
}

#[test]
fn date_spellings() {
    let spellings = [
        [
            "2024-01-05T13:30:00Z",
            "2024-01-13",
            "2024-02-01T09:05",
            "2024-02-02T00:00:00.000000000Z[Asia/Tokyo]",
        ],
        [
            "2024-01-05T15:30:00+02:00",
            "2024-01-12 19:00:00-05",
            "2024-02-01 09:05:00 UTC",
            "2024-02-02 05:30 +0530",
        ],
        [
            "2024-01-05 08:30:00.000 America/New_York",
            "2024-01-13 01:00:00 CET",
            "2024-02-01T18:05[Asia/Tokyo]",
            "2024-02-01 16:00:00 PST",
        ],
        [
            "05/01/2024 13:30",
            "13/01/2024",
            "01/02/2024 09:05",
            "02/02/2024",
        ],
        [
            "1/5/24 1:30 PM",
            "1/13/24 12:00 AM",
            "2/1/24 9:05 am",
            "2/2/24",
        ],
        [
            "05.01.2024 13:30",
            "13.01.2024",
            "1.2.2024 9:05",
            "02.02.24",
        ],
        [
            "5 Jan 2024 13:30",
            "13-JAN-24",
            "\"February 1st, 2024 at 9:05\"",
            "\"Fri, 02 Feb 2024 00:00:00 GMT\"",
        ],
        [
            "2024/01/05 13:30:00",
            "20240113",
            "20240201T090500Z",
            "2024-Feb-02",
        ],
        [
            "1704461400",
            "1705104000000",
            "1706778300000000",
            "1706832000000000000",
        ],
    ];
    for dates in spellings {
        let rows = CLEAN
            .lines()
            .skip(1)
            .zip(dates)
            .map(|(line, date)| format!("{date}{}\n", &line[19..]));
        assert_same(
            dates[0],
            "at,price,city,paid\n".to_owned() + &rows.collect::<String>(),
        );
    }
}

#[test]
fn ambiguity_is_named() {
    let dates = "at,x\n01/02/2024,1\n03/04/2024,2\n";
    let message = try_profile(dates, &timed("at")).unwrap_err().to_string();
    assert!(
        message.contains("`01/02/2024` in the time column could be day first or month first"),
        "{message}"
    );
    assert_eq!(
        outline(&profile(dates)),
        ["at temporal 0", "x numeric 0"],
        "only nulls are counted, so either will do"
    );
    assert!(
        failure("a;b\n1,234;x\n5,678;y\n")
            .contains("in column `a`, a number shaped like `9,999` is ambiguous")
    );
    assert_eq!(numeric(&profile("a;b\n1,234;0,5\n"), "a").max, 1.234);
    let zone = try_profile("at,x\n2024-01-05 10:00 CST,1\n", &timed("at"));
    assert!(
        zone.unwrap_err()
            .to_string()
            .contains("has several meanings")
    );
    let unnamed = try_profile("1.5,2.5\n3.5,4.5\n", &against(&profile("a,b,c\n1,2,3\n")));
    assert!(
        unnamed
            .unwrap_err()
            .to_string()
            .contains("add a header line")
    );
}

#[test]
fn a_spreadsheets_day_numbers_are_named() {
    let message = try_profile("at,x\n45292.5,1\n", &timed("at"))
        .unwrap_err()
        .to_string();
    assert!(message.contains("format the column as dates"), "{message}");
}

#[test]
fn commas_in_quoted_lines_do_not_become_the_delimiter() {
    let text = "id;address\n".to_owned() + &"7;\"Main St, 5\nParis, TX\"\n".repeat(30);
    assert_eq!(
        labels(&profile(text), "address"),
        [("Main St, 5\nParis, TX", 30)]
    );
}

#[test]
fn json_may_quote_numbers_and_flags_but_ids_stay_labels() {
    let plain = profile(
        "{\"n\":1.5,\"ok\":true,\"zip\":\"20095\"}\n{\"n\":null,\"ok\":false,\"zip\":\"10115\"}\n",
    );
    let quoted = "{\"n\":\"1.5\",\"ok\":\"true\",\"zip\":\"20095\"}\n{\"n\":\"NaN\",\"ok\":false,\"zip\":\"10115\"}\n";
    assert_eq!(profile(quoted), plain);
    assert_eq!(
        outline(&plain),
        ["n numeric 1", "ok categorical 0", "zip categorical 0"]
    );
    assert_eq!(numeric(&profiles("zip\n1\n", quoted).1, "zip").max, 20095.0);
    let baseline = profile(parquet(&batch([("n", strings(["1.5"]))])));
    assert_eq!(
        labels(&try_profile(quoted, &against(&baseline)).unwrap(), "n"),
        [("1.5", 1), ("NaN", 1)]
    );
}

#[test]
fn a_word_that_left_the_reference_empty_is_missing_beside_a_label_too() {
    let json = |value: &str| format!("{{\"error\":\"{value}\",\"phone\":\"+14155550100\"}}\n");
    let csv = |value: &str| format!("{value},+1 415\n");
    for (head, line) in [
        ("", &json as &dyn Fn(&str) -> String),
        ("error,phone\n", &csv),
    ] {
        let before = head.to_owned() + &line("none").repeat(30);
        let (_, after) = profiles(&before, before.clone() + &line("timeout"));
        assert_eq!(labels(&after, "error"), [("timeout", 1)]);
    }
    assert_eq!(
        outline(&profile(json("none"))),
        ["error empty 1", "phone categorical 0"]
    );
}

#[test]
fn json_text_may_end_in_half_an_emoji_and_a_repeated_key_in_null() {
    assert_eq!(
        outline(&profile(r#"{"s":"cut \ud83d","n":1,"n":null}"#)),
        ["s categorical 0", "n empty 1"]
    );
}

#[test]
fn one_column_with_decimal_commas_is_not_two() {
    assert_eq!(
        numeric(&profile("x\n1,5\n2,25\n3,5\n"), "x").grid.edges,
        [1.5, 2.25, 3.5]
    );
}

#[test]
fn quotes_hold_delimiters_and_line_endings_across_blocks() {
    let text =
        "note,size\n".to_owned() + &"\"say \"\"hi\"\",\nthen\"\"\n\",5\" pipe\n".repeat(30_000);
    let profile = profile(text);
    assert_eq!(labels(&profile, "note"), [("say \"hi\",\nthen\"", 30_000)]);
    assert_eq!(labels(&profile, "size"), [("5\" pipe", 30_000)]);
}

#[test]
fn a_column_has_the_kind_that_fits_all_its_cells() {
    let text = "zip,code,late\n".to_owned() + &"10115,7,\n".repeat(20_000) + "01067,seven,1.5\n";
    let profile = profile(text);
    assert_eq!(labels(&profile, "zip"), [("01067", 1), ("10115", 20_000)]);
    assert_eq!(
        outline(&profile),
        ["zip categorical 0", "code numeric 1", "late numeric 20000"]
    );
}

#[test]
fn a_few_words_among_numbers_or_dates_are_missing_and_more_make_them_labels() {
    for (words, kinds) in [
        (5, ["n numeric 5", "day temporal 5"]),
        (6, ["n categorical 0", "day categorical 0"]),
    ] {
        let rows = |word: &str, value: &str| {
            value.repeat(50) + &word.repeat(words) + &value.repeat(50 - words)
        };
        let csv = "n,day\n".to_owned() + &rows("error,soon\n", "1.5,2024-01-05\n");
        let json = rows(
            "{\"n\":\"error\",\"day\":\"soon\"}\n",
            "{\"n\":1.5,\"day\":\"2024-01-05\"}\n",
        );
        assert_eq!(outline(&profile(csv)), kinds);
        assert_eq!(outline(&profile(json)), kinds);
    }
}

#[test]
fn the_baseline_settles_kinds_but_hides_no_change_of_type() {
    let reference = "zip,code,n,gone,flag,retyped\n01067,a,1,1,true,1\n10115,7,2,2,false,2\n";
    let (reference, current) = profiles(
        reference,
        "RETYPED,Flag,gone,n,code,zip\nhigh,1,,007.5,7,10115\n",
    );
    let kinds = [
        "RETYPED categorical 0",
        "Flag categorical 0",
        "gone empty 1",
        "n numeric 0",
        "code categorical 0",
        "zip categorical 0",
    ];
    assert_eq!(outline(&current), kinds);
    assert_eq!(labels(&current, "flag"), [("false", 0), ("true", 1)]);
    assert!(
        reference
            .pair(&current)
            .iter()
            .all(|pair| matches!(pair, (Some(_), Some(_))))
    );
}

#[test]
fn a_label_of_the_baseline_is_no_marker() {
    let baseline = profile(parquet(&batch([("country", strings(["NA", "NO"]))])));
    let text = "country\nNA\nNULL\nNO\n";
    assert_eq!(
        outline(&try_profile(text, &against(&baseline)).unwrap()),
        ["country categorical 1"]
    );
    assert_eq!(
        outline(&try_profile(text, &Request::default()).unwrap()),
        ["country categorical 2"]
    );
}

#[test]
fn odd_names_stay_apart() {
    let profile = profile(",a,A,b,b\n0,1,x,2,y\n");
    let columns = [
        "(column 1) skipped 0",
        "a numeric 0",
        "A categorical 0",
        "b numeric 0",
        "b (2) categorical 0",
    ];
    assert_eq!(outline(&profile), columns);
    assert_eq!(
        outline(&self::profile("b,b,b (2)\n1,2,3\n")),
        ["b numeric 0", "b (2) numeric 0", "b (2) (2) numeric 0"]
    );
}

#[test]
fn a_first_row_is_a_header_unless_the_rows_below_show_otherwise() {
    let cases = [
        ("1.5,2.5\n3.5,4.5\n", "_c0 _c1"),
        ("bob,34\nal,35\n", "_c0 _c1"),
        ("user17,a\nuser4,b\n", "_c0 _c1"),
        ("a\t\\N\nb\tc\n", "_c0 _c1"),
        ("name,city\nAda,Oslo\nBo,Lyon\n", "name city"),
        ("country,2019,2020\nChad,5,7\n", "country 2019 2020"),
        ("0,1,2\n5,3,9\n", "0 1 2"),
        ("gene,1,2,3\nBRCA,0.5,7,2\nMYC,4,1,9\n", "gene 1 2 3"),
        ("id,400,405\n1,0.5,0.7\n", "id 400 405"),
        ("type,n\ntype,1\nkind,2\n", "type n"),
        ("day,ada@corp.example\n2024-01-05,1\n", "day _c1"),
        ("full name\nAda King\nBo Lund\n", "full name"),
        (
            "order date\n2024-01-05 10:00\n2024-01-06 11:00\n",
            "order date",
        ),
    ];
    for (text, names) in cases {
        let found: Vec<_> = profile(text)
            .columns
            .into_iter()
            .map(|column| column.name)
            .collect();
        assert_eq!(found.join(" "), names, "{text}");
        assert_eq!(found.len() == 1, !text.contains([',', '\t']), "{text}");
    }
}

#[test]
fn lines_that_are_left_out_are_counted() {
    let notes = profile(format!("Sales report\n{CLEAN},,,\n,,,\nTotal,1227.75,,\n"))
        .left_out
        .notes;
    assert!(
        notes[0].starts_with("left out 2 lines without any value"),
        "{notes:?}"
    );
    assert!(
        notes[1].starts_with("left out 2 lines taken for a title"),
        "{notes:?}"
    );
}
