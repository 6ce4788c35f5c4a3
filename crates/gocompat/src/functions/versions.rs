//! `semver` and `semverCompare`.

use crate::Data;
use crate::semver::{Range, Version};
use crate::template::Param::{self, Any, Str};
use crate::template::{Fault, Function, Object, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("semver", &[Str], |a, _| {
        Ok(Value::object(VersionObject(
            parse(a.str(0))?,
            "*semver.Version",
        )))
    }),
    Function::new("semverCompare", &[Str, Str], |a, _| {
        let range = Range::parse(a.str(0)).map_err(|error| Fault::new(error.to_string()))?;
        Ok(range.matches(&parse(a.str(1))?).into())
    }),
];

fn parse(text: &str) -> Result<Version, Fault> {
    const STEPS_PER_VERSION: usize = 8;
    crate::limits::spend(STEPS_PER_VERSION);
    Version::parse(text).map_err(|error| Fault::new(error.to_string()))
}

/// A version, and its Go type.
struct VersionObject(Version, &'static str);

impl VersionObject {
    fn derive(&self, text: &str) -> Result<Value, Fault> {
        let prefix = if self.0.original().starts_with('v') {
            "v"
        } else {
            ""
        };
        Ok(Value::object(Self(
            parse(&format!("{prefix}{text}"))?,
            "semver.Version",
        )))
    }

    fn with_suffixes(&self, prerelease: &str, metadata: &str) -> Result<Value, Fault> {
        let release =
            Version::release([self.0.major(), self.0.minor(), self.0.patch()], prerelease);
        self.derive(&if metadata.is_empty() {
            release.to_string()
        } else {
            format!("{release}+{metadata}")
        })
    }

    fn compare(&self, other: &Value) -> Result<std::cmp::Ordering, Fault> {
        let other = other
            .downcast::<Self>()
            .ok_or_else(|| Fault::new("expected a *semver.Version"))?;
        Ok(self.0.cmp(&other.0))
    }
}

impl Object for VersionObject {
    fn type_name(&self) -> &str {
        self.1
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        match name {
            "Major" | "Minor" | "Patch" | "Prerelease" | "Metadata" | "Original" | "String" => {
                Some(&[])
            }
            "IncMajor" | "IncMinor" | "IncPatch" => Some(&[]),
            "SetPrerelease" | "SetMetadata" => Some(&[Str]),
            "Compare" | "Equal" | "LessThan" | "LessThanEqual" | "GreaterThan"
            | "GreaterThanEqual" => Some(&[Any]),
            _ => None,
        }
    }

    fn call(&self, name: &str, args: &[Value]) -> Result<Value, Fault> {
        let version = &self.0;
        let [major, minor, patch] =
            [version.major(), version.minor(), version.patch()].map(u128::from);
        let text = args.first().and_then(Value::as_str).unwrap_or_default();
        Ok(match name {
            "Major" => Value::Uint(version.major()),
            "Minor" => Value::Uint(version.minor()),
            "Patch" => Value::Uint(version.patch()),
            "Prerelease" => version.prerelease().into(),
            "Metadata" => version.metadata().into(),
            "Original" => version.original().into(),
            "IncMajor" => self.derive(&format!("{}.0.0", major + 1))?,
            "IncMinor" => self.derive(&format!("{major}.{}.0", minor + 1))?,
            "IncPatch" => self.derive(&format!(
                "{major}.{minor}.{}",
                patch + u128::from(version.prerelease().is_empty())
            ))?,
            "SetPrerelease" => self.with_suffixes(text, version.metadata())?,
            "SetMetadata" => self.with_suffixes(version.prerelease(), text)?,
            "Compare" => Value::Int(self.compare(&args[0])? as i64),
            "Equal" => self.compare(&args[0])?.is_eq().into(),
            "LessThan" => self.compare(&args[0])?.is_lt().into(),
            "LessThanEqual" => self.compare(&args[0])?.is_le().into(),
            "GreaterThan" => self.compare(&args[0])?.is_gt().into(),
            "GreaterThanEqual" => self.compare(&args[0])?.is_ge().into(),
            _ => version.to_string().into(),
        })
    }

    fn display(&self) -> Option<String> {
        Some(self.0.to_string())
    }

    fn to_data(&self) -> Result<Data, Fault> {
        Ok(self.0.to_string().into())
    }
}
