//! An agent that saves a `.env` file or git's configuration as it was shown changes nothing.
#![no_main]

use libfuzzer_sys::fuzz_target;
use planck_vault::{Format, Masks, SecretText};

fuzz_target!(|text: &str| {
    for format in [Format::Dotenv, Format::GitConfig] {
        let file = SecretText::new(format, text.to_owned());
        let shown = file.with_placeholders();
        // It may be refused, as when the file itself holds something like a placeholder.
        if let Ok(merged) = file.merge(&shown) {
            assert_eq!(merged, text);
        }
        file.repair(&shown);
        if let Some(masks) = Masks::default().with([&file]) {
            masks.mask(text);
        }
    }
});
