//! Go's builtin template functions, and Sprig 3.3.
//!
//! Where Sprig panics, the function here fails, so most `must` forms are mere aliases.

mod builtin;
mod case;
mod compare;
mod crypto;
mod dates;
mod decimal;
mod dicts;
mod encoding;
mod lists;
mod logic;
mod numbers;
mod paths;
mod random;
mod regexp;
mod strings;
mod url;
mod versions;

pub(crate) use paths::ENVIRONMENT;
pub use regexp::regexp;

use crate::template::{Cause, Fault, Function, Value};
use crate::{Text, bytes};

type Outcome = Result<Value, Fault>;

pub(crate) const STANDARD: &[&[Function]] = &[
    builtin::FUNCTIONS,
    case::FUNCTIONS,
    compare::FUNCTIONS,
    crypto::FUNCTIONS,
    crypto::certificates::FUNCTIONS,
    dates::FUNCTIONS,
    dicts::FUNCTIONS,
    encoding::FUNCTIONS,
    lists::FUNCTIONS,
    logic::FUNCTIONS,
    numbers::FUNCTIONS,
    paths::FUNCTIONS,
    random::FUNCTIONS,
    regexp::FUNCTIONS,
    strings::FUNCTIONS,
    url::FUNCTIONS,
    versions::FUNCTIONS,
];

/// Second names, each with the function that it stands for.
pub(crate) const ALIASES: &[(&str, &str)] = &[
    ("biggest", "max"),
    ("date_in_zone", "dateInZone"),
    ("date_modify", "dateModify"),
    ("must_date_modify", "mustDateModify"),
    ("mustAppend", "append"),
    ("mustChunk", "chunk"),
    ("mustCompact", "compact"),
    ("mustDeepCopy", "deepCopy"),
    ("mustFirst", "first"),
    ("mustHas", "has"),
    ("mustInitial", "initial"),
    ("mustLast", "last"),
    ("mustMerge", "merge"),
    ("mustMergeOverwrite", "mergeOverwrite"),
    ("mustPrepend", "prepend"),
    ("mustPush", "append"),
    ("mustRegexFind", "regexFind"),
    ("mustRegexFindAll", "regexFindAll"),
    ("mustRegexReplaceAll", "regexReplaceAll"),
    ("mustRegexReplaceAllLiteral", "regexReplaceAllLiteral"),
    ("mustRegexSplit", "regexSplit"),
    ("mustRest", "rest"),
    ("mustReverse", "reverse"),
    ("mustSlice", "slice"),
    ("mustToRawJson", "toRawJson"),
    ("mustUniq", "uniq"),
    ("mustWithout", "without"),
    ("osBase", "base"),
    ("osClean", "clean"),
    ("osDir", "dir"),
    ("osExt", "ext"),
    ("osIsAbs", "isAbs"),
    ("push", "append"),
    ("trimall", "trimAll"),
    ("tuple", "list"),
];

/// The string that holds these bytes.
fn from_bytes(bytes: &[u8]) -> Value {
    Value::Str(bytes::to_text(bytes).into())
}

/// Sprig's `toString`.
fn to_string(value: &Value) -> Result<Text, Fault> {
    match value {
        Value::Bytes(bytes) => Ok(bytes::to_text(bytes).into()),
        _ => value.to_text(),
    }
}

/// For the functions that swallow their errors. A limit is never swallowed.
fn or_instead(outcome: Outcome, instead: Value) -> Outcome {
    outcome.or_else(|fault| match fault.cause() {
        Cause::Limit(_) => Err(fault),
        _ => Ok(instead),
    })
}

/// A count or a size, which Go refuses if it is negative.
fn count(number: i64) -> Result<usize, Fault> {
    usize::try_from(number).map_err(|_| Fault::new("negative count"))
}
