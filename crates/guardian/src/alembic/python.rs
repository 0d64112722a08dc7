//! Enough of Python's syntax to find the calls in a migration, and their literal arguments.

/// Brackets are followed by recursion.
const DEEPEST: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A name, keyword or number.
    Word(String),
    /// A string's value. Each field of an f-string is `${…}`.
    Text(String),
    Sign(char),
    /// A pair of brackets, by the opening one.
    Group(char, Vec<Token>),
}

/// One logical line.
pub struct Line {
    pub number: u64,
    pub indent: usize,
    pub tokens: Vec<Token>,
}

/// `op.drop_column("t", "c", schema="s")`.
pub struct Call<'a> {
    /// The dotted name. Its first part is empty where it is a method of another expression.
    pub name: Vec<&'a str>,
    pub inside: &'a [Token],
}

impl Token {
    pub fn word(&self) -> Option<&str> {
        match self {
            Self::Word(word) => Some(word),
            _ => None,
        }
    }
}

impl<'a> Call<'a> {
    /// The call that is all of `tokens`.
    pub fn of(tokens: &'a [Token]) -> Option<Self> {
        let call = Self::ending(tokens)?;
        (call.name.len() * 2 == tokens.len()).then_some(call)
    }

    /// The call whose brackets are the last of `tokens`.
    pub fn ending(tokens: &'a [Token]) -> Option<Self> {
        let (Token::Group('(', inside), mut before) = tokens.split_last()? else {
            return None;
        };
        let mut name = Vec::new();
        loop {
            match before {
                [rest @ .., Token::Sign('.'), Token::Word(part)] => {
                    name.push(&**part);
                    before = rest;
                    continue;
                }
                [.., Token::Word(part)] => name.push(part),
                [.., Token::Group(..) | Token::Text(_)] => name.push(""),
                _ => return None,
            }
            name.reverse();
            return Some(Self { name, inside });
        }
    }

    pub fn method(&self) -> &'a str {
        self.name[self.name.len() - 1]
    }

    pub fn positional(&self) -> impl Iterator<Item = &'a [Token]> + use<'a> {
        let is_keyword =
            |tokens: &[Token]| matches!(tokens, [Token::Word(_), Token::Sign('='), ..]);
        items(self.inside).filter(move |tokens| !is_keyword(tokens))
    }

    /// The argument called `key`, unless it is `None`.
    pub fn keyword(&self, key: &str) -> Option<&'a [Token]> {
        let value = items(self.inside).find_map(|tokens| match tokens {
            [Token::Word(name), Token::Sign('='), value @ ..] if name == key => Some(value),
            _ => None,
        });
        value.filter(|value| !matches!(value, [Token::Word(word)] if word == "None"))
    }

    pub fn argument(&self, position: usize, key: &str) -> Option<&'a [Token]> {
        self.positional()
            .nth(position)
            .or_else(|| self.keyword(key))
    }

    /// Whether `*args` or `**kwargs` may give any argument.
    pub fn is_open_ended(&self) -> bool {
        items(self.inside).any(|tokens| tokens[0] == Token::Sign('*'))
    }
}

pub fn items(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let items = tokens.split(|token| *token == Token::Sign(','));
    items.filter(|item| !item.is_empty())
}

/// The code without the modules of its names: `sa.Numeric(10, 2)` gives `Numeric(10, 2)`.
pub fn unqualified(tokens: &[Token]) -> String {
    let mut code = String::new();
    for (at, token) in tokens.iter().enumerate() {
        match token {
            Token::Word(_) if tokens.get(at + 1) == Some(&Token::Sign('.')) => {}
            Token::Sign('.') => {}
            Token::Sign(',') => code.push_str(", "),
            Token::Sign(sign) => code.push(*sign),
            Token::Word(word) => code.push_str(word),
            Token::Text(text) => code.push_str(&format!("'{text}'")),
            Token::Group('(', inside) => code.push_str(&format!("({})", unqualified(inside))),
            Token::Group(_, inside) => code.push_str(&format!("[{}]", unqualified(inside))),
        }
    }
    code
}

/// The error names the line that cannot be read.
pub fn lines(source: &str) -> Result<Vec<Line>, String> {
    let unreadable = |line: u64| format!("line {line} cannot be read as Python");
    let mut lines = Vec::new();
    let mut line = Line {
        number: 1,
        indent: 0,
        tokens: Vec::new(),
    };
    let mut open: Vec<(char, Vec<Token>)> = Vec::new();
    let mut number = 1;
    let mut rest = source;
    while let Some(c) = rest.chars().next() {
        let (token, length) = match c {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '\\' if rest.starts_with("\\\n") => (None, 2),
            '\n' | ';' if open.is_empty() => {
                let indent = match c {
                    ';' => line.indent,
                    _ => rest[1..].len() - rest[1..].trim_start_matches([' ', '\t']).len(),
                };
                let next = Line {
                    number: number + u64::from(c == '\n'),
                    indent,
                    tokens: Vec::new(),
                };
                lines.extend(
                    Some(std::mem::replace(&mut line, next)).filter(|line| !line.tokens.is_empty()),
                );
                (None, 1)
            }
            '(' | '[' | '{' if open.len() < DEEPEST => {
                open.push((c, Vec::new()));
                (None, 1)
            }
            '(' | '[' | '{' => {
                return Err(format!(
                    "line {number} has over {DEEPEST} levels of brackets"
                ));
            }
            ')' | ']' | '}' => {
                let (bracket, inside) = open.pop().ok_or_else(|| unreadable(number))?;
                (Some(Token::Group(bracket, inside)), 1)
            }
            _ if c.is_whitespace() => (None, c.len_utf8()),
            _ => word_or_string(rest)
                .map(|(token, length)| (Some(token), length))
                .ok_or_else(|| unreadable(number))?,
        };
        let tokens = open
            .last_mut()
            .map_or(&mut line.tokens, |(_, inside)| inside);
        match (tokens.last_mut(), token) {
            // Strings that stand side by side are one.
            (Some(Token::Text(first)), Some(Token::Text(second))) => first.push_str(&second),
            (_, token) => tokens.extend(token),
        }
        number += rest[..length].matches('\n').count() as u64;
        rest = &rest[length..];
    }
    if !open.is_empty() {
        return Err(unreadable(line.number));
    }
    lines.extend(Some(line).filter(|line| !line.tokens.is_empty()));
    Ok(lines)
}

/// The token that `code` starts with, and its length. `None` for a string that does not end.
fn word_or_string(code: &str) -> Option<(Token, usize)> {
    let after = code.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let word = &code[..code.len() - after.len()];
    let is_prefix = word.len() <= 2 && word.chars().all(|c| "rbufRBUF".contains(c));
    let quote = ["\"\"\"", "'''", "\"", "'"]
        .into_iter()
        .find(|quote| after.starts_with(quote));
    let Some(quote) = quote.filter(|_| is_prefix) else {
        let sign = code.chars().next()?;
        return Some(match word {
            "" => (Token::Sign(sign), sign.len_utf8()),
            _ => (Token::Word(word.to_owned()), word.len()),
        });
    };
    let body = &after[quote.len()..];
    let mut value = String::new();
    let mut chars = body.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            _ if body[at..].starts_with(quote) => {
                return Some((Token::Text(value), word.len() + at + 2 * quote.len()));
            }
            '\\' => match chars.next()?.1 {
                escaped if word.contains(['r', 'R']) => value.extend(['\\', escaped]),
                'n' => value.push('\n'),
                't' => value.push('\t'),
                '\n' => {}
                escaped => value.push(escaped),
            },
            '{' if word.contains(['f', 'F']) => value.push_str("${"),
            _ => value.push(c),
        }
    }
    None
}
