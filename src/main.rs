use std::process::ExitCode;

fn main() -> ExitCode {
    batchd::cli::run()
}
