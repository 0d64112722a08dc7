//! Input past each limit in docs/limits.md is refused by name, with little memory to do it in.

mod commits;
mod data;
mod documents;
mod http;
mod services;
mod settings;

use std::process::Command;

use crate::support::{Run, Sandbox};

/// Heap, thread stacks and other private mappings together.
const MEMORY_CAP_KB: u32 = 512 * 1024;

/// `sandbox`'s command for `arguments`, unable to allocate past the cap.
pub fn capped_command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let plain = sandbox.command(arguments);
    let mut shell = Command::new("sh");
    shell
        .arg("-c")
        .arg(format!("ulimit -d {MEMORY_CAP_KB} && exec \"$0\" \"$@\""));
    shell
        .arg(plain.get_program())
        .args(plain.get_args())
        .current_dir(sandbox.path(""))
        .env_clear();
    // Each thread's stack counts, so the cap must not depend on the machine's cores.
    shell
        .env("RAYON_NUM_THREADS", "2")
        .env("TOKIO_WORKER_THREADS", "2");
    shell.envs(
        plain
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    shell
}

pub fn capped(sandbox: &Sandbox, arguments: &[&str]) -> Run {
    capped_command(sandbox, arguments).output().unwrap().into()
}
