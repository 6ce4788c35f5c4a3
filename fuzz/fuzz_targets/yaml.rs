//! The readers agree on any text, and any text that is written as a scalar reads back.
#![no_main]

use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Map};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    for dialect in [Dialect::Helm, Dialect::Helmfile, Dialect::Kubernetes] {
        readers_agree(text, dialect);
    }
    // Go writes `<<` bare, and yaml.v3 a leading tab in a block, and reads neither back.
    if text != "<<" && !text.starts_with('\t') {
        let data = Data::from(Map::from([(text.into(), vec![text.into()].into())]));
        for dialect in [Dialect::Helmfile, Dialect::Kubernetes] {
            let written = yaml::to_string(&data, dialect).unwrap();
            assert_eq!(
                yaml::parse(&written, dialect),
                Ok(data.clone()),
                "{written}"
            );
        }
    }
});

fn readers_agree(text: &str, dialect: Dialect) {
    let data = yaml::parse(text, dialect);
    let node = yaml::parse_node(text, dialect);
    let from_node = node.map(|node| node.map_or(Data::Null, |node| node.to_data()));
    // As text, since NaN does not equal itself.
    assert_eq!(format!("{data:?}"), format!("{from_node:?}"));
    assert_eq!(yaml::parse_outline(text, dialect, 1).is_ok(), data.is_ok());
    assert!(data.is_ok() || yaml::parse_all(text, dialect).is_err());
    if let Ok(data) = data {
        drop(yaml::to_string(&data, dialect));
    }
}
