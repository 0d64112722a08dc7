//! One libFuzzer binary for every target. `fuzz/run` builds it and names the target in `FUZZ_TARGET`.

#![no_main]

mod table;
mod targets;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use targets::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS
        .iter()
        .find(|target| target.name == name)
        .unwrap_or_else(|| {
            let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
            eprintln!(
                "there is no target `{name}`; the targets are {}",
                names.join(", ")
            );
            process::exit(2)
        })
});

fn write_seeds() {
    let seeds = (CHOSEN.seeds)();
    let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) else {
        return;
    };
    fs::create_dir_all(&corpus).unwrap();
    for (i, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{i}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(
    init: {
        table::prepare();
        write_seeds();
    },
    |input: &[u8]| (CHOSEN.run)(input)
);
