//! Reads a type's spelling as its platform means it.

use super::{
    meaning::{Family, Text, Type, UNLIMITED},
    platform::Platform::{self, *},
    spelling::{Spelling, letters, split, split_field, unquote},
};

/// A type past either of these is compared by its text.
const DEEPEST: u32 = 40;
const MOST_MEMBERS: usize = 32;
/// Snowflake's and Trino's ways to write "no limit" are lengths from here up.
const ENDLESS_LENGTH: i64 = 16 << 20;
/// How Redshift reports `VARCHAR(MAX)`.
const REDSHIFT_MAX_LENGTH: i64 = 65_535;

/// What it means when a type gives no size.
#[derive(Clone, Copy, PartialEq)]
pub enum Sizes {
    /// The platform's default.
    Declared,
    /// The same, except for the names under which connectors are known to leave a size out.
    MayBeOmitted,
}

pub struct Parser {
    pub platform: Platform,
    pub sizes: Sizes,
}

impl Parser {
    /// `text` is in lower case.
    pub fn parse(&self, text: &str, depth: u32) -> Type {
        let text = text.trim();
        let members = split(text, '|');
        if depth > DEEPEST || members.len() > MOST_MEMBERS {
            return Type::Named {
                name: letters(text),
                arguments: Vec::new(),
            };
        }
        if members.len() > 1 {
            return self.union(&members, depth);
        }
        if let Some(element) = array_element(text) {
            return Type::Array(Box::new(self.parse(element, depth + 1)));
        }
        let spelling = Spelling::of(python_class(text).unwrap_or(text));
        // Spark writes `LongType`, and PyHive `HiveDate`.
        let name = spelling
            .name
            .trim_start_matches("hive")
            .trim_end_matches("type");
        self.class(&spelling.name)
            .or_else(|| self.number(name, &spelling))
            .or_else(|| self.text(name, &spelling))
            .or_else(|| self.binary(name, &spelling))
            .or_else(|| self.time(name, &spelling))
            .or_else(|| self.nested(name, &spelling, depth))
            .unwrap_or_else(|| self.other(name, &spelling))
    }

    /// What stands in place of a type that the connector does not give.
    fn class(&self, name: &str) -> Option<Type> {
        Some(match name {
            "" | "unknown" | "null" | "nulltype" | "none" | "user-defined" => Type::Unknown,
            "numbertype" => Type::Any(Family::Number),
            "stringtype" => Type::Any(Family::Text),
            "timetype" => Type::Any(Family::Time),
            _ => return None,
        })
    }

    fn number(&self, name: &str, spelling: &Spelling) -> Option<Type> {
        if let Some((bits, is_signed)) = self.integer(name, spelling) {
            return Some(match self.platform {
                Snowflake | Oracle => Type::Decimal {
                    whole_digits: Some(38),
                    scale: Some(0),
                },
                BigQuery | Sqlite => Type::Integer {
                    bits: 64,
                    is_signed: true,
                },
                _ => Type::Integer { bits, is_signed },
            });
        }
        let precision = spelling.number(0, "precision");
        let bits = match name {
            "numeric" | "decimal" | "dec" | "number" | "bignumeric" | "bigdecimal"
            | "decimal128" | "decimal256" => {
                return Some(self.decimal(name, precision, spelling.number(1, "scale")));
            }
            "halffloat" | "float16" => Some(16),
            "real" | "float4" | "float32" | "binary float" => Some(32),
            "double" | "double precision" | "float8" | "float64" | "binary double" => Some(64),
            "float" => match (precision, self.platform) {
                (Some(..=24), _) | (None, MySql | ClickHouse | Other) => Some(32),
                (None, Dbt) => None,
                _ => Some(64),
            },
            _ => return None,
        };
        let is_double = matches!(self.platform, Snowflake | BigQuery | Sqlite)
            || (self.platform == MySql && name == "real");
        Some(Type::Float {
            bits: if is_double { Some(64) } else { bits },
        })
    }

    /// Its bits, and whether it has a sign.
    fn integer(&self, name: &str, spelling: &Spelling) -> Option<(i64, bool)> {
        let unsigned = name.strip_prefix('u');
        let bits = match unsigned.unwrap_or(name) {
            "bool" | "boolean" if self.platform == MySql => 8,
            "serial" if self.platform == MySql => return Some((64, false)),
            "tinyint" if self.platform == SqlServer => return Some((8, false)),
            // SQL counts bytes here. Arrow, NumPy and ClickHouse count bits.
            "int8" if unsigned.is_some() || self.platform == ClickHouse => 8,
            "tinyint" | "byteint" | "byte" | "int1" => 8,
            "smallint" | "smallinteger" | "short" | "int2" | "int16" | "smallserial"
            | "serial2" => 16,
            "mediumint" => 24,
            "int" | "integer" | "int4" | "int32" | "serial" | "serial4" => 32,
            "bigint" | "biginteger" | "long" | "int8" | "int64" | "bigserial" | "serial8" => 64,
            "hugeint" | "largeint" | "int128" => 128,
            "int256" => 256,
            _ => return None,
        };
        Some((bits, unsigned.is_none() && !spelling.is_set("unsigned")))
    }

    fn decimal(&self, name: &str, precision: Option<i64>, scale: Option<i64>) -> Type {
        let default = match self.platform {
            // Snowflake's information schema says `NUMBER` whatever the size.
            Snowflake if name == "number" && self.sizes == Sizes::MayBeOmitted => None,
            Snowflake => Some((38, 0)),
            Oracle if scale.is_some() => Some((38, scale.unwrap_or(0))),
            BigQuery if name.starts_with("big") => Some((38, 38)),
            BigQuery => Some((29, 9)),
            Postgres | Oracle => Some((UNLIMITED, UNLIMITED)),
            MySql => Some((10, 0)),
            Redshift | SqlServer => Some((18, 0)),
            ClickHouse | Dbt | Sqlite | Other => None,
        };
        let scale = scale.unwrap_or(0);
        let given = precision.map(|precision| (precision.saturating_sub(scale), scale));
        let (whole_digits, scale) = given.or(default).unzip();
        Type::Decimal {
            whole_digits,
            scale,
        }
    }

    fn text(&self, name: &str, spelling: &Spelling) -> Option<Type> {
        let is_padded = matches!(
            name,
            "char" | "character" | "nchar" | "bpchar" | "national character"
        );
        let default = match (name, self.platform) {
            ("bpchar", _) => None,
            _ if is_padded => Some(1),
            ("tinytext", _) => Some(255),
            ("mediumtext", _) => Some((1 << 24) - 1),
            ("text", MySql) => Some(65_535),
            // These information schemas give such a name whatever the length.
            ("text", Snowflake | Dbt) | ("character varying", Redshift | Dbt)
                if self.sizes == Sizes::MayBeOmitted =>
            {
                None
            }
            ("text" | "varchar" | "nvarchar" | "character varying", Redshift) => Some(256),
            (
                "varchar"
                | "character varying"
                | "char varying"
                | "varchar2"
                | "nvarchar"
                | "nvarchar2"
                | "national character varying"
                | "text"
                | "ntext"
                | "longtext"
                | "string"
                | "str"
                | "utf8"
                | "large string"
                | "large utf8"
                | "string view"
                | "clob"
                | "nclob"
                | "unicode"
                | "unicodetext"
                | "autostring",
                _,
            ) => Some(UNLIMITED),
            _ => return None,
        };
        let collation = spelling
            .option("collation")
            .filter(|name| *name != "default");
        let charset = spelling
            .option("charset")
            .or(collation.filter(|_| self.platform == MySql));
        let repertoire = match charset.and_then(|name| name.split('_').next()) {
            Some("utf8mb4" | "utf16" | "utf32") => Some(4),
            Some("utf8" | "utf8mb3" | "ucs2") => Some(3),
            Some(_) => Some(1),
            None if self.platform == SqlServer => {
                Some(if name.starts_with(['n', 'u']) { 4 } else { 1 })
            }
            None => None,
        };
        let length = match self.length(spelling, default) {
            Some(REDSHIFT_MAX_LENGTH) if self.platform == Redshift => Some(UNLIMITED),
            length => length,
        };
        Some(Type::Text(Text {
            length,
            is_padded: is_padded && !matches!(self.platform, Snowflake | Sqlite),
            repertoire,
            collation: collation.map(str::to_owned),
        }))
    }

    fn binary(&self, name: &str, spelling: &Spelling) -> Option<Type> {
        let default = match (name, self.platform) {
            ("tinyblob", _) => Some(255),
            ("blob", MySql) => Some(65_535),
            ("mediumblob", _) => Some((1 << 24) - 1),
            ("binary", MySql | SqlServer) => Some(1),
            ("binary" | "varbinary", Snowflake) => None,
            (
                "binary" | "varbinary" | "binary varying" | "varbyte" | "bytea" | "bytes" | "blob"
                | "longblob" | "largebinary" | "large binary" | "raw" | "image",
                _,
            ) => Some(UNLIMITED),
            _ => return None,
        };
        Some(Type::Binary {
            length: self.length(spelling, default),
        })
    }

    fn length(&self, spelling: &Spelling, default: Option<i64>) -> Option<i64> {
        match spelling.number(0, "length") {
            // SQLite takes a length and ignores it.
            _ if self.platform == Sqlite || spelling.argument(0, "length") == Some("max") => {
                Some(UNLIMITED)
            }
            Some(..0 | ENDLESS_LENGTH..) => Some(UNLIMITED),
            Some(length) => Some(length),
            None => default,
        }
    }

    fn time(&self, name: &str, spelling: &Spelling) -> Option<Type> {
        let (base, zone) = ["timestamp", "smalldatetime", "datetime", "time"]
            .into_iter()
            .find_map(|base| Some((base, name.strip_prefix(base)?.trim())))
            .or((name == "date").then_some(("date", "")))
            .or(matches!(name, "date32" | "date64").then_some(("date", "")))?;
        let mut variant = 0;
        let is_zoned = match zone {
            _ if base == "date" => return Some(Type::Date),
            _ if spelling.is_set("timezone") || spelling.option("tz").is_some() => Some(true),
            "with time zone" | "tz" | "offset" => Some(true),
            "with local time zone" | "ltz" => {
                variant = u8::from(matches!(self.platform, Snowflake | Oracle));
                Some(true)
            }
            "without time zone" | "ntz" => Some(false),
            "" | "2" | "32" | "64" => match (base, self.platform) {
                ("timestamp", BigQuery) => Some(true),
                ("timestamp", MySql) => {
                    variant = 1;
                    Some(false)
                }
                // Spark's plain `timestamp` has a zone, and Trino's has none.
                ("timestamp", Dbt | Other) if spelling.arguments.is_empty() => None,
                _ => Some(false),
            },
            _ => return None,
        };
        let digits = match spelling.arguments.first().copied() {
            Some("s") => Some(0),
            Some("ms") => Some(3),
            Some("us") => Some(6),
            Some("ns") => Some(9),
            _ => spelling
                .number(0, "precision")
                .or(spelling.number(0, "fsp")),
        };
        let default = match (self.platform, name) {
            (MySql | ClickHouse, _) | (_, "smalldatetime") => Some(0),
            (SqlServer, "datetime") => Some(3),
            (SqlServer, _) => Some(7),
            (Postgres | Redshift | Oracle | BigQuery, _) => Some(6),
            (Snowflake, _) if self.sizes == Sizes::Declared => Some(9),
            _ => None,
        };
        Some(Type::Time {
            has_date: base != "time",
            is_zoned,
            digits: digits.or(default),
            variant,
        })
    }

    fn nested(&self, name: &str, spelling: &Spelling, depth: u32) -> Option<Type> {
        let inner = |text: &str| self.parse(text, depth + 1);
        let argument = |at: usize| {
            spelling
                .arguments
                .get(at)
                .map_or(Type::Unknown, |text| inner(text))
        };
        Some(match name {
            "nullable" | "lowcardinality" | "optional" => argument(0),
            "array" | "list" | "large list" => {
                // Arrow names the element: `list<item: int64>`.
                let first = spelling.arguments.first().copied().unwrap_or_default();
                let element = ["item:", "element:"]
                    .iter()
                    .find_map(|label| first.strip_prefix(label));
                Type::Array(Box::new(inner(element.unwrap_or(first))))
            }
            "map" => Type::Map(Box::new([argument(0), argument(1)])),
            "struct" | "record" | "row" | "tuple" | "object" => {
                let fields = spelling.arguments.iter().enumerate();
                let fields = fields.map(|(at, field)| match split_field(field) {
                    Some((name, data_type)) => (name.to_owned(), inner(data_type)),
                    None => (at.to_string(), inner(field)),
                });
                Type::Struct(fields.collect())
            }
            "union" if spelling.arguments.len() <= MOST_MEMBERS => {
                self.union(&spelling.arguments, depth)
            }
            _ => return None,
        })
    }

    /// `null` is no member, and neither is the `union` that Avro lists beside the members.
    fn union(&self, members: &[&str], depth: u32) -> Type {
        let members = members.iter().map(|member| self.parse(member, depth + 1));
        let members: Vec<_> = members.filter(|member| *member != Type::Unknown).collect();
        if members.is_empty() {
            Type::Unknown
        } else {
            Type::Union(members)
        }
    }

    fn other(&self, name: &str, spelling: &Spelling) -> Type {
        let arguments = || {
            spelling
                .arguments
                .iter()
                .map(|text| unquote(text).to_owned())
        };
        match name {
            "bool" | "boolean" => Type::Boolean,
            "bit" if self.platform == SqlServer => Type::Boolean,
            "json" | "jsonb" => Type::Json {
                is_binary: name == "jsonb",
            },
            "enum" | "enum8" | "enum16" | "set" => Type::Enum {
                name: spelling.option("name").map(|name| name.replace('_', " ")),
                labels: arguments().collect(),
            },
            "uuid" | "uniqueidentifier" => Type::Named {
                name: "uuid".to_owned(),
                arguments: Vec::new(),
            },
            _ => Type::Named {
                name: spelling.name.replace("bit varying", "varbit"),
                arguments: arguments()
                    .chain(
                        ["length", "dim"]
                            .iter()
                            .filter_map(|key| Some(spelling.option(key)?.to_owned())),
                    )
                    .map(|argument| letters(&argument))
                    .collect(),
            },
        }
    }
}

/// The `int` of `int[]`, `int[3]` or `int array`.
fn array_element(text: &str) -> Option<&str> {
    let before_size = text
        .strip_suffix(']')
        .map(|text| text.trim_end_matches(char::is_numeric));
    match before_size {
        Some(text) => text.strip_suffix('['),
        None => text.strip_suffix(" array"),
    }
}

/// The `HiveDate` of `<class 'pyhive.sqlalchemy_hive.HiveDate'>`.
fn python_class(text: &str) -> Option<&str> {
    text.strip_prefix("<class '")?
        .strip_suffix("'>")?
        .rsplit('.')
        .next()
}
