//! The JSON Schema of state files, for editors.

use serde_json::{Map, Value, json};

use super::{Kind, Shape, Support, keys};

/// The JSON Schema of a state file, as indented text.
pub fn json_schema() -> String {
    let mut definitions = Map::new();
    let mut schema = record(&keys::STATE, &mut definitions);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("helmfile.yaml");
    schema["definitions"] = Value::Object(definitions);
    schema.sort_all_objects();
    format!("{schema:#}\n")
}

fn record(shape: &Shape, definitions: &mut Map<String, Value>) -> Value {
    let mut properties = Map::new();
    for key in shape.keys {
        let mut property = describe(key.kind, definitions);
        property["description"] = json!(match key.support {
            Support::Full => key.doc.to_owned(),
            Support::Harmless(reason) => format!("{} Ignored: {reason}.", key.doc),
            Support::Refused(way_round) => format!("{} Not supported: {way_round}.", key.doc),
        });
        properties.insert(key.name.to_owned(), property);
    }
    json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
}

/// Null is allowed everywhere, since helmfile takes it for "not set".
fn describe(kind: Kind, definitions: &mut Map<String, Value>) -> Value {
    let mut inner = |kind: Kind| describe(kind, definitions);
    match kind {
        Kind::Bool => json!({"type": ["boolean", "null"]}),
        Kind::Int => json!({"type": ["integer", "null"]}),
        Kind::Float => json!({"type": ["number", "null"]}),
        Kind::Str => json!({"type": ["string", "number", "boolean", "null"]}),
        Kind::OneOf(words) => {
            let booleans = words.iter().filter_map(|word| word.parse().ok());
            let words = words.iter().map(|word| json!(word));
            let all = words.chain(booleans.map(Value::Bool)).chain([Value::Null]);
            json!({"enum": all.collect::<Vec<_>>()})
        }
        Kind::Any => json!({}),
        Kind::Values => json!({"type": ["string", "object"]}),
        Kind::List(item) => json!({"type": ["array", "null"], "items": inner(*item)}),
        Kind::OneOrMany(item) => json!({"anyOf": [inner(Kind::List(item)), inner(*item)]}),
        Kind::Map(item) => {
            json!({"type": ["object", "null"], "additionalProperties": inner(*item)})
        }
        Kind::Short(shape) => json!({"anyOf": [{"type": "string"}, inner(Kind::Record(shape))]}),
        Kind::Record(shape) => {
            if !definitions.contains_key(shape.title) {
                let definition = record(shape, definitions);
                definitions.insert(shape.title.to_owned(), definition);
            }
            json!({"allOf": [{"$ref": format!("#/definitions/{}", shape.title)}]})
        }
    }
}
