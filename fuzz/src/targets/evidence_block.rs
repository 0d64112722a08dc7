//! A block that is read from a description is read the same once written back, amid any prose.

use dataforge::monitor::incident::ParsedBlock;

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    let ParsedBlock::Found(record) = ParsedBlock::read(text) else {
        return;
    };
    let block = record.to_markdown(true);
    match ParsedBlock::read(&format!("{text}\n\n{block}\n\nA note with ``` in it")) {
        ParsedBlock::Found(again) => assert_eq!(again.to_markdown(true), block),
        other => panic!("{other:?} from {block}"),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let rows = include_str!("../../../tests/fixtures/0.1.0/state.sql").lines();
    let bodies = rows
        .filter_map(|row| Some(row[row.find("'{")? + 1..row.rfind("}'")? + 1].replace("''", "'")));
    let description = |body: String| {
        let written: serde_json::Value = serde_json::from_str(&body).ok()?;
        let text = written["aspects"]["incidentInfo"][1]["description"].as_str()?;
        Some(text[text.find("```")?..].replace("  ", "").into_bytes())
    };
    bodies.filter_map(description).collect()
}
