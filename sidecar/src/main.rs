fn main() -> std::process::ExitCode {
    nozzle_sidecar::cli::main()
}
