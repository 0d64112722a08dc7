//! Pairs of spellings, as connectors and migrations write them.

use proptest::{prelude::*, test_runner::RngSeed};

use super::{Effect, Platform};

/// Each line is a platform, a type, a sign and another type. The signs: `=` one type, `~`
/// compatible, `<` widened (and breaking the other way), `!` breaking either way.
const PAIRS: &str = r#"
mysql      INTEGER()  =  INTEGER
mysql      INTEGER(display_width=11, unsigned=True)  =  int unsigned
mysql      VARCHAR(length=50)  =  VARCHAR(50)
mysql      VARCHAR(charset='utf8mb4', collation='utf8mb4_bin', length=50)  =  VARCHAR(50) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin
mysql      DECIMAL(precision=10, scale=2)  =  NUMERIC(10, 2)
mysql      DECIMAL  =  decimal(10,0)
mysql      TINYINT(display_width=1)  =  BOOLEAN
mysql      DATETIME(fsp=6)  =  DATETIME(6)
mysql      DOUBLE(asdecimal=True)  =  DOUBLE
mysql      ENUM('M', 'F')  =  enum('M','F')
mysql      ENUM('a','b')  ~  ENUM('b','a')
mysql      TIMESTAMP  ~  DATETIME
mysql      VARCHAR(9) COLLATE utf8mb4_bin  ~  VARCHAR(9) COLLATE utf8mb4_0900_ai_ci
mysql      ENUM('a,b','c')  <  ENUM('a,b','c','d)')
mysql      ENUM('new','paid')  <  VARCHAR(10)
mysql      VARCHAR(9) CHARACTER SET latin1  <  VARCHAR(9) CHARACTER SET utf8mb4
mysql      TEXT  <  MEDIUMTEXT
mysql      FLOAT  <  DOUBLE
mysql      INT UNSIGNED  <  BIGINT
mysql      DATETIME  <  DATETIME(3)
mysql      INT  !  INT UNSIGNED
mysql      ENUM('a','b')  !  ENUM('a','c')
postgres   int4  =  INTEGER
postgres   bigserial  =  int8
postgres   character varying(20)  =  VARCHAR(length=20)
postgres   VARCHAR  =  TEXT
postgres   DOUBLE_PRECISION(precision=53)  =  DOUBLE PRECISION
postgres   FLOAT  =  float8
postgres   TIMESTAMP(timezone=True)  =  timestamp(6) with time zone
postgres   timestamp without time zone  =  TIMESTAMP()
postgres   timetz  =  TIME WITH TIME ZONE
postgres   ARRAY(INTEGER())  =  int4[]
postgres   JSONB(astext_type=Text())  =  JSONB
postgres   ENUM('sad', 'ok', name='user_mood')  =  public.user_mood
postgres   NullType()  =  geometry(POINT,4326)
postgres   VECTOR(dim=3)  =  vector(3)
postgres   NUMERIC(10)  =  NUMERIC(10, 0)
postgres   JSON  ~  JSONB
postgres   INTEGER  <  BIGINT
postgres   INTEGER  <  NUMERIC(12,2)
postgres   INTEGER  <  DOUBLE PRECISION
postgres   NUMERIC(9,0)  <  INTEGER
postgres   NUMERIC(10,2)  <  NUMERIC(12,4)
postgres   NUMERIC(10,2)  <  NUMERIC
postgres   VARCHAR(50)  <  TEXT
postgres   CHAR(2)  <  VARCHAR(2)
postgres   REAL  <  FLOAT
postgres   INT[]  <  BIGINT[]
postgres   BIGINT  !  DOUBLE PRECISION
postgres   NUMERIC(10,2)  !  NUMERIC(10,4)
postgres   NUMERIC(10,2)  !  DOUBLE PRECISION
postgres   TIMESTAMP  !  TIMESTAMPTZ
postgres   DATE  !  TIMESTAMP
postgres   BOOLEAN  !  SMALLINT
postgres   UUID  !  TEXT
postgres   INT  !  INT[]
postgres   vector(3)  !  vector(4)
postgres   mood  !  status
snowflake  BIGINT  =  NUMBER(38,0)
snowflake  DECIMAL(precision=38, scale=0)  =  INT
snowflake  NUMBER  =  NUMBER(10,2)
snowflake  TEXT  =  VARCHAR(100)
snowflake  VARCHAR(16777216)  =  STRING
snowflake  VARCHAR(16777216)  =  VARCHAR(134217728)
snowflake  FLOAT  =  DOUBLE PRECISION
snowflake  TIMESTAMP_NTZ(9)  =  DATETIME
snowflake  TIMESTAMP_LTZ  ~  TIMESTAMP_TZ
snowflake  VARCHAR(11)  <  VARCHAR(16777216)
snowflake  NUMBER(10,0)  <  NUMBER(38,0)
snowflake  NUMBER(38,0)  !  FLOAT
snowflake  TIMESTAMP_NTZ  !  TIMESTAMP_LTZ
redshift   character varying(256)  =  VARCHAR
redshift   character varying(256)  =  TEXT
redshift   character varying(256)  =  NVARCHAR
redshift   character varying(65535)  =  VARCHAR(MAX)
redshift   character varying  =  VARCHAR(1000)
redshift   character varying(100)  <  VARCHAR
redshift   VARCHAR  <  character varying(1000)
bigquery   INTEGER  =  INT64
bigquery   FLOAT  =  FLOAT64
bigquery   NUMERIC  =  NUMERIC(38, 9)
bigquery   RECORD  =  STRUCT<a INT64>
bigquery   STRUCT<a INT64, b ARRAY<STRING>>  <  STRUCT<a INT64, b ARRAY<STRING>, c BOOL>
bigquery   INT64  <  NUMERIC
bigquery   NUMERIC  <  BIGNUMERIC
bigquery   TIMESTAMP  !  DATETIME
mssql      BIT  =  BOOLEAN
mssql      NVARCHAR(length=50, collation='Latin1_CI')  =  NVARCHAR(50) COLLATE Latin1_CI
mssql      NVARCHAR(max)  =  NVARCHAR
mssql      VARCHAR(50)  <  NVARCHAR(50)
mssql      DATETIME  <  DATETIME2
oracle     NUMBER(precision=10, scale=0, asdecimal=False)  =  NUMBER(10)
oracle     VARCHAR2(50 CHAR)  =  VARCHAR(length=50)
oracle     NUMBER(10,2)  <  NUMBER
clickhouse LowCardinality(Nullable(String))  =  String
clickhouse Int8  <  Int16
clickhouse UInt32  <  Int64
clickhouse Enum8('a' = 1)  <  Enum8('a' = 1, 'b' = 2)
dbt        NUMBER  =  integer
dbt        INT64  =  integer
dbt        FLOAT  =  double
dbt        integer  <  bigint
hive       <class 'pyhive.sqlalchemy_hive.HiveDate'>  =  date
hive       LongType()  =  bigint
hive       DecimalType(10,2)  =  decimal(10,2)
hive       struct<a:int,b:string>  =  ROW(a integer, "b" varchar)
hive       map<string,int>  <  map<string,bigint>
hive       array<struct<a:int>>  <  array<struct<a:int,b:date>>
hive       float  <  double
hive       struct<a:int>  !  struct<a:string,b:int>
s3         timestamp[us, tz=UTC]  =  timestamp(6) with time zone
s3         list<item: int64>  =  array<long>
s3         decimal128(10, 2)  =  DECIMAL(10,2)
s3         large_string  =  string
s3         date32[day]  =  DATE
s3         int32  <  int64
kafka      null | string | union  =  string
kafka      NumberType  =  long
kafka      int  <  int | long
kafka      NumberType  !  string
mongodb    integer  !  integer | string
"#;

#[test]
fn a_type_is_what_it_holds() {
    let mut wrong = Vec::new();
    for line in PAIRS.trim().lines() {
        let (platform, pair) = line.split_once(' ').unwrap();
        let [old, sign, new] = pair.trim().split("  ").collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let expected = match sign {
            "=" => [None; 2],
            "~" => [Some(Effect::Compatible); 2],
            "<" => [Some(Effect::Widened), Some(Effect::Breaking)],
            _ => [Some(Effect::Breaking); 2],
        };
        let platform = Platform::named(platform);
        let found = [platform.retype(old, new), platform.retype(new, old)];
        if found != expected {
            wrong.push(format!("{line}: {found:?}"));
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn a_collation_breaks_nothing() {
    let collated = "VARCHAR(50) COLLATE \"en_US\"";
    let retype = |from, to| Platform::Postgres.retype(from, to);
    assert_eq!(retype("VARCHAR(50)", collated), Some(Effect::Widened));
    assert_eq!(retype(collated, "VARCHAR(50)"), Some(Effect::Compatible));
    assert_eq!(retype("VARCHAR(60)", collated), Some(Effect::Breaking));
}

#[test]
fn a_declared_type_takes_the_default_size() {
    let declare = |from, to| Platform::Snowflake.redeclare(from, to);
    assert_eq!(declare("NUMBER(10,2)", "NUMBER"), Some(Effect::Breaking));
    assert_eq!(declare("VARCHAR(9)", "TEXT"), Some(Effect::Widened));
    assert_eq!(declare("NUMBER(38,0)", "NUMBER"), None);
    let declare = |from| Platform::Redshift.redeclare(from, "character varying");
    assert_eq!(declare("VARCHAR(256)"), None);
    assert_eq!(declare("VARCHAR(1000)"), Some(Effect::Breaking));
}

#[test]
fn a_type_that_is_nested_without_end_is_compared_by_its_text() {
    let nested = |inner| format!("{}{inner}{}", "array<".repeat(5000), ">".repeat(5000));
    let effect = Platform::Other.retype(&nested("int"), &nested("bigint"));
    assert_eq!(effect, Some(Effect::Breaking));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn being_one_type_holds_both_ways(
        types in proptest::array::uniform2(
            "(int|text|decimal|struct|enum|timestamp|array|[(<\\[)>\\],|:='é 0-9-]){0,9}"
        )
    ) {
        let [a, b] = &types;
        let platform = Platform::Postgres;
        prop_assert_eq!(platform.retype(a, b).is_none(), platform.retype(b, a).is_none());
    }
}
