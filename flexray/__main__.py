from flexray.cli.main import main

main()
