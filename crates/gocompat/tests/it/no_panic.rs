//! Any input gives a result or an error.

use davit_gocompat::json;
use davit_gocompat::semver::{Range, Version};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::{self, LIBRARY, render};

/// Up to `most` of the pieces that `¦` separates.
fn soup(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces.split('¦').collect::<Vec<_>>()), 0..most)
        .prop_map(|pieces| pieces.concat())
}

const TOKENS: &str = "{{¦{{¦{{- ¦}}¦}}¦ -}}¦ ¦ ¦\n¦if ¦else¦end¦range ¦with ¦define ¦block ¦template ¦break¦/*¦*/¦$¦$a¦:=¦=¦,¦|¦(¦)¦.¦.a¦\
    \"¦\"a\"¦`¦'¦\\¦\\x¦1¦0x¦e¦i¦-¦+¦_¦nil¦and ¦print ¦é¦😀¦{¦}";

const ARGUMENTS: &str = r#" ""¦ "a"¦ "é\xff"¦ "%[1]*.*v%"¦ "1.2"¦ "$1${"¦ "_2 Z07 .000"¦ "[\\"¦ 0¦ 1¦ -1¦ 7¦ 9223372036854775807¦ -9223372036854775808¦ 1e308¦ (float64 "NaN")¦ nil¦ true¦ list¦ (list 1 nil)¦ dict¦ .¦ now"#;

proptest! {
    #![proptest_config(ProptestConfig { cases: 10_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_template(source in soup(TOKENS, 14)) {
        if let Err(error) = render(&format!("{{{{{source}}}}}"), &support::json(r#"{"a": [1]}"#)) {
            prop_assert!(error.place().is_some());
        }
    }

    #[test]
    fn any_call(name in select(LIBRARY.names()), arguments in soup(ARGUMENTS, 4)) {
        if let Err(error) = render(&format!("{{{{ {name}{arguments} }}}}"), &support::json(r#"{"a": {}}"#)) {
            prop_assert!(error.place().is_some());
        }
    }

    #[test]
    fn any_range(text in soup("1¦0¦.¦.¦x¦*¦v¦-¦ - ¦+¦a¦ ¦,¦||¦|¦>¦=¦^¦~¦é¦99999999999999999999", 10)) {
        if let (Ok(range), Ok(version)) = (Range::parse(&text), Version::parse(&text)) {
            prop_assert!(range.matches(&version));
        }
    }

    #[test]
    fn any_json(text in soup("{¦}¦[¦]¦,¦:¦\"¦\"a\"¦\\¦\\u¦d83d¦1¦0¦-¦.¦e¦true¦nul¦ ¦é", 8)) {
        if let Ok(data) = json::parse(&text) {
            prop_assert_eq!(json::parse(&json::to_string(&data).unwrap()).unwrap(), data);
        }
    }
}
