//! A credential rule's host means the same after it is printed and read again.
#![no_main]

use libfuzzer_sys::fuzz_target;
use planck_vault::HostPattern;

fuzz_target!(|text: &str| {
    if let Ok(pattern) = HostPattern::parse(text) {
        assert_eq!(HostPattern::parse(&pattern.to_string()), Ok(pattern));
    }
});
