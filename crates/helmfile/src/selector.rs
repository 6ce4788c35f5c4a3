//! Label selectors.

use std::collections::{BTreeMap, BTreeSet};

use davit_gocompat::suggest::closest;

use crate::{Diagnostic, Error};

/// One `--selector`: tests that must all hold.
#[derive(Clone, Debug)]
pub(crate) struct Selector(Vec<Test>);

#[derive(Clone, Debug)]
struct Test {
    key: String,
    value: String,
    equal: bool,
}

impl Selector {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let is_word = |word: &str| {
            let fits = |c: char| c.is_alphanumeric() || "_./+-".contains(c);
            !word.is_empty() && word.chars().all(fits)
        };
        let test = |test: &str| {
            let (key, value) = test.split_once('=')?;
            let (key, equal) = key
                .strip_suffix('!')
                .map_or((key, true), |key| (key, false));
            (is_word(key) && is_word(value)).then(|| Test {
                key: key.to_owned(),
                value: value.to_owned(),
                equal,
            })
        };
        let tests = text.split(',').map(test).collect::<Option<_>>();
        tests.map(Self).ok_or_else(|| {
            Diagnostic::new(format!("malformed selector `{text}`"))
                .hint("write `key=value` or `key!=value`, joined by commas, with no spaces")
                .into()
        })
    }

    fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let mut tests = self.0.iter();
        tests.all(|test| (labels.get(&test.key) == Some(&test.value)) == test.equal)
    }

    /// Whether the two ask for different values of one label.
    fn contradicts(&self, other: &Self) -> bool {
        let clash = |a: &Test, b: &Test| a.equal && b.equal && a.key == b.key && a.value != b.value;
        self.0.iter().any(|a| other.0.iter().any(|b| clash(a, b)))
    }
}

/// Whether any selector matches. With none, everything does.
pub(crate) fn any_matches(selectors: &[Selector], labels: &BTreeMap<String, String>) -> bool {
    selectors.is_empty() || selectors.iter().any(|selector| selector.matches(labels))
}

/// For selectors that matched nothing: the first test that no release passes, spelled as one of the
/// `labels` that releases have.
pub(crate) fn nearest_test(
    selectors: &[Selector],
    labels: &BTreeSet<(String, String)>,
) -> Option<String> {
    let tests = selectors.iter().flat_map(|selector| &selector.0);
    tests.filter(|test| test.equal).find_map(|test| {
        let key = closest(&test.key, labels.iter().map(|(key, _)| key.as_str()))?;
        let values = labels.iter().filter(|(other, _)| other == key);
        let value = closest(&test.value, values.map(|(_, value)| value.as_str()))?;
        (key != test.key || value != test.value).then(|| format!("{key}={value}"))
    })
}

/// Whether no release can match both lists.
pub(crate) fn exclude_each_other(left: &[Selector], right: &[Selector]) -> bool {
    !left.is_empty()
        && !right.is_empty()
        && left.iter().all(|a| right.iter().all(|b| a.contradicts(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(texts: &[&str]) -> Vec<Selector> {
        texts.iter().map(|t| Selector::parse(t).unwrap()).collect()
    }

    #[test]
    fn commas_mean_and_and_repeats_mean_or() {
        let labels = BTreeMap::from([("tier".to_owned(), "web".to_owned())]);
        assert!(any_matches(&parse(&["tier=web,team!=a"]), &labels));
        assert!(!any_matches(&parse(&["tier=web,team=a"]), &labels));
        assert!(any_matches(&parse(&["team=a", "tier=web"]), &labels));
    }

    #[test]
    fn only_different_values_of_one_label_exclude_each_other() {
        assert!(exclude_each_other(&parse(&["a=1"]), &parse(&["a=2,b=1"])));
        assert!(!exclude_each_other(&parse(&["a=1"]), &parse(&["a!=1"])));
        assert!(!exclude_each_other(
            &parse(&["a=1", "b=1"]),
            &parse(&["a=2"])
        ));
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["", "k", "k=", "=v", "k==v", "k=v,", "k = v", "!=", "k!!=v"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
