//! Any text can be taken apart as a URN, and one that is accepted is accepted again as it prints.

use dataforge::domain::{Urn, schema::column_name};

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    let urn = Urn::new(text);
    drop((
        urn.name(),
        urn.platform(),
        urn.flow(),
        urn.field().map(|(_, path)| column_name(&path)),
    ));
    assert!(text.contains(&urn.parts().join(",")));
    if let Ok(typed) = text.parse::<Urn>() {
        assert_eq!(typed.to_string().parse(), Ok(typed));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let urns = [
        "urn:li:schemaField:(urn:li:dataset:(urn:li:dataPlatform:s3,a%2Cb,PROD),[version=2.0].[type=é].a)",
        " urn:li:dataJob:(urn:li:dataFlow:(airflow,d,prod),t)",
    ];
    urns.map(Vec::from).into()
}
