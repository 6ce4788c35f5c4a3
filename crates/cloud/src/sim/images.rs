//! Machine images, made up on demand so that any selector finds one.

use jiff::Timestamp;

use super::matching::{tags_for, values_for};
use super::world::World;
use crate::{Image, ImageQuery, Tags};

const CREATED: Timestamp = Timestamp::constant(1_750_000_000, 0);

impl World {
    /// The id that an SSM parameter holds.
    pub(super) fn image_of_parameter(&mut self, name: &str) -> String {
        let architecture = architectures(name)[0];
        self.image(name, architecture, Tags::new()).id
    }

    pub(super) fn describe_images(&mut self, query: &ImageQuery) -> Vec<Image> {
        let ids = values_for(&query.filters, "image-id");
        if !ids.is_empty() {
            let by_id = |id: String| match self.images.get(&id) {
                Some(known) => known.clone(),
                None => made_up(id.clone(), &id, "amd64", Tags::new()),
            };
            return ids.into_iter().map(by_id).collect();
        }
        let name = values_for(&query.filters, "name").pop();
        let name = name.unwrap_or_else(|| "simulated".into());
        let tags = tags_for(&query.filters);
        let each = architectures(&name).iter();
        each.map(|architecture| self.image(&name, architecture, tags.clone()))
            .collect()
    }

    fn image(&mut self, name: &str, architecture: &str, tags: Tags) -> Image {
        let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        let key = format!("{name} {architecture} {tags:?}");
        let id = format!("ami-0{:016x}", key.bytes().fold(0xcbf2_9ce4_8422_2325, fnv));
        let known = self.images.entry(id.clone());
        known
            .or_insert_with(|| made_up(id, name, architecture, tags))
            .clone()
    }
}

fn architectures(name: &str) -> &'static [&'static str] {
    if name.contains("arm64") || name.contains("aarch64") {
        &["arm64"]
    } else if name.contains("x86_64") {
        &["amd64"]
    } else {
        &["amd64", "arm64"]
    }
}

fn made_up(id: String, name: &str, architecture: &str, tags: Tags) -> Image {
    Image {
        id,
        name: name.into(),
        architecture: architecture.into(),
        created: CREATED,
        deprecated_at: None,
        tags,
    }
}
