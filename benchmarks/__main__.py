from benchmarks.runner.commands import main

main(prog_name="python -m benchmarks")
