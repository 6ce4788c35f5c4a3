//! From [`Record`]s to the YAML that `build` prints.

use davit_gocompat::yaml::Ordered;
use davit_gocompat::{Data, Map, Text};

use super::{Item, Kind, Presence, Record, Val};

/// The keys that helmfile would print, in its order.
pub(crate) fn fields(record: &Record) -> Vec<(Text, Ordered)> {
    let mut fields = Vec::new();
    for key in record.shape.keys {
        let value = match record.get(key.name).filter(|item| key.counts(item)) {
            Some(item) => encode(item),
            None if key.presence == Presence::Always => Ordered::Data(zero(key.kind)),
            None => continue,
        };
        fields.push((key.name.into(), value));
    }
    fields
}

fn encode(item: &Item) -> Ordered {
    match &item.value {
        Val::Data(data) => Ordered::Data(data.clone()),
        Val::List(items) => Ordered::List(items.iter().map(encode).collect()),
        Val::Record(record) => Ordered::Fields(fields(record)),
        Val::Map(entries) if entries.values().all(|item| item.record().is_none()) => {
            let entries = entries
                .iter()
                .map(|(key, item)| (key.clone(), item.data().clone()));
            Ordered::Data(entries.collect::<Map>().into())
        }
        Val::Map(entries) => Ordered::Fields(
            entries
                .iter()
                .map(|(key, item)| (key.clone(), encode(item)))
                .collect(),
        ),
    }
}

/// The zero value of the Go type.
pub(crate) fn zero(kind: Kind) -> Data {
    match kind {
        Kind::Bool => Data::Bool(false),
        Kind::Int | Kind::Float => Data::Int(0),
        Kind::Str | Kind::OneOf(_) => "".into(),
        Kind::List(_) | Kind::OneOrMany(_) => Vec::new().into(),
        Kind::Map(_) => Map::new().into(),
        Kind::Any | Kind::Values | Kind::Record(_) | Kind::Short(_) => Data::Null,
    }
}
