//! Alembic's revisions and Liquibase's changelogs.

use super::Shop;

fn revision(id: &str, parent: &str, body: &str) -> String {
    let body: String = body.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "\"\"\"A step; op.drop_table('orders')\"\"\"\n\
         from alembic import op\nimport sqlalchemy as sa\nfrom shop.db import tidy\n\
         revision: str = '{id}'\ndown_revision = '{parent}'\nTABLE = 'orders'\n\n\
         def drop_it():\n    op.drop_column(TABLE, 'country')\n\n\
         def upgrade() -> None:\n{body}\n\
         def downgrade() -> None:\n    op.drop_table('orders')\n"
    )
}

#[test]
fn alembics_common_operations_are_read() {
    const UNCLEAR: &[&str] = &["? db/revs/a.py"];
    #[rustfmt::skip]
    let cases: &[(&str, i32, &[&str])] = &[
        ("op.drop_column('orders', 'amount', schema='public')", 1, &["removed amount"]),
        ("op.add_column(TABLE, sa.Column('note', sa.String(length=9), nullable=True))\n\
          op.create_index(op.f('ix'), 'orders', ['note'])", 0, &["added note"]),
        ("op.alter_column('orders', 'amount',\n  existing_type=sa.INTEGER(), type_=sa.BigInteger())",
            0, &["retyped amount BigInteger() widened"]),
        ("op.alter_column('orders', 'amount', type_=sa.Text)", 1, &["retyped amount Text"]),
        ("op.alter_column('orders', 'amount', existing_type=sa.Text(), nullable=False)", 0, &[]),
        ("with op.batch_alter_table('orders', schema=None) as batch:\n  \
          batch.alter_column('amount', new_column_name='revenue')", 1, &["renamed amount revenue"]),
        ("op.rename_table('orders', 'sales')", 1, &["table_renamed sales", "table_created"]),
        ("op.drop_table(table_name='orders')", 1, &["table_dropped"]),
        ("op.create_table('t', sa.Column('id', sa.Integer()), sa.PrimaryKeyConstraint('id'))", 0, &["table_created"]),
        ("op.execute(f'ALTER TABLE {TABLE} '\n  'DROP amount')", 1, &["removed amount"]),
        ("op.get_bind().execute(sa.text('UPDATE orders SET id = :a'), {'a': 1})\n\
          op.execute(sa.table('orders').update().values(id=1))", 0, &[]),
        ("if op.get_bind().dialect.name == 'postgresql':\n  drop_it()", 1, &["removed country"]),
        ("for name in ('amount', 'id'):\n  op.drop_column('orders', name)", 1, UNCLEAR),
        ("op.execute(open('drop.txt').read())", 1, UNCLEAR),
        ("op.alter_column('orders', 'amount', **changes)", 1, UNCLEAR),
        ("op.replace_entity(view)", 1, UNCLEAR),
        ("tidy('orders')", 1, UNCLEAR),
        ("done = tidy(op.get_bind())", 1, UNCLEAR),
        ("sql = 'UPDATE orders SET id = 1'\nslug = tidy('a')\nop.execute(sql)", 0, &[]),
    ];
    for (body, code, expected) in cases {
        let found = Shop::new().outcome(&[("db/revs/a.py", &revision("a", "z", body))], *code);
        assert_eq!(found, *expected, "{body}");
    }
}

#[test]
fn alembics_revisions_run_in_the_order_of_their_chain() {
    let rename = |from, to| format!("op.alter_column('orders', '{from}', new_column_name='{to}')");
    let files = [
        (
            "alembic/versions/b.py",
            &*revision("b", "z", &rename("amount", "tmp")),
        ),
        (
            "alembic/versions/a.py",
            &revision("a", "b", &rename("tmp", "revenue")),
        ),
    ];
    assert_eq!(Shop::new().outcome(&files, 1), ["renamed amount revenue"]);
}

#[test]
fn liquibase_reads_the_same_in_each_format() {
    let xml = r#"<?xml version="1.0"?>
        <databaseChangeLog xmlns="http://www.liquibase.org/xml/ns/dbchangelog">
          <property name="t" value="orders"/>
          <changeSet id="1" author="a">
            <comment>Tidy &amp; widen</comment>
            <renameColumn tableName="${t}" oldColumnName="amount" newColumnName="revenue"/>
            <modifyDataType schemaName="${s}" tableName="orders" columnName="id" newDataType="BIGINT"/>
            <addColumn tableName="orders"><column name="note" type="text"/></addColumn>
            <sql><![CDATA[ALTER TABLE orders DROP country]]></sql>
            <rollback><dropTable tableName="orders"/></rollback>
          </changeSet>
        </databaseChangeLog>"#;
    let yaml = "databaseChangeLog:
- changeSet:
    id: 1
    author:
    changes:
    - renameColumn: {tableName: orders, oldColumnName: amount, newColumnName: revenue}
    - modifyDataType: {tableName: orders, columnName: id, newDataType: BIGINT}
    - addColumn: {tableName: orders, columns: [{column: {name: note, type: text}}]}
    - sql: ALTER TABLE orders DROP country
    rollback:
    - dropTable: {tableName: orders}
";
    let json = r#"{"databaseChangeLog": [{"changeSet": {"id": "1", "changes": [
        {"renameColumn": {"tableName": "orders", "oldColumnName": "amount", "newColumnName": "revenue"}},
        {"modifyColumn": {"tableName": "orders", "columns": [{"column": {"name": "id", "type": "BIGINT"}}]}},
        {"addColumn": {"tableName": "orders", "columns": [{"column": {"name": "note", "type": "text"}}]}},
        {"dropColumn": {"tableName": "orders", "columns": [{"column": {"name": "country"}}]}}]}}]}"#;
    let sql = "--liquibase formatted sql
--changeset a:1
ALTER TABLE orders RENAME amount TO revenue
--rollback ALTER TABLE orders RENAME revenue TO amount;
--changeset a:2
ALTER TABLE orders ALTER id TYPE BIGINT, ADD note text, DROP country
--rollback DROP TABLE orders;
";
    for file in [
        ("a.xml", xml),
        ("large.xml", &(xml.to_owned() + &" ".repeat(2 << 20))),
        ("a.yaml", yaml),
        ("a.json", json),
        ("a.sql", sql),
    ] {
        let expected = [
            "renamed amount revenue",
            "retyped id BIGINT widened",
            "added note",
            "removed country",
        ];
        assert_eq!(Shop::new().outcome(&[file], 1), expected, "{}", file.0);
    }
}

#[test]
fn a_liquibase_change_that_is_not_read_is_listed() {
    let changelog = |inside: &str| format!("<databaseChangeLog>{inside}</databaseChangeLog>");
    let shop = Shop::new();
    for change in [
        r#"<customChange class="Drop"/>"#,
        r#"<mergeColumns tableName="orders" column1Name="amount"/>"#,
        r#"<dropColumn tableName="${table}" columnName="amount"/>"#,
        r#"<sqlFile path="old.sql"/>"#,
        "<dropColumn>",
    ] {
        let text = changelog(&format!("<changeSet>{change}</changeSet>"));
        assert_eq!(
            shop.outcome(&[("db/changelog/1.xml", &text)], 1),
            ["? db/changelog/1.xml"]
        );
    }
    let index = changelog(r#"<changeSet><createIndex tableName="orders"/></changeSet>"#);
    let master = changelog(r#"<include file="classpath:changelog/2.xml"/>"#);
    let files = [("db/changelog/2.xml", &*index), ("db/master.xml", &master)];
    assert_eq!(shop.outcome(&files, 0), [""; 0]);
}
