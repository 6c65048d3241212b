"""The `flexray` command, which parses arguments, prints, and sets the exit status.

Each subcommand is a module whose docstring is its help text. Its `add_arguments(parser)` defines its options, and its
`execute(arguments)` calls a workflow and returns an `ExitStatus`. They import late, so that `--help` is fast.
"""
