//! Java's two languages of patterns for times, in the US locale.

use inlet_core::{Error, Result};

use super::quoted;

const MAX_WIDTH: usize = 19;
const MAX_OPEN_SECTIONS: usize = 16;

/// Flink CDC uses one or the other, by function and by type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `SimpleDateFormat`.
    Legacy,
    /// `DateTimeFormatter`.
    Modern,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holds {
    Date,
    Time,
    Everything,
}

/// Those of the date come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Era,
    Year,
    WeekYear,
    Quarter,
    Month,
    Week,
    WeekOfMonth,
    WeekdayInMonth,
    DayOfYear,
    Day,
    WeekdayFromMonday,
    WeekdayFromSunday,
    HalfDay,
    Hour,
    HourFromOne,
    HourOfHalfDay,
    HourOfHalfDayFromOne,
    Minute,
    Second,
    Millis,
    Fraction,
    MillisOfDay,
    Nanos,
}

#[derive(Clone)]
pub(super) enum Piece {
    Text(String),
    Number {
        field: Field,
        width: usize,
    },
    /// The name for the value 1 comes first. Only the first `length` letters are shown.
    Name {
        field: Field,
        names: &'static [&'static str],
        length: usize,
    },
    Offset {
        zero_is_z: bool,
        has_colon: bool,
        always_has_minutes: bool,
    },
    ZoneName,
    /// That many pieces after it are between brackets.
    Optional(usize),
}

const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: &[&str] = &["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub(crate) struct TimePattern {
    pub(super) dialect: Dialect,
    pub(super) pieces: Vec<Piece>,
}

impl TimePattern {
    pub fn new(text: &str, dialect: Dialect) -> Result<Self> {
        let pieces = pieces_of(text, dialect).map_err(|problem| {
            bad_pattern(text, &problem).with_fix(
                "use Java's letters, as in yyyy-MM-dd HH:mm:ss.SSS, and put other text in single quotes",
            )
        })?;
        Ok(Self { dialect, pieces })
    }

    /// Leaves out each optional section that asks for more than the values hold.
    pub fn for_printing(text: &str, dialect: Dialect, holds: Holds) -> Result<Self> {
        let (all, mut pieces, mut next) = (Self::new(text, dialect)?.pieces, Vec::new(), 0);
        while let Some(piece) = all.get(next) {
            next += 1;
            match *piece {
                Piece::Optional(length)
                    if all[next..next + length].iter().all(|piece| piece.suits(holds)) => {}
                Piece::Optional(length) => next += length,
                _ if piece.suits(holds) => pieces.push(piece.clone()),
                _ => {
                    let problem = format!(
                        "asks for more than a {} holds",
                        if holds == Holds::Date { "DATE" } else { "TIME" }
                    );
                    return Err(bad_pattern(text, &problem)
                        .with_fix("leave those letters out, or format a timestamp"));
                }
            }
        }
        Ok(Self { dialect, pieces })
    }

    pub fn for_parsing(text: &str, dialect: Dialect) -> Result<Self> {
        use Field::*;
        let pattern = Self::new(text, dialect)?;
        let is_unreadable = |piece: &Piece| {
            matches!(
                piece,
                Piece::Number { field: WeekYear | Week | WeekOfMonth | WeekdayInMonth | MillisOfDay, .. }
            )
        };
        if pattern.pieces.iter().any(is_unreadable) {
            return Err(bad_pattern(text, "has one of Y, w, W, F and A, which are only for printing")
                .with_fix("for the year, write yyyy"));
        }
        Ok(pattern)
    }

    pub fn shows_only_the_date(&self) -> bool {
        self.pieces.iter().all(|piece| piece.suits(Holds::Date))
    }
}

fn bad_pattern(text: &str, problem: &str) -> Error {
    Error::definition(format!("the pattern {} {problem}", quoted(text)))
}

impl Piece {
    fn suits(&self, holds: Holds) -> bool {
        match *self {
            Self::Text(_) | Self::Optional(_) => true,
            _ if holds == Holds::Everything => true,
            Self::Number { field, .. } | Self::Name { field, .. } => {
                (field < Field::HalfDay) == (holds == Holds::Date)
            }
            Self::Offset { .. } | Self::ZoneName => false,
        }
    }
}

fn pieces_of(text: &str, dialect: Dialect) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut open, mut rest) = (Vec::new(), Vec::new(), text.chars().peekable());
    let close =
        |pieces: &mut Vec<Piece>, start: usize| pieces[start] = Piece::Optional(pieces.len() - start - 1);
    while let Some(character) = rest.next() {
        match (character, dialect) {
            ('\'', _) if rest.next_if_eq(&'\'').is_some() => pieces.push(Piece::Text("'".to_owned())),
            ('\'', _) => {
                let mut literal = String::new();
                loop {
                    match rest.next().ok_or("has a quote that is never closed")? {
                        '\'' if rest.next_if_eq(&'\'').is_none() => break,
                        next => literal.push(next),
                    }
                }
                pieces.push(Piece::Text(literal));
            }
            ('[', _) if open.len() == MAX_OPEN_SECTIONS => return Err("is nested too deeply".to_owned()),
            ('[', Dialect::Modern) => {
                open.push(pieces.len());
                pieces.push(Piece::Optional(0));
            }
            (']', Dialect::Modern) => close(&mut pieces, open.pop().ok_or("has `]` with no `[`")?),
            ('{' | '}' | '#', Dialect::Modern) => {
                return Err(format!("has `{character}`, which is reserved"));
            }
            _ if character.is_ascii_alphabetic() => {
                let width = 1 + std::iter::from_fn(|| rest.next_if_eq(&character)).count();
                let piece = piece_of(character, width, dialect).filter(|_| width <= MAX_WIDTH);
                pieces.push(piece.ok_or_else(|| {
                    format!("has `{}`, which isn't supported", character.to_string().repeat(width))
                })?);
            }
            _ => pieces.push(Piece::Text(character.to_string())),
        }
    }
    open.into_iter().for_each(|start| close(&mut pieces, start));
    Ok(pieces)
}

fn piece_of(letter: char, width: usize, dialect: Dialect) -> Option<Piece> {
    use Dialect::*;
    use Field::*;
    let length = match (width, dialect) {
        (..=3, _) => 3,
        (5, Modern) => 1,
        _ => usize::MAX,
    };
    let name = |field, names| Some(Piece::Name { field, names, length });
    let offset = |zero_is_z, has_colon, always_has_minutes| {
        Some(Piece::Offset { zero_is_z, has_colon, always_has_minutes })
    };
    let field = match (letter, width, dialect) {
        ('G', _, Legacy) | ('G', ..=3, _) => return name(Era, &["BC", "AD"]),
        ('M' | 'L', 3.., _) => return name(Month, MONTHS),
        ('E', ..) | ('e' | 'c', 3.., Modern) => return name(WeekdayFromSunday, WEEKDAYS),
        ('a', _, Legacy) | ('a', 1, _) => return name(HalfDay, &["AM", "PM"]),
        ('Q' | 'q', 3, Modern) => return name(Quarter, &["Q1", "Q2", "Q3", "Q4"]),
        ('Z', _, Legacy) | ('Z', ..=3, _) => return offset(false, false, true),
        ('Z', 5, Modern) => return offset(true, true, true),
        ('X', ..=3, _) | ('X' | 'x', ..=5, Modern) => {
            return offset(letter == 'X', matches!(width, 3 | 5), width > 1);
        }
        ('V', 2, Modern) => return Some(Piece::ZoneName),
        ('y', ..) | ('u', _, Modern) => Year,
        ('Y', ..) => WeekYear,
        ('u', _, Legacy) => WeekdayFromMonday,
        ('S', _, Legacy) => Millis,
        ('S', ..=9, Modern) => Fraction,
        ('n', _, Modern) => Nanos,
        ('A', _, Modern) => MillisOfDay,
        ('D', _, Legacy) | ('D', ..=3, _) => DayOfYear,
        _ if width > 2 && dialect == Modern => return None,
        ('Q' | 'q', _, Modern) => Quarter,
        ('e' | 'c', _, Modern) => WeekdayFromSunday,
        ('M' | 'L', ..) => Month,
        ('w', ..) => Week,
        ('W', ..) => WeekOfMonth,
        ('F', ..) => WeekdayInMonth,
        ('d', ..) => Day,
        ('H', ..) => Hour,
        ('k', ..) => HourFromOne,
        ('K', ..) => HourOfHalfDay,
        ('h', ..) => HourOfHalfDayFromOne,
        ('m', ..) => Minute,
        ('s', ..) => Second,
        _ => return None,
    };
    Some(Piece::Number { field, width })
}
