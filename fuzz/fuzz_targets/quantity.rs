//! A quantity is close to what floating point makes of it, and reads back once it is written.
#![no_main]

use davit_capacity::{CPU, MEMORY, Threshold, format_quantity, parse_quantity};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    drop(Threshold::parse(text));
    for (resource, unit) in [(CPU, 1000.0), (MEMORY, 1.0)] {
        let Ok(amount) = parse_quantity(resource, text) else {
            continue;
        };
        assert!(amount >= 0);
        let written = format_quantity(resource, amount);
        assert_eq!(parse_quantity(resource, &written), Ok(amount));
        if let Ok(number) = text.parse::<f64>() {
            let exact = number * unit;
            assert!((amount as f64 - exact).abs() <= 1.0 + exact * 1e-12);
        }
    }
});
