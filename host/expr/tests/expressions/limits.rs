//! No input overflows a stack, exhausts memory or panics.

use std::thread;

use inlet_expr::Filter;

use crate::rows::{compile, evaluate, sample, settings};
use crate::values::cases;

#[test]
fn two_hundred_levels_work_on_a_small_stack_and_more_are_refused() {
    let shapes = [
        ("(", "id", ")"),
        ("ABS(", "id", ")"),
        ("- ", "id", ""),
        ("NOT ", "ok", ""),
        ("", "id", " + 1"),
        ("", "ok", " IS NOT NULL"),
        ("1 + (", "id", ")"),
        ("ok AND (", "ok", ")"),
        ("TRUE NOT IN ((", "ok", "))"),
        ("list[(", "n", ")]"),
        ("CAST((", "id", ") AS INT)"),
        ("CHAR_LENGTH(", "id", ")"),
        ("SUBSTRING(s FROM 1 FOR LOCATE('', ", "s", "))"),
        ("COALESCE((", "price", "), 1.5)"),
        ("CASE WHEN ok THEN (", "price", ") ELSE 1 END"),
    ];
    let check = move || {
        for (before, middle, after) in shapes {
            let per_repeat = if before.starts_with("SUBSTRING") { 2 } else { 1 };
            let nested = |levels: usize| {
                let text = [
                    before.repeat(levels / per_repeat),
                    middle.to_owned(),
                    after.repeat(levels / per_repeat),
                ];
                evaluate(&text.concat(), &sample(), &settings("UTC"))
            };
            assert_eq!(nested(200).err(), None, "{before}{middle}{after}");
            for levels in [202, 20_000] {
                assert!(nested(levels).unwrap_err().contains("200 levels"), "{before}{middle}{after}");
            }
        }
    };
    thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_long_chain_of_or_is_one_level() {
    let chain: Vec<_> = (3..3000).map(|id| format!("id = {id}")).collect();
    assert_eq!(
        evaluate(&chain.join(" OR "), &sample(), &settings("UTC")).unwrap().1,
        ["false", "false", "true"]
    );
    assert!(Filter::parse(&format!("{}ok{}", "(".repeat(201), ")".repeat(201))).is_err());
}

#[test]
fn results_and_types_are_bounded() {
    let error = |text: &str| evaluate(text, &sample(), &settings("UTC")).unwrap_err();
    assert!(error("REPLACE(REPEAT('a', 1000), 'a', REPEAT(s, 1000000))").contains("256 MiB"));
    assert!(error(&format!("{}id{}", "ARRAY[".repeat(100), "]".repeat(100))).contains("16 levels"));
}

/// Swaps words of the table's expressions for awkward ones.
#[test]
fn mangled_expressions_never_panic() {
    let awkward = "NULL 0 -1 9223372036854775807 -9223372036854775808 1e308 0.00000000000000000000000000000000000001 \
        99999999999999999999999999999999999999 '' 'é😀' '%' '[' ok tiny n big f x price wide s raw day clock ts at list \
        ARRAY[NULL] ARRAY[price] MAP[1,s] ROW(NULL) (wide*1.5) (price/7) (0e0/0) ( ) , * - NOT \\ ` . INTERVAL";
    let awkward: Vec<_> = awkward.split_whitespace().collect();
    let operand = regex::Regex::new(r"'[^']*'|\b[a-z]+\b|\b[0-9.]+").unwrap();
    let (batch, mut settings, mut random) =
        (sample(), settings("America/New_York"), fastrand::Rng::with_seed(7));
    for (expression, _) in cases() {
        for _ in 0..150 {
            settings.wide_decimals = random.bool();
            let mangled = operand.replace_all(expression, |found: &regex::Captures| {
                if random.u8(..3) == 0 {
                    awkward[random.usize(..awkward.len())].to_owned()
                } else {
                    found[0].to_owned()
                }
            });
            let attempt = || {
                drop(evaluate(&mangled, &batch, &settings));
                drop(compile("id", Some(&mangled), &batch, &settings).map(|program| program.run(&batch)));
            };
            assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).is_ok(), "{mangled}");
        }
    }
}
