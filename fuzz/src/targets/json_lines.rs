//! Lines that serde_json reads as objects are read, with the same rows and numbers.

use dataforge_adapters::{Request, Values};
use serde_json::{Map, Value};

use crate::table::profile;

pub fn run(input: &[u8]) {
    let found = profile(&[b"{\"first\":1}\n", input].concat(), &Request::default());
    let lines = input
        .split(|byte| b"\r\n".contains(byte))
        .filter(|line| !line.is_empty());
    let Ok(rows) = lines
        .map(serde_json::from_slice)
        .collect::<Result<Vec<Map<String, Value>>, _>>()
    else {
        return;
    };
    let found = match found {
        Err(error) if error.to_string().contains("64 deep") => return,
        found => found.unwrap(),
    };
    assert_eq!(found.rows, rows.len() as u64 + 1);
    // Other keys could be another spelling of this one.
    if !rows
        .iter()
        .flat_map(Map::keys)
        .all(|key| key.bytes().all(|byte| byte.is_ascii_lowercase()))
    {
        return;
    }
    let cells = rows
        .iter()
        .filter_map(|row| row.get("x"))
        .filter(|cell| !cell.is_null());
    let Some(numbers) = cells.map(Value::as_f64).collect::<Option<Vec<_>>>() else {
        return;
    };
    if let Some(Values::Numeric(counted)) = found.column("x").map(|column| &column.values)
        && counted.grid.origin == 0.0
    {
        assert_eq!(counted.total(), numbers.len() as u64);
        assert_eq!(Some(counted.max), numbers.into_iter().reduce(f64::max));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let lines = r#"{"x": -1.5e3, "s": "a\"\u00e9", "o": {"x": true, "l": [1, {}]}}"#.to_owned()
        + "\n{\"x\":null}\n";
    vec![
        lines.into(),
        b"{\"x\":12.25,\"t\":\"2024-01-05\"}\r\n{\"x\":3}".into(),
    ]
}
