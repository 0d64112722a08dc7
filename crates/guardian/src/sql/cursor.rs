//! Walks the tokens of one statement. DDL is read clause by clause from here, since a whole
//! grammar refuses a statement for any vendor option in it, however harmless.

use sqlparser::{parser::Parser, tokenizer::Token};

use super::dialect::Dialect;
use crate::fact::Unclear;

/// A type is parsed and printed by recursion.
const DEEPEST_TYPE: i32 = 40;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [Token],
    pub dialect: Dialect,
}

impl<'a> Cursor<'a> {
    pub fn new(rest: &'a [Token], dialect: Dialect) -> Self {
        Self { rest, dialect }
    }

    pub fn is_done(self) -> bool {
        self.rest.is_empty()
    }

    /// Whether one of `phrases`, each of words with single spaces between, comes next.
    pub fn is_any(mut self, phrases: &[&str]) -> bool {
        self.eat_any(phrases)
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let mut tokens = self.rest.iter();
        let is_next = phrase.split(' ').all(|wanted| {
            matches!(tokens.next(), Some(Token::Word(word))
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
        });
        if is_next {
            self.rest = tokens.as_slice();
        }
        is_next
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        let is_next = self.rest.first() == Some(token);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    /// Passes one token, or all that a pair of brackets holds, those of `STRUCT<…>` included.
    pub fn skip(&mut self) {
        let mut angles = 0_u32;
        loop {
            match self.rest {
                [Token::Gt, ..] => angles = angles.saturating_sub(1),
                [Token::ShiftRight, ..] => angles = angles.saturating_sub(2),
                [_, Token::Lt, ..] => angles += u32::from(self.is_any(&["STRUCT", "ARRAY"])),
                _ => {}
            }
            if self.group().is_none() {
                self.rest = self.rest.get(1..).unwrap_or_default();
            }
            if angles == 0 || self.is_done() {
                break;
            }
        }
    }

    /// Passes everything up to and including `phrase`, outside brackets.
    pub fn seek(&mut self, phrase: &str) -> bool {
        while !self.is_done() {
            if self.eat(phrase) {
                return true;
            }
            self.skip();
        }
        false
    }

    /// The inside of the brackets that come next. Unclosed ones run to the end.
    pub fn group(&mut self) -> Option<Self> {
        if !matches!(self.rest.first()?, Token::LParen | Token::LBracket) {
            return None;
        }
        let mut depth = 0;
        let end = self.rest.iter().position(|token| {
            depth += i32::from(matches!(token, Token::LParen | Token::LBracket));
            depth -= i32::from(matches!(token, Token::RParen | Token::RBracket));
            depth == 0
        });
        let end = end.unwrap_or(self.rest.len());
        let inside = Self {
            rest: &self.rest[1..end],
            ..*self
        };
        self.rest = self.rest.get(end + 1..).unwrap_or_default();
        Some(inside)
    }

    /// Splits at the commas outside brackets.
    pub fn items(mut self) -> Vec<Self> {
        let mut items = Vec::new();
        let mut start = self.rest;
        while let Some((token, after)) = self.rest.split_first() {
            if *token == Token::Comma {
                items.push(Self {
                    rest: &start[..start.len() - self.rest.len()],
                    ..self
                });
                start = after;
            }
            self.skip();
        }
        items.push(Self {
            rest: start,
            ..self
        });
        items.retain(|item| !item.is_done());
        items
    }

    pub fn identifier(&mut self) -> Result<String, Unclear> {
        // SQL Server and SQLite quote a name as `[order total]`.
        if self.rest.first() == Some(&Token::LBracket) {
            let is_name = |inside: &Self| {
                inside
                    .rest
                    .iter()
                    .all(|token| matches!(token, Token::Word(_)))
            };
            return self
                .group()
                .filter(is_name)
                .map(Self::text)
                .ok_or("a name was expected");
        }
        let (
            Some(
                Token::Word(sqlparser::tokenizer::Word { value, .. })
                | Token::DoubleQuotedString(value),
            ),
            rest,
        ) = (self.rest.first(), self.rest.get(1..).unwrap_or_default())
        else {
            return Err("a name was expected");
        };
        if matches!(rest.first(), Some(Token::LBrace | Token::Placeholder(_))) {
            return Err("a name holds a placeholder");
        }
        self.rest = rest;
        Ok(value.clone())
    }

    /// A dotted name. BigQuery quotes a whole one at once, and allows hyphens in a project's.
    pub fn path(&mut self) -> Result<Vec<String>, Unclear> {
        let mut parts = vec![self.identifier()?];
        let is_bigquery = self.dialect == Dialect::BigQuery;
        while let (true, [Token::Minus, piece, rest @ ..]) = (is_bigquery, self.rest) {
            parts[0].extend(["-", &piece.to_string()]);
            self.rest = rest;
            // `project-1.dataset` is tokenized with `1.` as a number.
            if parts[0].ends_with('.') {
                parts[0].push_str(&self.identifier()?);
            }
        }
        while self.eat_token(&Token::Period) {
            parts.push(self.identifier()?);
        }
        Ok(if is_bigquery {
            parts.join(".").split('.').map(str::to_owned).collect()
        } else {
            parts
        })
    }

    /// Strings that stand side by side are one.
    pub fn string(&mut self) -> Option<String> {
        let mut text = None::<String>;
        while let Some(piece) = self.rest.first().and_then(string_of) {
            text.get_or_insert_default().push_str(piece);
            self.skip();
        }
        text
    }

    pub fn data_type(&mut self) -> Result<String, Unclear> {
        // After `>>`, the parser would take the column's options for those of a struct's last
        // field.
        let mut after = *self;
        let length = if after.seek("OPTIONS") {
            self.rest.len() - after.rest.len() - 1
        } else {
            self.rest.len()
        };
        let mut depth = 0;
        let shallow = self.rest[..length].iter().take_while(|token| {
            depth += match token {
                // Each `[]` wraps all that stands before it.
                Token::LParen | Token::Lt | Token::LBracket => 1,
                Token::RParen | Token::Gt => -1,
                Token::ShiftRight => -2,
                _ => 0,
            };
            (0..=DEEPEST_TYPE).contains(&depth)
        });
        let mut parser =
            Parser::new(self.dialect.grammar()).with_tokens(shallow.cloned().collect());
        let Ok(data_type) = parser.parse_data_type() else {
            return self.vendor_type();
        };
        self.rest = self.rest.get(parser.index()..).unwrap_or_default();
        if self.rest.first() == Some(&Token::LBracket) {
            return Err("a column's type is not understood");
        }
        Ok(data_type.to_string())
    }

    /// A name with arguments that the grammar does not know, such as `DateTime('UTC')`.
    fn vendor_type(&mut self) -> Result<String, Unclear> {
        let name = self
            .identifier()
            .ok()
            .filter(|_| self.rest.first() == Some(&Token::LParen));
        let arguments = name.as_ref().and_then(|_| self.group());
        let (name, arguments) = name
            .zip(arguments)
            .ok_or("a column's type is not understood")?;
        Ok(format!("{name}({})", arguments.text()))
    }

    /// The text of a `COMMENT '…'` or an `OPTIONS (description = '…')` in what is left.
    pub fn description(mut self) -> Option<String> {
        while !self.is_done() && !self.is_any(&["AS SELECT", "AS WITH"]) {
            if self.eat("COMMENT") {
                self.eat_token(&Token::Eq);
                if let Some(text) = self.string() {
                    return Some(text);
                }
            } else if self.eat("OPTIONS") {
                let mut options = self.group()?.items().into_iter();
                return options.find_map(|mut option| {
                    (option.eat("description") && option.eat_token(&Token::Eq))
                        .then(|| option.string())?
                });
            } else {
                self.skip();
            }
        }
        None
    }

    pub fn text(self) -> String {
        let mut text = String::new();
        for token in self.rest {
            let is_joined = matches!(token, Token::Comma | Token::Period | Token::RParen)
                || text.ends_with(['.', '(']);
            text.push_str(if is_joined || text.is_empty() {
                ""
            } else {
                " "
            });
            text.push_str(&token.to_string());
        }
        text
    }
}

fn string_of(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(text)
        | Token::DoubleQuotedString(text)
        | Token::TripleSingleQuotedString(text)
        | Token::TripleDoubleQuotedString(text)
        | Token::NationalStringLiteral(text)
        | Token::EscapedStringLiteral(text)
        | Token::UnicodeStringLiteral(text) => Some(text),
        Token::DollarQuotedString(text) => Some(&text.value),
        _ => None,
    }
}
