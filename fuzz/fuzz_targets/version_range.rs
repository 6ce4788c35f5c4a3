//! A range on the first line is held against the versions on the others.
#![no_main]

use davit_gocompat::semver::{Range, Version};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    let range = Range::parse(text.lines().next().unwrap_or_default());
    let versions: Vec<_> = text.lines().flat_map(Version::parse).take(4).collect();
    for version in &versions {
        let normal = version.to_string();
        assert_eq!(&Version::parse_strict(&normal).unwrap(), version);
        assert!(Range::parse(&normal).unwrap().matches(version));
        if let Ok(range) = &range {
            range.matches(version);
        }
        for other in &versions {
            assert_eq!(version.cmp(other), other.cmp(version).reverse());
            let at_least = Range::parse(&format!(">={other}")).unwrap();
            assert!(!at_least.matches(version) || version >= other);
        }
    }
});
