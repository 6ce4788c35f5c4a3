//! Go's builtin template functions, and Sprig 3.3.
//!
//! Where Sprig panics, the function here fails, so most `must` forms are mere aliases.

mod builtin;
mod case;
mod compare;
pub(crate) mod crypto;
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
use crate::{Text, bytes, limits};

type Outcome = Result<Value, Fault>;

/// The functions, each with the speed at which its family reads text.
pub(crate) fn standard() -> impl Iterator<Item = Function> {
    const PASSES_ON: usize = limits::READ_BYTES_PER_STEP;
    const SEARCHES: usize = 64;
    const SCANS: usize = limits::BYTES_PER_STEP;
    const PARSES: usize = 4;
    let families = [
        (builtin::FUNCTIONS, PASSES_ON),
        (case::FUNCTIONS, PARSES),
        (compare::FUNCTIONS, PASSES_ON),
        (crypto::FUNCTIONS, SCANS),
        (crypto::certificates::FUNCTIONS, SCANS),
        (dates::FUNCTIONS, PARSES),
        (dicts::FUNCTIONS, PASSES_ON),
        (encoding::FUNCTIONS, SCANS),
        (lists::FUNCTIONS, PASSES_ON),
        (logic::FUNCTIONS, PASSES_ON),
        (numbers::FUNCTIONS, SCANS),
        (paths::FUNCTIONS, SCANS),
        (random::FUNCTIONS, PARSES),
        (regexp::FUNCTIONS, PASSES_ON),
        (strings::FUNCTIONS, SEARCHES),
        (url::FUNCTIONS, PARSES),
        (versions::FUNCTIONS, PARSES),
    ];
    families.into_iter().flat_map(|(family, bytes_per_step)| {
        family.iter().copied().map(move |mut function| {
            function.signature.bytes_per_step = bytes_per_step;
            function
        })
    })
}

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
