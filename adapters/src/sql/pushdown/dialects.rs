//! The table of dialects: everything in which the SQL of one database differs from another's.
//! [`Dialect`] says what each entry means.

use super::dialect::{Dialect, Sampler, Search, Unnest};

/// What the dialects below have unless they say otherwise.
const STANDARD: Dialect = Dialect {
    most_columns: 100,
    most_text: 950_000,
    quote: "\"",
    escapes: &[("\"", "\"\"")],
    evaluate_once: "",
    text: "CAST({0} AS varchar)",
    double: "CAST({0} AS double precision)",
    integer: "CAST({0} AS bigint)",
    long_integer: "decimal(20, 0)",
    infinity: "'Infinity'",
    timestamp: "TIMESTAMP '{0}'",
    divide: "({0}) / ({1})",
    random: "random()",
    number_of_text: "try_cast(trim({0}) AS decimal(38, 16))",
    hash_of_text: "",
    hash_of_number: "",
    seconds: "",
    iso_instant: "CAST({0} AS timestamptz)",
    doubles: "",
    search: Search::LowerBounds,
    unnest: Unnest::SelectList,
    sampler: Sampler::Seeded,
};

pub(crate) static POSTGRES: Dialect = Dialect {
    most_columns: 400,
    most_text: 16_000_000,
    // Without the quotes the planner sees a cast, and rules out parallel workers.
    evaluate_once: " OFFSET '0'",
    text: "CAST({0} AS text) COLLATE \"C\"",
    number_of_text: "CASE WHEN {0} ~ '^ *-?[0-9]{1,30}([.][0-9]{1,30})? *$' THEN CAST({0} AS numeric) END",
    hash_of_text: "hashtext({0})",
    hash_of_number: "hashfloat8({0})",
    seconds: "date_part('epoch', {0})",
    doubles: "CAST('{{0}}' AS float8[])",
    ..STANDARD
};

pub(crate) static TRINO: Dialect = Dialect {
    hash_of_text: "crc32(to_utf8({0}))",
    hash_of_number: "crc32(to_ieee754_64({0}))",
    seconds: "to_unixtime(CAST({0} AS timestamp(6) with time zone))",
    iso_instant: "CAST(replace(replace({0}, 'UTC', 'Z'), 'T', ' ') AS timestamp(6) with time zone)",
    // It refuses a long `ARRAY[…]`, and refuses to look for NaN.
    doubles: "CAST(JSON '[{0}]' AS array(double))",
    search: Search::Edges {
        reached: "width_bucket(IF(is_finite({0}), {0}), {1})",
        edge: "{0}[{1}]",
    },
    unnest: Unnest::CrossJoin,
    sampler: Sampler::Hashed {
        number: "coalesce(to_ieee754_64({0}), X'00'), X'1F'",
        text: "coalesce(to_utf8({0}), X'00'), X'1F'",
        row: "xxhash64(concat({0}))",
        uniform: "bitwise_right_shift(from_big_endian_64(xxhash64(concat({0}, to_big_endian_64({1})))), 11)",
    },
    ..STANDARD
};

pub(crate) static DUCKDB: Dialect = Dialect {
    most_text: 16_000_000,
    divide: "({0}) // ({1})",
    hash_of_text: "CASE WHEN {0} IS NOT NULL THEN CAST(hash({0}) >> 32 AS bigint) END",
    hash_of_number: "CAST(hash({0}) >> 32 AS bigint)",
    seconds: "epoch({0})",
    doubles: "CAST('[{0}]' AS double[])",
    search: Search::Tree,
    sampler: Sampler::Hashed {
        number: "{0}",
        text: "{0}",
        row: "hash({0})",
        uniform: "(hash(hash({0}, {1})) >> 11)",
    },
    ..STANDARD
};

pub(crate) static SNOWFLAKE: Dialect = Dialect {
    infinity: "'inf'",
    // Its division keeps six decimals, which would round a quotient such as 0.9999999 up.
    divide: "(({0}) - mod({0}, {1})) / ({1})",
    random: "uniform(CAST(0 AS float), CAST(1 AS float), random())",
    hash_of_text: "CASE WHEN {0} IS NOT NULL THEN mod(hash({0}), 2147483647) END",
    hash_of_number: "mod(hash({0}), 2147483647)",
    seconds: "CAST(date_part(epoch_microsecond, CAST({0} AS timestamp_tz)) AS double) / 1000000",
    iso_instant: "CAST({0} AS timestamp_tz)",
    doubles: "[{0}]",
    search: Search::Edges {
        reached: "CAST(reduce([{2}], 0, (k, step) -> \
            iff(CAST(({1})[CAST(k + step - 1 AS integer)] AS double) <= {0}, k + step, k)) AS integer)",
        edge: "CAST({0}[CAST(greatest({1} - 1, 0) AS integer)] AS double)",
    },
    unnest: Unnest::Positions("(VALUES {0}) AS positions (place)", "({0})"),
    sampler: Sampler::Hashed {
        number: "{0}",
        text: "{0}",
        row: "hash({0})",
        uniform: "abs(mod(hash({0}, {1}), 9007199254740992))",
    },
    ..STANDARD
};

pub(crate) static BIGQUERY: Dialect = Dialect {
    quote: "`",
    escapes: &[("\\", "\\\\"), ("`", "\\`")],
    text: "CAST({0} AS STRING)",
    double: "CAST({0} AS FLOAT64)",
    integer: "CAST({0} AS INT64)",
    long_integer: "NUMERIC",
    infinity: "'inf'",
    // Bare text is taken as a TIMESTAMP or a DATETIME, whichever the column is.
    timestamp: "'{0}'",
    divide: "DIV({0}, {1})",
    random: "RAND()",
    number_of_text: "SAFE_CAST(TRIM({0}) AS BIGNUMERIC)",
    hash_of_text: "(FARM_FINGERPRINT({0}) >> 32)",
    hash_of_number: "(FARM_FINGERPRINT(CAST({0} AS STRING)) >> 32)",
    seconds: "UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 1e6",
    iso_instant: "CAST({0} AS TIMESTAMP)",
    doubles: "ARRAY<FLOAT64>[{0}]",
    search: Search::Edges {
        reached: "RANGE_BUCKET({0}, {1})",
        edge: "{0}[SAFE_ORDINAL({1})]",
    },
    unnest: Unnest::Positions("UNNEST([{0}]) AS place", "{0}"),
    sampler: Sampler::Hashed {
        number: "{0}",
        text: "{0}",
        row: "FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({0})))",
        uniform: "(FARM_FINGERPRINT(FORMAT('%d %d', {0}, {1})) >> 11)",
    },
    ..STANDARD
};

pub(crate) static DATABRICKS: Dialect = Dialect {
    most_text: 8_000_000,
    quote: "`",
    escapes: &[("`", "``")],
    text: "CAST({0} AS string)",
    double: "CAST({0} AS double)",
    divide: "({0}) div ({1})",
    random: "rand()",
    hash_of_text: "crc32(CAST({0} AS binary))",
    hash_of_number: "hash({0})",
    seconds: "unix_micros(CAST({0} AS timestamp)) / 1e6",
    iso_instant: "CAST({0} AS timestamp)",
    doubles: "from_json('[{0}]', 'array<double>')",
    search: Search::Edges {
        reached: "aggregate(array({2}), 0, (k, step) -> if(get({1}, k + step - 1) <= {0}, k + step, k))",
        edge: "get({0}, {1} - 1)",
    },
    unnest: Unnest::Positions("(VALUES {0}) AS positions (place)", "({0})"),
    sampler: Sampler::Hashed {
        number: "{0}, {0} IS NULL",
        text: "{0}, {0} IS NULL",
        row: "xxhash64({0})",
        uniform: "shiftrightunsigned(xxhash64({0}, {1}), 11)",
    },
    ..STANDARD
};
