//! libFuzzer's way in. `scripts/fuzz` builds and runs it.
#![no_main]

mod parsers;

use std::sync::LazyLock;

use mantisclaw::registry::Toolbox;

static TOOLS: LazyLock<Toolbox> = LazyLock::new(mantisclaw::tools::builtin);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| parsers::exercise(bytes, &TOOLS));
