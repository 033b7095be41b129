//! Splits JSON into tokens, without allocating, and keeps numbers as text so that none is rounded twice.

pub struct Tokens<'a> {
    rest: &'a str,
    unescaped: String,
}

impl<'a> Tokens<'a> {
    pub fn new() -> Self {
        Self { rest: "", unescaped: String::new() }
    }

    pub fn start(&mut self, text: &'a str) {
        self.rest = text;
    }

    /// Takes `token` if it's next.
    pub fn take(&mut self, token: &str) -> bool {
        self.rest.trim_ascii_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }

    /// Reads a list between two brackets.
    pub fn each(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.expect(open)?;
        if self.take(close) {
            return Some(());
        }
        loop {
            item(self)?;
            if !self.take(",") {
                return self.expect(close);
            }
        }
    }

    /// A string's contents, or a number or a boolean as it's written.
    pub fn scalar(&mut self) -> Option<&str> {
        if !self.take("\"") {
            let (word, rest) = self.rest.split_at(self.rest.find([',', ']', '}'])?);
            self.rest = rest;
            return Some(word.trim_ascii());
        }
        self.unescaped.clear();
        loop {
            let end = self.rest.bytes().position(|byte| matches!(byte, b'"' | b'\\'))?;
            let (plain, is_last) = (&self.rest[..end], self.rest.as_bytes()[end] == b'"');
            self.rest = &self.rest[end + 1..];
            if is_last && self.unescaped.is_empty() {
                return Some(plain);
            }
            self.unescaped.push_str(plain);
            if is_last {
                return Some(&self.unescaped);
            }
            let letter = self.escape()?;
            self.unescaped.push(letter);
        }
    }

    fn escape(&mut self) -> Option<char> {
        Some(match self.cut(1)? {
            "b" => '\x08',
            "f" => '\x0c',
            "n" => '\n',
            "r" => '\r',
            "t" => '\t',
            "u" => {
                let first = self.code_unit()?;
                let is_pair = (0xd800..0xdc00).contains(&first) && self.cut(2)? == "\\u";
                let second = if is_pair { self.code_unit()? } else { 0 };
                char::decode_utf16([first, second]).next()?.ok()?
            }
            itself => itself.chars().next()?,
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        u16::from_str_radix(self.cut(4)?, 16).ok()
    }

    fn cut(&mut self, size: usize) -> Option<&'a str> {
        let (piece, rest) = self.rest.split_at_checked(size)?;
        self.rest = rest;
        Some(piece)
    }
}
