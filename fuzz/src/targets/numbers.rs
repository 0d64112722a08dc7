//! A cell that the standard library reads as a number is that number, to the bit.

use dataforge_adapters::{Request, Values};

use crate::table::profile;

pub fn run(input: &[u8]) {
    let Ok(cell) = str::from_utf8(input) else {
        return;
    };
    // The quick parser leaves the last bytes of a file to the general one, so this takes both.
    let file = format!("id,x\n0.5,\"{cell}\"\n{:40},\"{cell}\"\n", 1);
    let found = profile(file.as_bytes(), &Request::default());
    let Some(expected) = cell.parse::<f64>().ok().filter(|number| number.is_finite()) else {
        return;
    };
    match &found.unwrap().columns[1].values {
        Values::Numeric(counted) if counted.grid.origin == 0.0 => {
            assert_eq!(
                (counted.min, counted.max, counted.total()),
                (expected, expected, 2)
            );
        }
        Values::Numeric(counted) => assert_eq!(counted.grid.origin, expected),
        other => assert!(
            matches!(input, [b'0', b'0'..=b'9', ..]),
            "{cell} is {}",
            other.kind()
        ),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let cells = [
        "-12.5",
        "0.1234567890123456789",
        "1e-7",
        "9007199254740993",
        "($1,234.50)",
        "1 234,5",
        "7%",
    ];
    cells.map(Vec::from).into()
}
