//! Values schemas that refer to a URL.

use std::sync::{Arc, Mutex};

use davit_chart::{Capabilities, Helm, Release, RemoteSchemas, RenderError, RenderOptions};
use davit_gocompat::Map;

use crate::support::Fixture;

/// `port.json` wants a port below 100 in the cache, and below 1,000 today. It notes each request.
#[derive(Default)]
struct Site(Mutex<Vec<String>>);

impl RemoteSchemas for Site {
    fn fetch(&self, url: &str, fresh: bool) -> Option<String> {
        let name = url.strip_prefix("https://schemas.test/")?;
        self.0.lock().unwrap().push(format!("{name} {fresh}"));
        match name {
            "all.json" => Some(
                r#"{"$defs": {"top": {"properties": {"port": {"$ref": "port.json"}}}}}"#.into(),
            ),
            "port.json" => Some(format!(
                r#"{{"maximum": {}}}"#,
                if fresh { 999 } else { 99 }
            )),
            _ => None,
        }
    }
}

fn render(schema: &str, port: i64) -> (Result<(), RenderError>, Vec<String>) {
    let fixture = Fixture::new()
        .file("values.schema.json", schema)
        .file("values.yaml", format!("port: {port}"));
    let (helm, release) = (Helm::default(), Release::install("rel", "ns"));
    let capabilities = Capabilities::offline(&helm, None, &[]).unwrap();
    let site = Arc::new(Site::default());
    let remote: Arc<dyn RemoteSchemas> = site.clone();
    let options = RenderOptions {
        remote_schemas: Some(&remote),
        ..RenderOptions::new(&helm, &release, &capabilities)
    };
    let rendered = fixture.load().render(&Map::new(), &options).map(drop);
    (rendered, site.0.lock().unwrap().clone())
}

#[test]
fn cached_documents_may_accept_values_and_only_fresh_ones_refuse_them() {
    let schema = r#"{"$ref": "https://schemas.test/all.json#/$defs/top"}"#;
    let (rendered, requests) = render(schema, 80);
    rendered.unwrap();
    assert_eq!(requests, ["all.json false", "port.json false"]);
    render(schema, 443).0.unwrap();
    let refused = render(schema, 8080).0.unwrap_err();
    assert!(
        matches!(&refused, RenderError::Schema { violations } if violations[0].pointer == "/port")
    );
}

#[test]
fn a_document_that_cannot_be_had_is_left_to_helm() {
    for address in ["https://schemas.test/gone.json", "file:///schema.json"] {
        let (rendered, _) = render(&format!(r#"{{"$ref": "{address}"}}"#), 80);
        assert!(matches!(rendered, Err(RenderError::Unsupported(_))));
    }
}

#[test]
fn a_reference_that_is_not_in_use_is_not_downloaded() {
    let (rendered, requests) = render(
        r#"{"$defs": {"idle": {"$ref": "https://schemas.test/port.json"}}}"#,
        80,
    );
    rendered.unwrap();
    assert_eq!(requests, [""; 0]);
}
