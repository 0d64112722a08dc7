use std::process::ExitCode;

fn main() -> ExitCode {
    dataforge::cli::main()
}
